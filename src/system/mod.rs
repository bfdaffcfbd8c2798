//! What fauxmetal needs of this machine beyond the standard library: child processes, files and the real etcd.
//!
//! Nothing here knows of Machines or controllers.

pub mod child;
pub mod durable;
pub mod etcd;
pub mod yaml;
