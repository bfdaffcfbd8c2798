//! A Node outlived its Machine.

use std::collections::{HashMap, HashSet};

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::{
    api::{NAMESPACE, keys, meta::ObjectKey},
    diagnose::journal::digest::Node,
};

pub fn judge(Evidence { history, present, .. }: &Evidence) -> Vec<Finding> {
    let existing: HashSet<_> = present.machines.iter().map(|life| &life.key).collect();
    let installed: HashSet<_> = present.hosts.surviving().filter_map(|(_, host)| host.instance.as_ref()).collect();
    let tenants = history.machines.iter().filter_map(|life| Some((life.last().digest.instance.as_ref()?, &life.key)));
    let tenants: HashMap<_, _> = tenants.filter(|(instance, _)| !installed.contains(instance)).collect();

    // In an emulated cluster, only the Nodes that the emulator registered can leak, since the emulator is not meant to
    // delete any other Node. Those Nodes have an instance ID. In a real cluster, any Node can leak.
    let is_emulated = history.since.is_some() || present.nodes.surviving().any(|(_, node)| node.instance.is_some());
    let is_due = |node: &Node| !is_held_on_request(node) && (node.instance.is_some() || !is_emulated);

    let leaks = present.nodes.surviving().filter(|(_, node)| is_due(node)).filter_map(|(life, node)| {
        // A Node that registered late has no annotation that names its Machine. Its Machine is then looked up by the
        // instance ID, which identifies one Machine's use of a host.
        let by_instance = || tenants.get(node.instance.as_ref()?).copied().cloned();
        let machine = node.machine.as_deref().map(ObjectKey::parse).or_else(by_instance)?;
        let message = format!("Node {} is still there, and its Machine {} is gone", life.key.name, machine.name);
        (machine.namespace == NAMESPACE && !existing.contains(&machine))
            .then(|| Finding::new(RuleName::LeakedNode, life.last().seen.at, [life.subject()], message))
    });
    leaks.map(Finding::transient).collect()
}

/// Whether a Node is being deleted, and someone else's finalizer holds it up. Such a Node is not a leak: in real
/// OpenShift, and in fauxmetal if the deletion deadline is set to `never`, the Machine controller deletes the Node and
/// does not wait for such finalizers.
fn is_held_on_request(node: &Node) -> bool {
    node.deleting && node.finalizers.iter().any(|finalizer| finalizer != keys::LEGACY_NODE_FINALIZER)
}
