//! Defines the kind `MachineConfigPool` of `machineconfiguration.openshift.io/v1`, and works out which pool a Node
//! belongs to.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Node, ObjectReference},
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, Conditions, Extra, is_default, meta::Meta, schemas, selector::Selector};

pub(crate) const MASTER_POOL: &str = "master";
pub(crate) const WORKER_POOL: &str = "worker";

/// Which Nodes get which MachineConfigs, and how fast.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    kind = "MachineConfigPool",
    doc = "Nodes that have one configuration, and are updated a few at a time.",
    shortname = "mcp",
    status = "MachineConfigPoolStatus",
    derive = "PartialEq",
    derive = "Default",
    printcolumn(name = "Config", type_ = "string", json_path = ".status.configuration.name"),
    printcolumn(name = "Updated", type_ = "string", json_path = r#".status.conditions[?(@.type=="Updated")].status"#),
    printcolumn(
        name = "Updating",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Updating")].status"#
    ),
    printcolumn(
        name = "Degraded",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Degraded")].status"#
    ),
    printcolumn(name = "MachineCount", type_ = "number", json_path = ".status.machineCount"),
    printcolumn(name = "ReadyMachineCount", type_ = "number", json_path = ".status.readyMachineCount"),
    printcolumn(name = "UpdatedMachineCount", type_ = "number", json_path = ".status.updatedMachineCount"),
    printcolumn(name = "DegradedMachineCount", type_ = "number", json_path = ".status.degradedMachineCount"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineConfigPoolSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::LabelSelector>")]
    pub node_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::LabelSelector>")]
    pub machine_config_selector: Option<LabelSelector>,
    /// How many of the pool's Nodes may be unavailable at once, as a number or a percentage. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schemas::IntOrString>")]
    pub max_unavailable: Option<IntOrString>,
    /// While this is true, no Node of the pool begins an update.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// The rendered MachineConfig that the pool's Nodes should have. The controller sets this field, not the user.
    #[serde(default, skip_serializing_if = "is_default")]
    pub configuration: PoolConfiguration,
    #[serde(flatten)]
    pub extra: Extra,
}

/// A rendered MachineConfig.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PoolConfiguration {
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// The MachineConfigs that were merged into the rendered MachineConfig, in the order of merging.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<schemas::ObjectReference>")]
    pub source: Vec<ObjectReference>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The progress of the pool's Nodes towards its rendered MachineConfig. The counts are absent until the pool has been
/// rendered once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineConfigPoolStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The last configuration that every Node had.
    #[serde(default, skip_serializing_if = "is_default")]
    pub configuration: PoolConfiguration,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_count: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_machine_count: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_machine_count: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable_machine_count: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub degraded_machine_count: Option<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The types of a pool's conditions.
pub mod pool_condition {
    pub const UPDATED: &str = "Updated";
    pub const UPDATING: &str = "Updating";
    pub const NODE_DEGRADED: &str = "NodeDegraded";
    pub const RENDER_DEGRADED: &str = "RenderDegraded";
    pub const DEGRADED: &str = "Degraded";
}

impl MachineConfigPool {
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.status.as_ref()?.conditions.get(type_)
    }

    /// The name of the rendered MachineConfig that the pool's Nodes should have.
    pub fn target(&self) -> Option<&str> {
        Some(self.spec.configuration.name.as_str()).filter(|name| !name.is_empty())
    }

    /// Whether the status has observed the pool's current generation, and says that every Node is updated and ready.
    pub fn is_updated(&self) -> bool {
        self.current_status().is_some_and(|status| status.conditions.is_true(pool_condition::UPDATED))
    }

    pub(crate) fn is_degraded(&self) -> bool {
        self.condition(pool_condition::DEGRADED).is_some_and(Condition::is_true)
    }

    pub(crate) fn current_status(&self) -> Option<&MachineConfigPoolStatus> {
        self.status.as_ref().filter(|status| status.observed_generation == self.metadata.generation)
    }

    /// The rendered MachineConfig that a new Node boots with. This is the pool's previous config until at least one
    /// Node has been updated to the newest config.
    pub(crate) fn config_for_new_nodes(&self) -> Option<&str> {
        let is_proven = self.current_status().is_some_and(|status| status.updated_machine_count > Some(0));
        let last = self.status.as_ref().map(|status| status.configuration.name.as_str());
        last.filter(|last| !is_proven && !last.is_empty()).or(self.target())
    }
}

/// Parses a selector by the rules of this API group, where an absent, empty or invalid selector selects nothing.
/// Returns `None` for such a selector.
pub(crate) fn narrowing(selector: Option<&LabelSelector>) -> Option<Selector> {
    Selector::parse(selector?).ok().filter(|selector| !selector.is_empty())
}

/// All pools with their parsed node selectors, for finding the pool that a Node belongs to.
pub(crate) struct Pools<'a>(Vec<(&'a MachineConfigPool, Selector)>);

impl<'a> Pools<'a> {
    pub fn new(pools: impl IntoIterator<Item = &'a MachineConfigPool>) -> Self {
        Self(pools.into_iter().filter_map(|pool| Some((pool, narrowing(pool.spec.node_selector.as_ref())?))).collect())
    }

    pub fn matching(&self, labels: &BTreeMap<String, String>) -> impl Iterator<Item = &'a MachineConfigPool> {
        self.0.iter().filter(|(_, selector)| selector.matches(labels)).map(|(pool, _)| *pool)
    }

    /// Returns the pool that a Node belongs to, which is the only pool that counts and updates the Node.
    pub fn owner(&self, node: &Node) -> Option<&'a MachineConfigPool> {
        let (mut master, mut custom, mut worker) = (None, None, None);
        for pool in self.matching(node.labels()) {
            match pool.short_name() {
                MASTER_POOL => master = Some(pool),
                WORKER_POOL => worker = Some(pool),
                _ if custom.is_some() => return None,
                _ => custom = Some(pool),
            }
        }
        master.or(custom).or(worker).filter(|_| node.label("kubernetes.io/os") != Some("windows"))
    }
}
