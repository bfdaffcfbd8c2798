//! A cluster on this machine: its folder, its processes and the objects that it starts with.
//!
//! A command starts or ends a cluster's programs only while it holds the lock on the cluster's folder.

pub mod bindings;
pub mod bundle;
pub mod check;
pub mod connection;
pub mod control_plane;
pub mod crashes;
mod election;
pub mod evidence;
mod folder;
pub mod guest_image;
mod lifecycle;
mod local;
mod manifests;
mod migration;
pub mod objects;
pub mod progress;
pub mod proxy;
mod serve;
pub mod snapshot;
mod switching;
pub mod vms;

pub use control_plane::commands::EXEC_ID_VARIABLE;
pub use control_plane::flags::FlagsChange;
pub use control_plane::process::Program;
pub use folder::home::Home;
pub use folder::name::ClusterName;
pub use folder::record::ClusterRecord;
pub use folder::shape::{Backend, BmcProtocol, ShapeRequest};
pub use lifecycle::options::{SettingsChange, UpOptions};
pub use local::Cluster;
pub use manifests::{Manifests, MissingKinds};
pub use serve::{Origin, Serve, TlsFiles};
