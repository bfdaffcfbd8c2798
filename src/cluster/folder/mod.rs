//! Finds and locks a cluster's folder on this machine, and stores the cluster's settings there between commands.
//!
//! All of a cluster's files are in that one folder, which only its owner can enter.

pub mod home;
pub mod lock;
pub mod name;
pub mod paths;
pub mod record;
pub mod shape;
