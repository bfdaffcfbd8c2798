//! `MachineSet`, of `machine.openshift.io/v1beta1`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{CustomResource, core::Rule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Extra, MachineSpec, TemplateMeta, is_default, schemas};

/// The number of Machines that a MachineSet should have, and the template from which it creates them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machine.openshift.io",
    version = "v1beta1",
    kind = "MachineSet",
    doc = "Keeps a number of like Machines in being.",
    namespaced,
    status = "MachineSetStatus",
    derive = "PartialEq",
    derive = "Default",
    validation = selector_is_immutable(),
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.labelSelector"
    ),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Current", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Available", type_ = "string", json_path = ".status.availableReplicas"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineSetSpec {
    #[serde(default = "one")]
    pub replicas: i32,
    /// How long a Node must have been Ready before its Machine counts as available.
    #[serde(default, skip_serializing_if = "is_default")]
    pub min_ready_seconds: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_policy: Option<DeletePolicy>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "schemas::LabelSelector")]
    pub selector: LabelSelector,
    #[serde(default, skip_serializing_if = "is_default")]
    pub template: MachineTemplate,
    #[serde(flatten)]
    pub extra: Extra,
}

fn one() -> i32 {
    1
}

/// The rule that a set's selector never changes. It compares `matchLabels` and `matchExpressions` separately and treats
/// an empty field as absent, since a Go client drops empty fields when it writes an object back.
fn selector_is_immutable() -> Rule {
    let unchanged = |part: &str| {
        let [new, old] = ["self", "oldSelf"].map(|object| {
            format!(
                "(has({object}.spec) && has({object}.spec.selector) && has({object}.spec.selector.{part}) \
                 && size({object}.spec.selector.{part}) > 0)"
            )
        });
        format!("({new} ? {old} && self.spec.selector.{part} == oldSelf.spec.selector.{part} : !{old})")
    };
    Rule::new(format!("{} && {}", unchanged("matchLabels"), unchanged("matchExpressions")))
        .message("selector is immutable")
        .reason(kube::core::Reason::FieldValueForbidden)
        .field_path(".spec.selector")
}

/// Which Machines a scale-down deletes, once it has deleted those that are annotated for deletion or have an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletePolicy {
    #[default]
    Random,
    Newest,
    Oldest,
}

/// What a set makes its Machines from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MachineTemplate {
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: TemplateMeta,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spec: MachineSpec,
}

/// How many Machines a set has. Machines that are being deleted do not count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineSetStatus {
    #[serde(default)]
    pub replicas: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fully_labeled_replicas: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_replicas: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub available_replicas: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The selector as a string, for the scale subresource.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_selector: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_message: Option<String>,
    #[serde(flatten)]
    pub extra: Extra,
}
