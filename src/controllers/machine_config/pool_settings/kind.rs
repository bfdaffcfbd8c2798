//! Defines what a KubeletConfig and a ContainerRuntimeConfig have in common.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::object::HasStatus;

use super::failure::Failure;
use crate::{
    api::{KubeletConfigStatus, MachineConfigSpec},
    engine::Object,
};

/// An object that configures one program, the kubelet or the container runtime, on the Nodes of the pools it selects.
pub trait PoolSettings: Object + HasStatus<Status = KubeletConfigStatus> {
    /// The text that follows the pool's name in the name of the generated MachineConfig.
    const NAME_MARK: &str;
    /// The program's name in upstream's error messages, such as `kubelet`.
    const PROGRAM: &str;

    fn pool_selector(&self) -> Option<&LabelSelector>;

    fn files(&self) -> Result<MachineConfigSpec, Failure>;
}
