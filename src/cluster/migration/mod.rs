//! Migrates what an earlier release has stored. Each migration can be repeated, so an interruption does no harm.
//!
//! | What was stored | Migration | When it runs |
//! |---|---|---|
//! | A Deployment of guard pods, the setting `strict`, and ClusterOperators without related objects | [`objects`] | In `up`, if the cluster's record has an earlier version |
//! | A list of each installed bundle's objects, in place of a ClusterServiceVersion | [`inventories`] | In every `up` of an existing cluster |
//! | A volume's data in the folder of its pod | `backends::containers::migration` | When the runtime takes up the pod |
//!
//! The migration of volume data must run in the container runtime. Only a pod's spec tells which volume a folder
//! belongs to, and the files must move before any container of that pod starts and mounts the volume.
//!
//! Two more things need no migration, since every `up` brings them up to date: `objects::crds::install` upgrades the
//! CRDs, and `pki::create_missing_authorities` adds certificate authorities.

pub mod inventories;
pub mod objects;
