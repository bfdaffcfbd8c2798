//! Migrates what an earlier release has stored. Each migration can be repeated, so an interruption does no harm.
//!
//! - [`objects`] removes the Deployment of etcd's guard pods and the setting `strict`, and updates the
//!   ClusterOperators. It runs in `up`, if the cluster's record has an earlier version.
//! - [`inventories`] replaces the stored list of each installed bundle's objects with a ClusterServiceVersion. It runs
//!   in every `up` of an existing cluster.
//! - `backends::containers::migration` moves a volume's data from its pod's folder to the volume's own folder. It runs
//!   when the container runtime sets up the pod.
//!
//! The migration of volume data must run in the container runtime. Only a pod's spec tells which volume a folder
//! belongs to, and the files must move before any container of that pod starts and mounts the volume.
//!
//! Two more things need no migration, since every `up` brings them up to date: `objects::crds::install` upgrades the
//! CRDs, and `pki::create_missing_authorities` adds certificate authorities.

pub mod inventories;
pub mod objects;
