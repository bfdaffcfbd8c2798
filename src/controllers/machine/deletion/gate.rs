//! Cordons the control-plane Nodes of deleting Machines, one at a time.
//!
//! One planner cordons them all. If each Machine's planner checked for itself, two could both see no cordoned Node, and
//! cordon theirs at the same time.

use std::convert::Infallible;

use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::{
    api::{Machine, Phase, keys, meta::Meta},
    controllers::{drain, links, machine::blocker::Blocker},
    engine::{Effect, Index, Plan, View},
    model::{
        node::NodeExt,
        stored::{DrainOutcome, Drained, Forced, Stage},
    },
};

const BY_CONTROL_PLANE: Index<Node, ()> =
    Index::new("control-plane", |node| Vec::from_iter(node.is_control_plane().then_some(())));

pub fn plan(view: &View) -> Plan<Infallible> {
    if cordoned(view).is_some() {
        return Plan::idle();
    }
    let waiting = view.find(&BY_CONTROL_PLANE, &()).into_iter().filter_map(|node| {
        let machine = links::machine_of_node(view, node).filter(|machine| is_at_gate(machine))?;
        Some((machine.deleted_at(), node))
    });
    // A Node whose writes the API server has denied goes last, so that it does not hold up the others.
    let denied = view.denied::<Node>();
    let is_denied = |node: &Node| denied.contains(&node.key());
    let mut in_turn = waiting.sorted_by_key(|(deleted, node)| (is_denied(node), *deleted)).map(|(_, node)| node);
    let Some(first) = in_turn.next() else { return Plan::idle() };
    // The other waiting Nodes are annotated first, because an earlier request to cordon one of them may still be in
    // flight. The annotation changes that Node's resourceVersion, which makes the earlier request fail.
    let put_off = |node: &Node| Effect::patch(node, |node| node.annotate(keys::CORDON_AFTER, first.short_name()));
    let put_off = in_turn.filter(|node| !is_denied(node)).filter_map(put_off).collect_vec();
    if put_off.is_empty() { Plan::of(drain::cordon(first)) } else { Plan::from_iter(put_off) }
}

/// Returns the blocker of a control-plane Node that waits for its turn to be cordoned. The blocker names the
/// control-plane Node that is cordoned now, if there is one.
pub(super) fn blocker(view: &View, node: &Node) -> Blocker {
    Blocker::ControlPlaneGate { node: node.name_any(), other: cordoned(view).map(ResourceExt::name_any) }
}

/// Whether this Machine's deletion has got as far as the cordon, so that only the rule of one control-plane Node at a
/// time can still hold the cordon back.
fn is_at_gate(machine: &Machine) -> bool {
    machine.is_deleting()
        && machine.phase() == Some(Phase::Deleting)
        && Drained::of(machine).is_none_or(|drained| drained.outcome == Some(DrainOutcome::Skipped))
        && !machine.is_excluded_from_drain()
        && (machine.spec.lifecycle_hooks.pre_drain.is_empty()
            || Forced::of(machine).stages.contains(&Stage::PreDrainHooks))
}

fn cordoned<'a>(view: &View<'a>) -> Option<&'a Node> {
    view.find(&BY_CONTROL_PLANE, &()).into_iter().find(|node| node.is_cordoned())
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use k8s_openapi::api::core::v1::NodeSystemInfo;
    use serde_json::{from_value, json};

    use super::*;
    use crate::engine::Snapshot;

    fn deleting_master(cluster: &mut Snapshot, number: &str) -> Node {
        let deleted = Timestamp::UNIX_EPOCH;
        let metadata = json!({"name": number, "annotations": {keys::INSTANCE: number}, "deletionTimestamp": deleted});
        let machine = json!({"metadata": metadata, "spec": {}, "status": {"phase": "Deleting"}});
        let info = NodeSystemInfo { machine_id: number.into(), ..NodeSystemInfo::default() };
        let metadata = json!({"name": number, "labels": {keys::ROLE_MASTER: "", keys::BACKEND: "stub"}});
        let node: Node = from_value(json!({"metadata": metadata, "status": {"nodeInfo": info}})).unwrap();
        cluster.put(from_value::<Machine>(machine).unwrap()).put(node.clone());
        node
    }

    #[test]
    fn a_cordon_that_may_still_land_is_voided_before_another_node_takes_its_turn() {
        let next = |cluster: &Snapshot| plan(&cluster.view(Timestamp::UNIX_EPOCH)).effects;
        let mut cluster = Snapshot::default();
        let second = deleting_master(&mut cluster, "2");
        assert_eq!(next(&cluster), Vec::from_iter(drain::cordon(&second)));

        let first = deleting_master(&mut cluster, "1");
        let [voiding] = &next(&cluster)[..] else { panic!("expected one write") };
        assert_eq!(next(cluster.put(voiding.applied_to(&second))), Vec::from_iter(drain::cordon(&first)));
    }
}
