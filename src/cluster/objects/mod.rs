//! The objects that a cluster starts with.
//!
//! Creating them can be repeated after an interruption, since a name that is already taken is no error.

pub mod crds;
pub mod create;
pub mod essentials;
pub(super) mod etcd;
pub mod faults;
pub(super) mod health_check;
pub mod hosts;
pub mod identity;
pub(super) mod install_config;
pub(super) mod inventory;
pub(super) mod ipmi_ports;
pub(super) mod network;
pub mod pools;
pub mod settings;
pub(super) mod stock;
pub(super) mod storage;
pub mod webhooks;
