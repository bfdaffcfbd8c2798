//! `up`, `stop` and `down`, as methods of [`Cluster`](super::Cluster).
//!
//! Each command holds the lock on the cluster's folder. An `up` that fails leaves the programs as it found them.

pub mod damage;
pub mod disk;
mod growth;
pub mod launch;
pub mod options;
pub mod rollback;
pub mod shutdown;
pub mod startup;
pub mod store;
