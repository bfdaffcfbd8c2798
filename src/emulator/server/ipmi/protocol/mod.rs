//! IPMI 2.0 over LAN, as far as sessions go. It does no I/O and knows no host, so the fuzzer can take this folder alone.

mod cipher;
mod packet;
mod sessions;
#[cfg(test)]
mod tests;

pub use self::{
    packet::{Completion, Request},
    sessions::{Account, INVALID_COMMAND, Received, Sessions},
};
