//! Saves a cluster's state under a name, and brings the cluster back to it while its API server keeps running.
//!
//! A snapshot holds the values of etcd's keys, the data of pods and volumes, and the start times of the emulator's
//! running delays. A restore writes only the keys that differ. No controller sees a half-restored cluster, and none
//! remembers the time before the restore: see [`restore`].
//!
//! To start another cluster from a snapshot, export it, and give the file to `up` as `UpOptions::from_snapshot`. That
//! cluster then has the snapshot under the same name.

mod archive;
mod clock;
mod credentials;
mod difference;
mod discovery;
mod identity;
mod name;
mod objects;
mod registry;
mod relocate;
mod restore;
mod rewrite;
mod save;
mod settle;
mod shelf;

pub use self::{archive::Archive, name::SnapshotName, shelf::Summary};
