//! `Metal3Remediation` and its template, of `infrastructure.cluster.x-k8s.io/v1beta1`.

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{
        CustomResourceDefinition, CustomResourceDefinitionVersion,
    },
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Extra, is_default, schemas};

/// How a Machine is to be repaired.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "Metal3Remediation",
    doc = "Asks for a power cycle of the Machine that owns it.",
    namespaced,
    category = "cluster-api",
    shortname = "m3r",
    shortname = "m3remediation",
    status = "Metal3RemediationStatus",
    derive = "PartialEq",
    derive = "Default",
    printcolumn(name = "Retry limit", type_ = "string", json_path = ".spec.strategy.retryLimit"),
    printcolumn(name = "Retry count", type_ = "string", json_path = ".status.retryCount"),
    printcolumn(name = "Last Remediated", type_ = "string", json_path = ".status.lastRemediated"),
    printcolumn(name = "Strategy", type_ = "string", json_path = ".spec.strategy.type"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase")
)]
#[non_exhaustive]
pub struct Metal3RemediationSpec {
    #[serde(default)]
    pub strategy: RemediationStrategy,
    #[serde(flatten)]
    pub extra: Extra,
}

/// How the Machine is repaired, and how often that is tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct RemediationStrategy {
    /// The type of remediation. Only `Reboot` is carried out.
    #[serde(rename = "type")]
    pub type_: String,
    /// How many more power cycles may follow the first.
    pub retry_limit: i32,
    /// How long each power cycle has to make the Machine healthy, before the remediation retries or gives up.
    pub timeout: String,
}

impl RemediationStrategy {
    pub(crate) const REBOOT: &str = "Reboot";
}

impl Default for RemediationStrategy {
    fn default() -> Self {
        Self { type_: Self::REBOOT.to_owned(), retry_limit: 1, timeout: "10m0s".to_owned() }
    }
}

/// The progress of a remediation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Metal3RemediationStatus {
    /// Running, Waiting, Deleting machine or Failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub phase: Option<RemediationPhase>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_count: i32,
    /// When the latest power cycle began.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::Time>")]
    pub last_remediated: Option<Time>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The phase of a remediation. There is no phase for success, since a successful remediation is deleted by its creator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RemediationPhase {
    /// The host is being fenced, and its Node deleted.
    Running,
    /// The host has been fenced. It may now power on again, and the remediation waits for its Node to return.
    Waiting,
    /// The last allowed power cycle has not made the Machine healthy. The Machine is now deleted, provided that it is
    /// one that its MachineSet can replace.
    #[serde(rename = "Deleting machine")]
    DeletingMachine,
    /// The remediation has given up, because the host's `spec.online` is false.
    Failed,
    /// Any other phase, which another controller or a user has stored.
    #[serde(other)]
    Unrecognized,
}

impl Metal3Remediation {
    pub fn phase(&self) -> Option<RemediationPhase> {
        self.status.as_ref()?.phase
    }
}

/// The template from which a MachineHealthCheck creates a Metal3Remediation for each unhealthy Machine.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "Metal3RemediationTemplate",
    doc = "Named by a MachineHealthCheck, it has unhealthy Machines power-cycled.",
    namespaced,
    category = "cluster-api",
    shortname = "m3rt",
    shortname = "m3remediationtemplate",
    shortname = "m3remediationtemplates",
    shortname = "metal3rt",
    shortname = "metal3remediationtemplate",
    status = "Metal3RemediationTemplateStatus",
    derive = "PartialEq",
    derive = "Default"
)]
#[non_exhaustive]
pub struct Metal3RemediationTemplateSpec {
    pub template: RemediationTemplate,
}

/// The content that is copied into each Metal3Remediation that is created from the template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RemediationTemplate {
    pub spec: Metal3RemediationSpec,
}

/// The status of a Metal3RemediationTemplate. No controller writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Metal3RemediationTemplateStatus {
    #[serde(default)]
    pub status: Metal3RemediationStatus,
}

/// Adds the version `v1alpha5`, with the same fields, to the CRD of a remediation or of its template.
pub(crate) fn with_older_version(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let older = crd.spec.versions.first().cloned();
    let older =
        older.map(|stored| CustomResourceDefinitionVersion { name: "v1alpha5".into(), storage: false, ..stored });
    crd.spec.versions.extend(older);
    crd
}
