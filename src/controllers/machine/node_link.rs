//! Links a Machine to its Node, and keeps it linked.

use std::convert::Infallible;

use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;

use super::lifecycle;
use crate::{
    api::{
        Machine, NodeRef, Phase, keys,
        meta::{Meta, whole_seconds},
    },
    controllers::links,
    engine::{Effect, Plan, View},
    model::{node::add_taint, stored::NodeLink},
};

/// Links a Machine to its Node. With `may_set_phase`, the same write also sets the phase `Running`, which saves the
/// lifecycle controller a write. The caller may allow that only if fauxmetal runs that controller.
pub fn plan(view: &View, machine: &Machine, may_set_phase: bool) -> Plan<Infallible> {
    let node = links::node_of_machine(view, machine);
    let link = node.map(|node| NodeLink { name: node.short_name(), uid: node.id() }).or_else(|| NodeLink::of(machine));
    let sync = node.filter(|node| !node.is_deleting()).and_then(|node| sync(view, machine, node));
    let starts_running = may_set_phase && node.is_some() && lifecycle::lacks_only_its_node(machine);
    Plan::of(link.and_then(|link| store(view, machine, link, starts_running))).and(sync)
}

/// Writes the nodeRef, and a copy in the condition `NodeLinked`, from which a lost nodeRef is restored.
fn store(view: &View, machine: &Machine, link: NodeLink, starts_running: bool) -> Option<Effect> {
    let (NodeLink { name, uid }, copy) = (link, NodeLink::of(machine));
    // If someone else has already set the nodeRef to another Node, nothing is written, because the CRD forbids changing
    // the name in a nodeRef.
    if copy.is_none() && machine.node_ref().is_some_and(|linked| linked.name != name) {
        return None;
    }
    Effect::patch_status(machine, |after| {
        let status = after.status.get_or_insert_default();
        if !machine.node_ref().is_some_and(|linked| linked.name == name && linked.uid == uid) {
            let (kind, name, uid) = ("Node".to_owned(), name.to_owned(), uid.to_owned());
            status.node_ref = Some(NodeRef { kind, name, uid, ..NodeRef::default() });
            status.last_updated = Some(whole_seconds(view.now()).into());
            if starts_running {
                status.phase = Some(Phase::Running);
            }
        }
        if copy != Some(link) {
            status.conditions.set(link.condition(), view.now());
        }
    })
}

/// Copies the Machine's annotations, labels and taints to its Node. Like upstream, it never removes any.
fn sync(view: &View, machine: &Machine, node: &Node) -> Option<Effect> {
    // The `NoSchedule` taint for masters is not copied while `mastersSchedulable` is true, since the machine-config
    // controller would remove it again.
    let is_wanted = |taint: &&Taint| taint.key != keys::ROLE_MASTER || !links::are_masters_schedulable(view);
    Effect::patch(node, |node| {
        node.annotate(keys::NODE_MACHINE, machine.key());
        node.annotations_mut().extend(machine.spec.metadata.annotations.clone());
        node.labels_mut().extend(machine.spec.metadata.labels.clone());
        for taint in machine.spec.taints.iter().filter(is_wanted) {
            add_taint(node, taint.clone());
        }
    })
}
