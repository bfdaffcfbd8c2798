//! `MachineHealthCheck`, of `machine.openshift.io/v1beta1`.

use k8s_openapi::{
    api::core::v1::ObjectReference,
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conditions, Extra, is_default, schemas};

/// Which Machines are checked, and when one counts as unhealthy.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machine.openshift.io",
    version = "v1beta1",
    kind = "MachineHealthCheck",
    doc = "Has unhealthy Machines replaced or repaired.",
    namespaced,
    shortname = "mhc",
    shortname = "mhcs",
    status = "MachineHealthCheckStatus",
    derive = "PartialEq",
    derive = "Default",
    printcolumn(name = "MaxUnhealthy", type_ = "string", json_path = ".spec.maxUnhealthy"),
    printcolumn(name = "ExpectedMachines", type_ = "integer", json_path = ".status.expectedMachines"),
    printcolumn(name = "CurrentHealthy", type_ = "integer", json_path = ".status.currentHealthy")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineHealthCheckSpec {
    /// Selects the Machines to check. An empty selector selects all Machines.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "schemas::LabelSelector")]
    pub selector: LabelSelector,
    /// A Machine is unhealthy once its Node has had any one of these conditions for that entry's `timeout`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1))]
    pub unhealthy_conditions: Vec<UnhealthyCondition>,
    /// A number or a percentage of the selected Machines. Remediation stops while more than this many are not healthy.
    #[serde(default = "all")]
    #[schemars(schema_with = "number_or_percentage")]
    pub max_unhealthy: IntOrString,
    /// How long a Machine may be without a Node before it counts as unhealthy. `0` turns this timeout off.
    #[serde(default = "ten_minutes")]
    #[schemars(pattern(r"^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$"))]
    pub node_startup_timeout: String,
    /// A reference to a remediation template, such as a Metal3RemediationTemplate. If it is set, the health check does
    /// not delete an unhealthy Machine. It creates a remediation object from the template, such as a Metal3Remediation,
    /// and another controller repairs the Machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::ObjectReference>")]
    pub remediation_template: Option<ObjectReference>,
    #[serde(flatten)]
    pub extra: Extra,
}

impl Default for MachineHealthCheckSpec {
    fn default() -> Self {
        Self {
            selector: LabelSelector::default(),
            unhealthy_conditions: Vec::new(),
            max_unhealthy: all(),
            node_startup_timeout: ten_minutes(),
            remediation_template: None,
            extra: Extra::new(),
        }
    }
}

fn all() -> IntOrString {
    IntOrString::String("100%".to_owned())
}

fn ten_minutes() -> String {
    "10m".to_owned()
}

fn number_or_percentage(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"x-kubernetes-int-or-string": true, "pattern": "^((100|[0-9]{1,2})%|[0-9]+)$"})
}

/// A Node condition that makes the Node's Machine unhealthy once it has had this `status` for `timeout`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnhealthyCondition {
    #[serde(rename = "type", default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1))]
    pub type_: String,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1))]
    pub status: String,
    /// How long the condition may last, such as `300s`. If this is absent, the Machine is unhealthy at once.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(r"^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$"))]
    pub timeout: String,
}

/// The observed health of the selected Machines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineHealthCheckStatus {
    /// The number of Machines that the selector matches, including those that are starting or being deleted.
    #[serde(default)]
    pub expected_machines: i32,
    #[serde(default)]
    pub current_healthy: i32,
    /// How many more Machines may stop being healthy before `maxUnhealthy` is exceeded and remediation stops.
    #[serde(default)]
    pub remediations_allowed: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The types of a health check's conditions.
pub mod health_check_condition {
    pub const REMEDIATION_ALLOWED: &str = "RemediationAllowed";
    /// This condition is present, and false, only while the remediation template cannot be read.
    pub const TEMPLATE_AVAILABLE: &str = "ExternalRemediationTemplateAvailable";
    /// This condition is present, and false, only while no remediation request can be created from the template.
    pub const REQUEST_AVAILABLE: &str = "ExternalRemediationRequestAvailable";
}
