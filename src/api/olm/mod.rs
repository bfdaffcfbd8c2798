//! Defines the kinds in `operators.coreos.com`, with only the fields that fauxmetal reads or writes. These kinds are
//! the API of OLM, the Operator Lifecycle Manager, which installs and upgrades operators.

mod csv;

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{
        Affinity, EnvFromSource, EnvVar, ObjectReference, ResourceRequirements, Toleration, Volume, VolumeMount,
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use serde::{Deserialize, Serialize};

pub use self::csv::*;
use super::{
    Conditions, is_default,
    partial::{Partial, resource},
};

/// The ClusterOperator that reports on OLM.
pub const OLM_OPERATOR: &str = "operator-lifecycle-manager";
/// The namespace for operators that watch the whole cluster.
pub const OPERATORS_NAMESPACE: &str = "openshift-operators";
pub const MARKETPLACE_NAMESPACE: &str = "openshift-marketplace";

pub type CatalogSource = Partial<CatalogSourceSpec, CatalogSourceStatus>;
pub type OperatorGroup = Partial<OperatorGroupSpec, OperatorGroupStatus>;
pub type Subscription = Partial<SubscriptionSpec, SubscriptionStatus>;
pub type InstallPlan = Partial<InstallPlanSpec, InstallPlanStatus>;
pub type Csv = Partial<CsvSpec, CsvStatus>;
pub type OperatorCondition = Partial<OperatorConditionSpec, OperatorConditionStatus>;
resource!(
    CatalogSource,
    "operators.coreos.com" / "v1alpha1",
    "CatalogSource",
    "catalogsources",
    NamespaceResourceScope
);
resource!(OperatorGroup, "operators.coreos.com" / "v1", "OperatorGroup", "operatorgroups", NamespaceResourceScope);
resource!(Subscription, "operators.coreos.com" / "v1alpha1", "Subscription", "subscriptions", NamespaceResourceScope);
resource!(InstallPlan, "operators.coreos.com" / "v1alpha1", "InstallPlan", "installplans", NamespaceResourceScope);
resource!(
    Csv,
    "operators.coreos.com" / "v1alpha1",
    "ClusterServiceVersion",
    "clusterserviceversions",
    NamespaceResourceScope
);
resource!(
    OperatorCondition,
    "operators.coreos.com" / "v2",
    "OperatorCondition",
    "operatorconditions",
    NamespaceResourceScope
);

/// The spec of a CatalogSource. fauxmetal reads none of its fields, since every CatalogSource offers the same bundles:
/// those that are stored in the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CatalogSourceSpec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CatalogSourceStatus {
    pub connection_state: Option<ConnectionState>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConnectionState {
    pub last_observed_state: String,
}

/// Selects the namespaces that are watched by the operators installed in this OperatorGroup's namespace. If neither
/// field is set, those operators watch all namespaces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OperatorGroupSpec {
    #[serde(skip_serializing_if = "is_default")]
    pub target_namespaces: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OperatorGroupStatus {
    /// The namespaces that are watched. A list with only the empty string means all of them.
    pub namespaces: Vec<String>,
    pub conditions: Conditions,
    pub last_updated: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SubscriptionSpec {
    #[serde(rename = "name")]
    pub package: String,
    #[serde(skip_serializing_if = "is_default")]
    pub channel: String,
    pub source: String,
    pub source_namespace: String,
    #[serde(rename = "startingCSV", skip_serializing_if = "is_default")]
    pub starting_csv: String,
    /// If this is `Manual`, a user must approve the InstallPlans of this namespace, even those of other Subscriptions.
    /// Any other value means `Automatic`.
    #[serde(skip_serializing_if = "is_default")]
    pub install_plan_approval: String,
    #[serde(skip_serializing_if = "is_default")]
    pub config: SubscriptionConfig,
}

/// What an administrator changes in the operator's Deployments.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SubscriptionConfig {
    pub env: Vec<EnvVar>,
    pub env_from: Vec<EnvFromSource>,
    pub resources: Option<ResourceRequirements>,
    pub node_selector: Option<BTreeMap<String, String>>,
    pub tolerations: Vec<Toleration>,
    pub affinity: Option<Affinity>,
    pub volumes: Vec<Volume>,
    pub volume_mounts: Vec<VolumeMount>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SubscriptionStatus {
    /// The name of the ClusterServiceVersion that is installed, or is being installed.
    #[serde(rename = "currentCSV", skip_serializing_if = "is_default")]
    pub current_csv: String,
    #[serde(rename = "installedCSV", skip_serializing_if = "is_default")]
    pub installed_csv: String,
    #[serde(skip_serializing_if = "is_default")]
    pub state: String,
    pub install_plan_ref: Option<ObjectReference>,
    /// An older form of `install_plan_ref`, which many scripts still read.
    pub installplan: Option<ObjectReference>,
    pub conditions: Conditions,
    pub last_updated: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InstallPlanSpec {
    pub cluster_service_version_names: Vec<String>,
    pub approval: String,
    pub approved: bool,
    /// The plan's sequence number. The InstallPlans of a namespace are numbered in the order of their creation.
    pub generation: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InstallPlanStatus {
    pub phase: Option<PlanPhase>,
    pub start_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    pub conditions: Conditions,
    pub plan: Vec<PlanStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum PlanPhase {
    Planning,
    RequiresApproval,
    Installing,
    Complete,
    Failed,
}

/// One object that a plan installs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanStep {
    /// The name of the ClusterServiceVersion that the object belongs to.
    pub resolving: String,
    pub resource: StepResource,
    pub status: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepResource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OperatorConditionSpec {
    pub deployments: Vec<String>,
    pub service_accounts: Vec<String>,
    /// The conditions that the operator reports about itself, such as `Upgradeable`.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<StatedCondition>,
    /// The conditions that an administrator sets. Each takes precedence over the operator's own of the same type.
    #[serde(skip_serializing_if = "is_default")]
    pub overrides: Vec<StatedCondition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperatorConditionStatus {
    pub conditions: Vec<StatedCondition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StatedCondition {
    #[serde(rename = "type")]
    pub type_: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub last_transition_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
}
