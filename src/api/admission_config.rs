//! The parts of `config.openshift.io/v1` with which an administrator configures admission.

use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::partial::resource;

/// Each kind in this module has only one object, which has this name.
pub const SINGLETON: &str = "cluster";
/// The namespace annotation that overrides the cluster's default node selector, also when it is empty.
pub const PROJECT_NODE_SELECTOR: &str = "openshift.io/node-selector";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Singleton<Spec: Default> {
    pub metadata: ObjectMeta,
    pub spec: Spec,
}

pub type SchedulerConfig = Singleton<SchedulerSpec>;
pub type IngressConfig = Singleton<IngressSpec>;
pub type NetworkConfig = Singleton<NetworkSpec>;
resource!(SchedulerConfig, "config.openshift.io" / "v1", "Scheduler", "schedulers", ClusterResourceScope);
resource!(IngressConfig, "config.openshift.io" / "v1", "Ingress", "ingresses", ClusterResourceScope);
resource!(NetworkConfig, "config.openshift.io" / "v1", "Network", "networks", ClusterResourceScope);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SchedulerSpec {
    /// The node selector of each namespace that has none of its own.
    pub default_node_selector: String,
    /// Whether the masters take ordinary pods too.
    pub masters_schedulable: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IngressSpec {
    pub domain: String,
    /// If this is set, a Route's `spec.host` is generated under this domain instead of under `domain`.
    pub apps_domain: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkSpec {
    #[serde(rename = "externalIP")]
    pub external_ip: ExternalIps,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExternalIps {
    pub policy: ExternalIpPolicy,
    /// The ranges from which Services of the type LoadBalancer get their addresses.
    #[serde(rename = "autoAssignCIDRs")]
    pub assigned: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExternalIpPolicy {
    #[serde(rename = "allowedCIDRs")]
    pub allowed: Vec<String>,
    #[serde(rename = "rejectedCIDRs")]
    pub rejected: Vec<String>,
}
