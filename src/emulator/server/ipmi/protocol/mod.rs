//! The session layer of IPMI 2.0 over LAN. It does no I/O and knows nothing of hosts, so that the fuzzer can compile
//! this folder by itself.

mod cipher;
mod packet;
mod sessions;
#[cfg(test)]
mod tests;

pub use self::{
    packet::{Completion, Request},
    sessions::{Account, INVALID_COMMAND, Received, Sessions},
};
