//! What all kubelets of one emulator share.

use std::net::SocketAddr;

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, Default)]
pub struct Config {
    /// Keeps real workloads off the Nodes.
    pub taint: bool,
    /// Where requests for `logs` and `exec` are answered.
    pub endpoint: Option<SocketAddr>,
    /// When the container runtime started. None if there is none, and no image counts as bound.
    pub runtime_started: Option<Timestamp>,
}
