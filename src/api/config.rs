//! `ClusterVersion`, `ClusterOperator`, `Infrastructure` and `FeatureGate`, of `config.openshift.io/v1`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, Conditions, Extra, is_default, schemas};

/// The name of the only ClusterVersion.
pub(crate) const VERSION_NAME: &str = "version";
/// The type of the condition with which an operator, or the cluster, forbids an upgrade.
pub(crate) const UPGRADEABLE: &str = "Upgradeable";
/// The name of the entry in a ClusterOperator's `status.versions` that is the operator's own version.
pub(crate) const OWN_VERSION: &str = "operator";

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

/// The fields of a ClusterVersion's spec with which an administrator requests and configures upgrades.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct UpdateRequest {
    pub channel: String,
    pub desired_update: Option<DesiredUpdate>,
    pub overrides: Vec<ComponentOverride>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct DesiredUpdate {
    pub version: String,
    pub image: String,
    pub force: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ComponentOverride {
    pub unmanaged: bool,
}

impl ClusterVersionSpec {
    pub(crate) fn request(&self) -> UpdateRequest {
        serde_json::from_value(serde_json::json!(self.extra)).unwrap_or_default()
    }
}

impl ClusterVersion {
    /// The newest release that is completely installed. During an upgrade, this is still the old one.
    pub(crate) fn completed_release(&self) -> Option<semver::Version> {
        self.status.as_ref()?.history.iter().find(|it| it.state == UpdateHistory::COMPLETED)?.version.parse().ok()
    }
}

impl ClusterVersionStatus {
    pub(crate) fn is_updating(&self) -> bool {
        self.history.first().is_some_and(|latest| latest.state == UpdateHistory::PARTIAL)
    }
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

impl UpdateHistory {
    pub(crate) const COMPLETED: &str = "Completed";
    pub(crate) const PARTIAL: &str = "Partial";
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

/// The observed state of a cluster operator.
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

impl ClusterOperator {
    pub(crate) fn condition(&self, type_: &str) -> Option<&Condition> {
        self.status.as_ref()?.conditions.get(type_)
    }

    pub(crate) fn version_of(&self, name: &str) -> Option<&str> {
        Some(&self.status.as_ref()?.versions.iter().find(|it| it.name == name)?.version)
    }

    pub(crate) fn own_version(&self) -> Option<&str> {
        self.version_of(OWN_VERSION)
    }
}

impl ClusterOperatorStatus {
    pub(crate) fn set_version(&mut self, name: &str, version: &semver::Version) {
        match self.versions.iter_mut().find(|it| it.name == name) {
            Some(entry) => entry.version = version.to_string(),
            None => self.versions.push(OperandVersion { name: name.to_owned(), version: version.to_string() }),
        }
    }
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
