//! `ClusterVersion`, `ClusterOperator`, `Infrastructure` and `FeatureGate`, of `config.openshift.io/v1`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conditions, Extra, is_default, schemas};

/// The identity of the cluster.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "ClusterVersion",
    doc = "The OpenShift release that the cluster runs. There is one, named `version`.",
    status = "ClusterVersionStatus",
    derive = "PartialEq",
    derive = "Default",
    printcolumn(name = "Version", type_ = "string", json_path = r#".status.history[?(@.state=="Completed")].version"#),
    printcolumn(
        name = "Available",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Available")].status"#
    ),
    printcolumn(
        name = "Progressing",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Progressing")].status"#
    ),
    printcolumn(
        name = "Since",
        type_ = "date",
        json_path = r#".status.conditions[?(@.type=="Progressing")].lastTransitionTime"#
    ),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Progressing")].message"#
    )
)]
#[non_exhaustive]
pub struct ClusterVersionSpec {
    /// The UUID that identifies the cluster.
    #[serde(rename = "clusterID")]
    pub cluster_id: String,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The releases that a cluster runs and has run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterVersionStatus {
    pub desired: Release,
    /// The cluster's installation and updates, the newest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: Vec<UpdateHistory>,
    pub observed_generation: i64,
    pub version_hash: String,
    pub available_updates: Option<Vec<Release>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    #[serde(flatten)]
    pub extra: Extra,
}

/// An OpenShift release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Release {
    pub version: String,
    pub image: String,
    #[serde(flatten)]
    pub extra: Extra,
}

/// One installation or update.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UpdateHistory {
    /// `Completed` or `Partial`.
    pub state: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    pub image: String,
    #[schemars(with = "Option<schemas::Time>")]
    pub started_time: Option<Time>,
    #[schemars(with = "Option<schemas::Time>")]
    pub completion_time: Option<Time>,
    pub verified: bool,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The spec of a ClusterOperator has no fields, since the object exists only for an operator to report its status.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "ClusterOperator",
    doc = "The health of one part of the cluster.",
    shortname = "co",
    status = "ClusterOperatorStatus",
    derive = "PartialEq",
    derive = "Default",
    printcolumn(name = "Version", type_ = "string", json_path = r#".status.versions[?(@.name=="operator")].version"#),
    printcolumn(
        name = "Available",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Available")].status"#
    ),
    printcolumn(
        name = "Progressing",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Progressing")].status"#
    ),
    printcolumn(
        name = "Degraded",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Degraded")].status"#
    ),
    printcolumn(
        name = "Since",
        type_ = "date",
        json_path = r#".status.conditions[?(@.type=="Available")].lastTransitionTime"#
    )
)]
#[non_exhaustive]
#[schemars(transform = super::keep_all_fields)]
pub struct ClusterOperatorSpec {
    #[serde(flatten)]
    pub extra: Extra,
}

/// How an operator is faring.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ClusterOperatorStatus {
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// The entry named `operator` is the operator's own version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub versions: Vec<OperandVersion>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The version of an operator, or of something that it runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OperandVersion {
    pub name: String,
    pub version: String,
}

/// The platform that a cluster should run on.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "Infrastructure",
    doc = "The cluster's name and platform. There is one, named `cluster`.",
    status = "InfrastructureStatus",
    derive = "PartialEq",
    derive = "Default"
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InfrastructureSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform_spec: Option<Platform>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// A platform and its settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Platform {
    /// `BareMetal`, `None` and so on.
    #[serde(rename = "type", default, skip_serializing_if = "is_default")]
    pub type_: String,
    #[serde(flatten)]
    pub extra: Extra,
}

/// What a cluster is called, and where it runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InfrastructureStatus {
    /// The value of every Machine's cluster label.
    #[serde(default, skip_serializing_if = "is_default")]
    pub infrastructure_name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub platform: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform_status: Option<Platform>,
    #[serde(rename = "apiServerURL", default, skip_serializing_if = "is_default")]
    pub api_server_url: String,
    #[serde(rename = "apiServerInternalURI", default, skip_serializing_if = "is_default")]
    pub api_server_internal_uri: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub control_plane_topology: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub infrastructure_topology: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpu_partitioning: String,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The features that the administrator has asked to enable.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "FeatureGate",
    doc = "The features that are on and off. There is one, named `cluster`.",
    status = "FeatureGateStatus",
    derive = "PartialEq",
    derive = "Default"
)]
#[non_exhaustive]
#[schemars(transform = super::keep_all_fields)]
pub struct FeatureGateSpec {
    #[serde(flatten)]
    pub extra: Extra,
}

/// The features of each release that a cluster runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FeatureGateStatus {
    #[serde(default, skip_serializing_if = "is_default")]
    pub feature_gates: Vec<ReleaseFeatures>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The features of one release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ReleaseFeatures {
    pub version: String,
    #[serde(default)]
    pub enabled: Vec<Feature>,
    #[serde(default)]
    pub disabled: Vec<Feature>,
}

/// A feature gate, which can be enabled or disabled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Feature {
    pub name: String,
}
