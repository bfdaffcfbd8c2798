//! `Machine`, of `machine.openshift.io/v1beta1`.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::{
    api::core::v1::{NodeAddress, Taint},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{CustomResource, core::Rule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, Conditions, Extra, identity::InstanceId, is_default, keys, meta::Meta, schemas};

/// The desired state of a Machine.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machine.openshift.io",
    version = "v1beta1",
    kind = "Machine",
    doc = "One server of the cluster, from its provisioning to its removal.",
    namespaced,
    status = "MachineStatus",
    derive = "PartialEq",
    derive = "Default",
    validation = node_ref_is_kept(),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Type", type_ = "string", json_path = r".metadata.labels['machine\.openshift\.io/instance-type']"),
    printcolumn(name = "Region", type_ = "string", json_path = r".metadata.labels['machine\.openshift\.io/region']"),
    printcolumn(name = "Zone", type_ = "string", json_path = r".metadata.labels['machine\.openshift\.io/zone']"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Node", type_ = "string", json_path = ".status.nodeRef.name", priority = 1),
    printcolumn(name = "ProviderID", type_ = "string", json_path = ".spec.providerID", priority = 1),
    printcolumn(name = "State", type_ = "string", json_path = r".metadata.annotations['machine\.openshift\.io/instance-state']", priority = 1)
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineSpec {
    /// Labels and annotations for the Machine's Node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: TemplateMeta,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lifecycle_hooks: LifecycleHooks,
    /// Taints for the Machine's Node.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<schemas::Taint>")]
    pub taints: Vec<Taint>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider_spec: ProviderSpec,
    /// The provider's ID for the Machine's server. The Machine's Node has the same `spec.providerID`.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The validation rule that a nodeRef is never cleared or renamed. It is attached to the root of the schema, since a
/// rule on a nested field could be bypassed by removing that field's parent.
fn node_ref_is_kept() -> Rule {
    Rule::new(
        "!has(oldSelf.status) || !has(oldSelf.status.nodeRef) || !has(oldSelf.status.nodeRef.name) \
         || (has(self.status) && has(self.status.nodeRef) && has(self.status.nodeRef.name) \
         && self.status.nodeRef.name == oldSelf.status.nodeRef.name)",
    )
    .message("a Machine keeps its nodeRef: once set, it cannot be cleared or renamed")
    .reason(kube::core::Reason::FieldValueForbidden)
    .field_path(".status.nodeRef")
}

/// The labels and annotations that a MachineSet gives its Machines, or a Machine its Node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TemplateMeta {
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// Hooks with which other controllers pause a Machine's deletion.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LifecycleHooks {
    /// While this list has a hook, the Node of a Machine that is being deleted is neither cordoned nor drained.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub pre_drain: Vec<LifecycleHook>,
    /// While this list has a hook, a Machine that is being deleted keeps its instance: its host is not wiped, or its VM
    /// is not deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub pre_terminate: Vec<LifecycleHook>,
}

/// A hook that pauses a Machine's deletion until its owner removes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LifecycleHook {
    #[schemars(
        length(min = 3, max = 256),
        pattern(r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$")
    )]
    pub name: String,
    /// The controller or person that is responsible for removing the hook.
    #[schemars(length(min = 3, max = 512))]
    pub owner: String,
}

/// Prints a list of hooks as upstream's messages do.
pub(crate) struct HookList<'a>(pub &'a [LifecycleHook]);

impl fmt::Display for HookList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hooks = self.0.iter().map(|hook| format!("{{Name:{} Owner:{}}}", hook.name, hook.owner));
        write!(f, "[{}]", itertools::join(hooks, " "))
    }
}

/// The provider's own configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ProviderSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(default, schema_with = "super::any_object")]
    pub value: Option<serde_json::Value>,
}

/// The observed state of a Machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineStatus {
    /// Provisioning, Provisioned, Running, Deleting or Failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub phase: Option<Phase>,
    /// The Machine's Node. Once set it is never cleared or renamed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_ref: Option<NodeRef>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<schemas::NodeAddress>")]
    pub addresses: Vec<NodeAddress>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::Time>")]
    pub last_updated: Option<Time>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The phase of a Machine's lifecycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[non_exhaustive]
pub enum Phase {
    Provisioning,
    Provisioned,
    Running,
    Deleting,
    Failed,
    /// Any other phase, which another controller or a user has stored.
    #[serde(other)]
    Unrecognized,
}

/// Names a Node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NodeRef {
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: String,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1))]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub uid: String,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The types of a Machine's conditions.
pub mod machine_condition {
    pub const INSTANCE_EXISTS: &str = "InstanceExists";
    pub const DRAINABLE: &str = "Drainable";
    pub const TERMINABLE: &str = "Terminable";
    pub const DRAINED: &str = "Drained";
    /// This condition holds a copy of the nodeRef, from which a cleared nodeRef is restored. Upstream has no such
    /// condition.
    pub const NODE_LINKED: &str = "NodeLinked";
    /// This condition is true while something has blocked the deletion for over a second. Upstream has no such
    /// condition.
    pub const DELETION_BLOCKED: &str = "DeletionBlocked";
    /// This condition is true once the deletion has passed its deadline and has skipped something that blocked it.
    /// Upstream has no such condition.
    pub const DELETION_FORCED: &str = "DeletionForced";
}

/// Values of `status.errorReason`.
pub mod error_reason {
    pub const INVALID_CONFIGURATION: &str = "InvalidConfiguration";
    pub const INSUFFICIENT_RESOURCES: &str = "InsufficientResources";
}

impl Machine {
    pub fn phase(&self) -> Option<Phase> {
        self.status.as_ref()?.phase
    }

    pub fn node_ref(&self) -> Option<&NodeRef> {
        self.status.as_ref()?.node_ref.as_ref().filter(|node| !node.name.is_empty())
    }

    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.status.as_ref()?.conditions.get(type_)
    }

    /// Whether one of the `DELETE_MACHINE` annotations asks a scale-down to delete this Machine first.
    pub fn is_marked_for_deletion(&self) -> bool {
        keys::DELETE_MACHINE.iter().any(|key| self.annotation(key).is_some_and(|value| !value.is_empty()))
    }

    pub(crate) fn is_excluded_from_drain(&self) -> bool {
        self.annotation(keys::EXCLUDE_NODE_DRAINING).is_some()
    }

    pub(crate) fn provider_id(&self) -> Option<&str> {
        self.spec.provider_id.as_deref().filter(|id| !id.is_empty())
    }

    pub(crate) fn addresses(&self) -> &[NodeAddress] {
        self.status.as_ref().map_or(&[], |status| &status.addresses)
    }

    /// The instance that this Machine was given, whether or not it still exists.
    pub(crate) fn instance(&self) -> Option<InstanceId> {
        self.annotation(keys::INSTANCE)?.parse().ok()
    }
}
