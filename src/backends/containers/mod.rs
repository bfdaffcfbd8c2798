//! The container runtime: without root, it runs those pods on stub Nodes whose images a user has bound to a program or
//! a real image.
//!
//! The kubelet's planners decide what is to run and write it into a [`Sandbox`](crate::model::sandbox::Sandbox), which
//! the [`store`] keeps. Each sandbox has a [`worker`] that sets up its [`network`] and [`volumes`], and each of its
//! containers a [`supervisor`] that starts its [`process`], [probes](handlers) it and stops it. The results go back
//! into the sandbox's status.
//!
//! The [`data`] of pods and volumes stays in the cluster's folder until a planner deletes it. Nothing else outlives the
//! emulator: only its file descriptors keep the namespaces alive, and the kernel kills the containers when it ends.

pub mod account;
mod beside;
mod caller;
pub mod confined;
pub mod console;
mod copy;
mod data;
mod environment;
mod folder;
mod handlers;
mod invocation;
mod isolation;
mod launcher;
mod limits;
pub mod logs;
mod migration;
mod name_files;
mod namespaces;
pub mod network;
pub mod ownership;
mod pod;
mod prepare;
mod prober;
mod process;
pub mod relay;
mod requirements;
mod service_links;
mod source_versions;
mod sources;
mod store;
mod supervisor;
pub mod terminal;
pub mod tools;
mod volume_access;
mod volumes;
mod worker;

pub use self::{
    beside::beside,
    caller::Caller,
    folder::{Folder, remove_tree},
    namespaces::ensure_permitted,
    process::Process,
    requirements::{missing_for_environment, missing_for_volumes},
    source_versions::source_versions,
    store::{Runtime, raise_file_limit},
};
