//! Counts a pool's Nodes, and decides when each gets the pool's target, which is its rendered MachineConfig.
//!
//! Every plan works out membership anew from all Nodes and all pools, so no change can leave a pool out of date.

pub mod rollout;
pub mod status;
pub mod taint;

use k8s_openapi::api::core::v1::Node;

use crate::{
    api::{MachineConfigPool, Pools, meta::Meta},
    engine::View,
    model::{node::NodeExt, node_config::NodeConfig},
};

/// One of a pool's Nodes.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub node: &'a Node,
    pub config: NodeConfig<'a>,
}

/// Returns the pool's Nodes, sorted by name.
pub fn members<'a>(view: &View<'a>, pool: &MachineConfigPool) -> Vec<Member<'a>> {
    let pools = Pools::new(view.all());
    let is_member = |node: &&Node| pools.owner(node).is_some_and(|owner| owner.short_name() == pool.short_name());
    view.all().into_iter().filter(is_member).map(|node| Member { node, config: NodeConfig::of(node) }).collect()
}

impl Member<'_> {
    /// Describes why the Node cannot take new pods, or returns `None` if it can.
    pub fn unhealthy_state(&self) -> Option<&'static str> {
        let conditions = [
            ("Ready", "True", "is not Ready"),
            ("DiskPressure", "False", "has DiskPressure"),
            ("NetworkUnavailable", "False", "has NetworkUnavailable"),
        ];
        let mut states = conditions
            .into_iter()
            .filter(|(type_, good, _)| self.node.condition(type_).is_some_and(|condition| condition.status != *good));
        states.next().map(|(.., state)| state).or(self.node.is_cordoned().then_some("is cordoned"))
    }

    pub fn is_healthy(&self) -> bool {
        self.unhealthy_state().is_none()
    }

    pub fn is_updated_to(&self, target: &str) -> bool {
        self.config.is_settled() && self.config.current == Some(target)
    }

    pub fn is_unavailable(&self) -> bool {
        !self.is_healthy() || !(self.config.is_settled() || self.config.is_failing())
    }
}
