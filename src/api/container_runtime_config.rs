//! `ContainerRuntimeConfig`, of `machineconfiguration.openshift.io/v1`.

use k8s_openapi::apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::LabelSelector};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{KubeletConfigStatus, schemas};

/// Settings for the container runtimes of some pools.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    kind = "ContainerRuntimeConfig",
    doc = "CRI-O settings, which become a MachineConfig for each pool that is selected.",
    shortname = "ctrcfg",
    status = "KubeletConfigStatus",
    derive = "PartialEq",
    derive = "Default"
)]
#[serde(rename_all = "camelCase")]
pub struct ContainerRuntimeConfigSpec {
    /// Selects the MachineConfigPools to configure, by the labels on the pools, not on their Nodes.
    #[schemars(with = "Option<schemas::LabelSelector>")]
    pub machine_config_pool_selector: Option<LabelSelector>,
    pub container_runtime_config: RuntimeSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeSettings {
    /// The maximum number of processes in one container.
    pub pids_limit: Option<i64>,
    pub log_level: Option<String>,
    /// The maximum size of a container's log file. A negative size means no limit.
    #[schemars(with = "Option<schemas::IntOrString>")]
    pub log_size_max: Option<Quantity>,
    /// The maximum size of a container image.
    #[schemars(with = "Option<schemas::IntOrString>")]
    pub overlay_size: Option<Quantity>,
    /// `crun` or `runc`.
    pub default_runtime: Option<String>,
}
