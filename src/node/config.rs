//! What all kubelets of one emulator share.

use std::net::SocketAddr;

#[derive(Clone, Copy, Debug, Default)]
pub struct Config {
    /// Keeps real workloads off the Nodes.
    pub taint: bool,
    /// Where requests for `logs` and `exec` are answered.
    pub endpoint: Option<SocketAddr>,
}
