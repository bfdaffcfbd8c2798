//! Holds the settings that all kubelets of one emulator share.

use std::net::SocketAddr;

use crate::controllers::descriptor::ContainerRuntime;

#[derive(Clone, Copy, Debug, Default)]
pub struct Config {
    /// Whether each stub Node gets a taint that keeps real workloads off it.
    pub taint: bool,
    /// The address at which requests for `logs` and `exec` are answered.
    pub endpoint: Option<SocketAddr>,
    pub runtime: Option<ContainerRuntime>,
}
