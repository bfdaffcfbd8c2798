//! Adds and removes the taint that steers pods away from Nodes which are about to be drained for an update.

use std::convert::Infallible;

use k8s_openapi::api::core::v1::{Node, Taint};

use crate::{
    api::{Pools, keys::UPDATE_TAINT},
    engine::{Effect, Index, Plan, View},
    model::{
        node::{NodeExt, add_taint, remove_taint},
        node_config::NodeConfig,
    },
};

const TAINTED: Index<Node, ()> =
    Index::new("update taint", |node| Vec::from_iter((has(node) && node.instance().is_some()).then_some(())));

fn has(node: &Node) -> bool {
    node.taints().iter().any(|taint| taint.key == UPDATE_TAINT)
}

pub(super) fn add(node: &Node) -> Option<Effect> {
    if has(node) {
        return None;
    }
    let taint = Taint { key: UPDATE_TAINT.into(), effect: "PreferNoSchedule".into(), ..Taint::default() };
    Effect::patch(node, |node| add_taint(node, taint))
}

/// Removes the taint from Nodes that no longer await an update, because the change was undone or they left the pool.
pub fn lift_needless(view: &View) -> Plan<Infallible> {
    let pools = Pools::new(view.all());
    let is_due = |node: &Node| {
        let target = pools.owner(node).and_then(|pool| pool.target());
        target.is_some() && target != NodeConfig::of(node).desired
    };
    let needless = view.find(&TAINTED, &()).into_iter().filter(|node| !is_due(node));
    Plan::from_iter(
        view.batch(needless.filter_map(|node| Effect::patch(node, |node| remove_taint(node, UPDATE_TAINT)))),
    )
}
