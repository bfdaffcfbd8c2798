//! The real programs of a cluster: where they come from, their arguments, keys and ports, and their processes.
//!
//! Each process holds a lock on its pid file, and is signalled only while that lock is held. So an unrelated process
//! that has since got the same pid is never signalled.

pub mod admission;
pub mod binaries;
pub mod bootstrap;
pub mod commands;
pub mod flags;
pub mod go_runtime;
pub mod issuer;
pub mod orphans;
pub mod pki;
pub mod ports;
pub mod process;
mod rsa_keys;
pub mod static_token;
