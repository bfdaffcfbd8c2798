//! The private types that several layers share: reasons, settings, and the state that is stored in annotations and
//! ConfigMaps.
//!
//! Nothing here does I/O. Whatever is stored has a format version, and is encoded and decoded beside its type.

pub mod amounts;
pub mod api_request;
pub mod artifacts;
pub mod backing;
pub mod bmc;
pub mod certificate;
pub mod container_id;
pub mod cpu_set;
pub mod data_folder;
pub mod disturbance;
pub mod domain;
pub mod etcd;
pub mod ignition;
pub mod ignored_fields;
pub mod image;
pub mod json;
pub mod network;
pub mod node;
pub mod node_config;
pub mod object;
pub mod olm;
pub mod openshift;
pub mod operators;
pub mod pod;
pub mod power;
pub mod program_switch;
pub mod quantity;
pub mod reason;
pub mod reference;
pub mod sandbox;
pub mod settings;
pub mod shorthand;
pub mod storage;
pub mod stored;
pub mod sysctl;
pub mod text;
pub mod tuning;

pub use settings::Settings;
