//! Defines what a KubeletConfig and a ContainerRuntimeConfig have in common.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::object::HasStatus;

use super::failure::Failure;
use crate::{
    api::{KubeletConfigStatus, MachineConfigSpec},
    engine::Object,
};

/// Settings for one program on the Nodes of some pools.
pub trait PoolSettings: Object + HasStatus<Status = KubeletConfigStatus> {
    /// The text that follows the pool's name in the name of the generated MachineConfig.
    const NAME_MARK: &str;
    /// What upstream's messages call the program.
    const PROGRAM: &str;

    fn pool_selector(&self) -> Option<&LabelSelector>;

    fn files(&self) -> Result<MachineConfigSpec, Failure>;
}
