//! Implements the commands `up`, `stop` and `down` as methods of [`Cluster`](super::Cluster).
//!
//! Each command holds the lock on the cluster's folder. If `up` fails, it rolls back the cluster's programs (the
//! control plane and the emulator): those that ran before it run again, and the others are stopped.

pub mod damage;
pub mod disk;
mod growth;
pub mod launch;
pub mod options;
pub mod rollback;
pub mod shutdown;
pub mod startup;
pub mod store;
