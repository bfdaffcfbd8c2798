//! `KubeletConfig`, of `machineconfiguration.openshift.io/v1`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, Extra, is_default, schemas};

/// Settings for the kubelets of some pools.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    kind = "KubeletConfig",
    doc = "Kubelet settings, which become a MachineConfig for each pool that is selected.",
    status = "KubeletConfigStatus",
    derive = "PartialEq",
    derive = "Default"
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct KubeletConfigSpec {
    /// Selects the MachineConfigPools to configure, by the labels on the pools, not on their Nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::LabelSelector>")]
    pub machine_config_pool_selector: Option<LabelSelector>,
    /// Fields of a KubeletConfiguration.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(default, schema_with = "super::any_object")]
    pub kubelet_config: Option<serde_json::Value>,
    /// The kubelet's log verbosity, from 0 to 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_level: Option<i32>,
    /// If true, the CPU and memory that are reserved for the system are computed from the Node's size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_sizing_reserved: Option<bool>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// Whether a KubeletConfig was accepted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct KubeletConfigStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// A history of the types `Success` and `Failure`, the newest last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The types of a KubeletConfig's conditions. Both always have the status `True`, so the type tells the result.
pub mod kubelet_config_condition {
    pub const SUCCESS: &str = "Success";
    pub const FAILURE: &str = "Failure";
}

impl KubeletConfig {
    /// The newest condition.
    pub fn verdict(&self) -> Option<&Condition> {
        self.status.as_ref()?.conditions.last()
    }

    /// The newest condition's message, if that condition has the type `Failure`.
    pub fn failure(&self) -> Option<&str> {
        self.verdict().filter(|verdict| verdict.type_ == kubelet_config_condition::FAILURE)?.message.as_deref()
    }
}

/// The kubelet's own configuration file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct KubeletConfiguration {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_pods: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods_per_core: Option<u32>,
    #[serde(rename = "reservedSystemCPUs", skip_serializing_if = "Option::is_none")]
    pub reserved_system_cpus: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_reserved: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kube_reserved: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eviction_hard: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_unsafe_sysctls: Option<Vec<String>>,
    #[serde(flatten)]
    pub extra: Extra,
}
