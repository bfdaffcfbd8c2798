//! `PerformanceProfile`, of `performance.openshift.io/v2`.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, Extra, is_default, keys, meta::Meta};

/// How the Nodes of one pool are tuned.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "performance.openshift.io",
    version = "v2",
    kind = "PerformanceProfile",
    doc = "CPU partitioning, huge pages and the kernel for the Nodes of one pool.",
    status = "PerformanceProfileStatus",
    derive = "PartialEq",
    derive = "Default"
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PerformanceProfileSpec {
    pub cpu: ProfileCpus,
    /// The labels of the Nodes to tune. Exactly one pool's `nodeSelector` must match them.
    pub node_selector: BTreeMap<String, String>,
    /// The labels to put on the generated MachineConfig. If absent, it gets a role label whose value is what follows
    /// the slash in the key of `nodeSelector`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub machine_config_label: BTreeMap<String, String>,
    /// The pool selector of the generated KubeletConfig. If absent, all labels of the profile's pool are used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub machine_config_pool_selector: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hugepages: Option<HugePages>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub real_time_kernel: Option<RealTimeKernel>,
    /// `4k` or `64k`.
    #[serde(default = "small_pages")]
    pub kernel_page_size: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub additional_kernel_args: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub numa: Option<Numa>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub net: Option<ProfileNet>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hardware_tuning: Option<HardwareTuning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload_hints: Option<WorkloadHints>,
    #[serde(flatten)]
    pub extra: Extra,
}

fn small_pages() -> String {
    "4k".to_owned()
}

/// Sets of CPUs, each written like `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProfileCpus {
    /// The CPUs that are reserved for the system, and so are not allocatable to pods.
    pub reserved: String,
    pub isolated: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offlined: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ovs_dpdk: Option<String>,
    /// Whether the kernel balances load across the isolated CPUs. The default is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub balance_isolated: Option<bool>,
}

/// Memory that is set aside at boot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HugePages {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_hugepages_size: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pages: Vec<HugePage>,
}

/// A number of huge pages of one size.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HugePage {
    /// The size of a page, such as `2M` or `1G`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub size: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub count: i32,
    /// The NUMA node that gets the pages. If absent, the pages are spread over all NUMA nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<i32>,
}

/// Whether to boot the real-time kernel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RealTimeKernel {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
}

/// How the kubelet aligns a pod's resources.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Numa {
    /// `none`, `best-effort`, `restricted` or `single-numa-node`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_policy: Option<String>,
}

/// The tuning of network devices' queues.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProfileNet {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_level_networking: Option<bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub devices: Vec<NetDevice>,
}

/// Selects the network devices to tune.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NetDevice {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interface_name: Option<String>,
    #[serde(rename = "vendorID", skip_serializing_if = "Option::is_none")]
    pub vendor_id: Option<String>,
    #[serde(rename = "deviceID", skip_serializing_if = "Option::is_none")]
    pub device_id: Option<String>,
}

/// CPU frequencies, in kHz.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HardwareTuning {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isolated_cpu_freq: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved_cpu_freq: Option<i64>,
}

/// Hints about the workloads that the Nodes run, from which their tuning is chosen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkloadHints {
    #[serde(default = "yes")]
    pub real_time: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub high_power_consumption: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_pod_power_management: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mixed_cpus: Option<bool>,
}

fn yes() -> bool {
    true
}

/// Whether the profile's MachineConfig, KubeletConfig, Tuned and RuntimeClass were generated. The MachineConfigPool's
/// status tells whether the changes have reached the Nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PerformanceProfileStatus {
    /// `Available`, `Upgradeable`, `Progressing` and `Degraded`, in this order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// `namespace/name` of the generated Tuned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuned: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime_class: Option<String>,
}

impl PerformanceProfile {
    /// Whether the profile is paused, so that the objects generated from it are not updated.
    pub(crate) fn is_paused(&self) -> bool {
        self.annotation(keys::PAUSE_PROFILE) == Some("true")
    }

    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.status.as_ref()?.conditions.iter().find(|condition| condition.type_ == type_)
    }
}

impl PerformanceProfileSpec {
    pub(crate) fn hints(&self) -> WorkloadHints {
        self.workload_hints.clone().unwrap_or(WorkloadHints { real_time: true, ..WorkloadHints::default() })
    }

    pub(crate) fn has_real_time_kernel(&self) -> bool {
        self.real_time_kernel.as_ref().is_some_and(|kernel| kernel.enabled == Some(true))
    }

    pub(crate) fn pages(&self) -> &[HugePage] {
        self.hugepages.as_ref().map_or(&[], |hugepages| &hugepages.pages)
    }

    pub(crate) fn default_page_size(&self) -> Option<&str> {
        self.hugepages.as_ref()?.default_hugepages_size.as_deref()
    }

    pub(crate) fn topology_policy(&self) -> &str {
        self.numa.as_ref().and_then(|numa| numa.topology_policy.as_deref()).unwrap_or("best-effort")
    }
}
