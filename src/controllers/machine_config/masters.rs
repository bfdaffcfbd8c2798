//! Lets the masters take ordinary pods while the Scheduler's `mastersSchedulable` is true.

use std::convert::Infallible;

use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;

use crate::{
    api::{keys, meta::Meta},
    controllers::links,
    engine::{Effect, Plan, View},
    model::node::{NodeExt, add_taint, remove_taint},
};

/// This annotation marks a master that this planner has made schedulable, by removing its taint and giving it the
/// worker role. Only such a master is changed back, so that a user's own changes to a taint or a role stay.
const OPENED: &str = "fauxmetal.test/schedulable";

pub fn plan(view: &View, node: &Node) -> Plan<Infallible> {
    if node.label(keys::ROLE_MASTER).is_none() || node.instance().is_none() {
        return Plan::idle();
    }
    Plan::of(Effect::patch(node, |node| {
        if links::are_masters_schedulable(view) {
            node.annotate(OPENED, true);
            node.labels_mut().insert(keys::ROLE_WORKER.into(), String::new());
            remove_taint(node, keys::ROLE_MASTER);
        } else if node.annotation(OPENED).is_some() {
            node.remove_annotation(OPENED);
            node.labels_mut().remove(keys::ROLE_WORKER);
            add_taint(node, Taint { key: keys::ROLE_MASTER.into(), effect: "NoSchedule".into(), ..Taint::default() });
        }
    }))
}
