//! Where a cluster lives on this machine, and what it remembers there.
//!
//! Everything of one cluster is in one folder that only its owner can enter.

pub mod home;
pub mod lock;
pub mod name;
pub mod paths;
pub mod record;
pub mod shape;
