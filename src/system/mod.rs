//! What fauxmetal needs of this machine beyond the standard library: child processes, files, logs and the real etcd.
//!
//! Nothing here knows of Machines or controllers.

pub mod child;
pub mod durable;
pub mod etcd;
pub mod log;
pub mod log_limit;
pub mod private_socket;
pub mod yaml;
