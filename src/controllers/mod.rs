//! Emulates OpenShift's controllers and the hardware with planners, which are pure functions. Each controller has a
//! [`descriptor`], and [`registry`] lists the descriptors.
//!
//! A controller does no I/O and reads no clock, and controllers meet only through API objects.

pub mod admission;
pub mod autoscaler;
pub mod cert_manager;
pub mod certificates;
pub mod cluster_version;
pub mod csr;
pub mod descriptor;
pub mod drain;
pub mod etcd;
pub mod hardware;
pub mod host;
pub mod kubelet;
pub mod links;
pub mod machine;
pub mod machine_config;
pub mod olm;
pub mod provider;
pub mod reclaim;
pub mod registry;
pub mod security;
pub mod served;
pub mod service_ca;
pub mod settings;
pub mod storage;
#[cfg(test)]
mod tests;
pub mod trimmed;
