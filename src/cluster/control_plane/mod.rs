//! The real programs of a cluster: where they come from, their arguments, keys and ports, and their processes.
//!
//! A process is signalled only while it holds the lock on its pid file, so a pid that was reused is never touched.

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
