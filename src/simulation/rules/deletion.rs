//! Checks that a deleted Machine is removed (guarantee G1). Its stages must come in order, and it must go soon after
//! its blockers end or its deadline passes, but not before.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};

use crate::{
    api::{
        Machine, keys,
        machine_condition::{DELETION_BLOCKED, DRAINED},
        meta::Meta,
    },
    engine::Verb,
    model::node::NodeExt,
    simulation::{
        history::ClusterState,
        objects::{
            FOREIGN_FINALIZER, hosts_of, is_alive, is_fenced, is_forced, machine_of, node_name, node_of, runs_node,
            same_object,
        },
        refused,
        rule::{EmulatorWrite, Present, RuleSet, rules},
    },
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: rules![
        nothing_is_forced_before_the_deadline,
        hooks_hold_the_instance,
        the_instance_goes_before_the_node,
        the_finalizer_goes_last,
        foreign_finalizers_hold
    ],
    every_second: rules![a_machine_is_gone_soon_after_its_deadline, a_held_machine_says_by_what],
    once_converged: rules![nothing_is_left_deleting],
};

const AFTER_DEADLINE: Duration = Duration::from_secs(30);
/// A Machine whose deletion is blocked must report the blocker within this time. The emulator reports a blocker only
/// after waiting for one second, and this limit allows for such a wait in each stage of the deletion.
const LONGEST_UNEXPLAINED_WAIT: Duration = Duration::from_secs(8);

fn deadline(cluster: ClusterState, machine: &Machine) -> Option<Timestamp> {
    let deleted = machine.deleted_at()?;
    let own = machine.annotation(keys::DELETION_DEADLINE).map(|limit| limit.parse().unwrap());
    own.unwrap_or_else(|| cluster.settings().deletion_deadline).counted_from(deleted)
}

/// Checks that a Machine gets the condition `DeletionForced` only after its deletion deadline. Other rules exempt a
/// Machine that has this condition, so setting it early would hide their violations.
fn nothing_is_forced_before_the_deadline(write: &EmulatorWrite) -> Option<String> {
    let machine = write.after::<Machine>().filter(|machine| is_forced(machine))?;
    let deadline = deadline(write.cluster, machine);
    let is_early = deadline.is_none_or(|deadline| write.at < deadline);
    is_early.then(|| format!("{} was forced before its deadline, {deadline:?}", machine.short_name()))
}

fn hooks_hold_the_instance(write: &EmulatorWrite) -> Option<String> {
    let (host, machine) = write.teardown().filter(|(_, machine)| !is_forced(machine))?;
    let hooks = &machine.spec.lifecycle_hooks;
    // As in upstream, the preDrain hooks do not hold a Machine whose drain is skipped.
    let needs_drain = machine.annotation(keys::EXCLUDE_NODE_DRAINING).is_none()
        && write.is_true_and_seen(|cluster| {
            same_object(cluster, machine).is_some_and(|machine| machine.node_ref().is_some())
        });
    let is_drained = machine.condition(DRAINED).is_some_and(|drained| drained.is_true());
    let is_held = !hooks.pre_terminate.is_empty() || (needs_drain && !hooks.pre_drain.is_empty()) || !is_drained;
    is_held.then(|| format!("host {} was taken down with Drained {is_drained} and {hooks:?}", host.short_name()))
}

fn the_instance_goes_before_the_node(write: &EmulatorWrite) -> Option<String> {
    let node = write.before::<Node>().filter(|_| write.verb == Verb::Delete)?;
    let is_running = |cluster: ClusterState| cluster.all().any(|host| runs_node(host, node));
    let has_instance = |cluster, machine| same_object(cluster, machine).and_then(Machine::instance).is_some();
    let problem = match machine_of(write.cluster, node) {
        _ if is_fenced(write.seen, node) => return None,
        Some(machine) if is_alive(machine) && write.is_true_and_seen(|cluster| has_instance(cluster, machine)) => {
            "though its Machine stays"
        }
        _ if is_running(write.cluster) => "while its host runs",
        _ => return None,
    };
    Some(format!("Node {} was deleted {problem}", node.short_name()))
}

fn the_finalizer_goes_last(write: &EmulatorWrite) -> Option<String> {
    let is_held = |machine: &&Machine| machine.has_finalizer(keys::MACHINE_FINALIZER);
    let machine = write.before().filter(is_held).filter(|_| write.after().filter(is_held).is_none())?;
    // If the deletion deadline is `never`, the Machine may go as soon as its Node's deletion is requested, as in
    // upstream. With any other deadline, the Node must be gone first.
    let is_awaited = |node: &Node| is_alive(node) || deadline(write.cluster, machine).is_some();
    let is_stranded = |cluster: ClusterState, pod: &Pod| {
        machine.node_ref().is_some_and(|link| link.name == node_name(pod))
            && cluster.named::<Node>(node_name(pod)).is_none()
            && (pod.metadata.deletion_grace_period_seconds != Some(0) || pod.metadata.finalizers.is_none())
    };
    let left = if write.is_true_and_seen(|cluster| hosts_of(cluster, machine).next().is_some()) {
        "host"
    } else if write.is_true_and_seen(|cluster| node_of(cluster, machine).is_some_and(is_awaited)) {
        "Node"
    } else if write.is_true_and_seen(|cluster| cluster.all().any(|pod| is_stranded(cluster, pod))) {
        "pods"
    } else {
        return None;
    };
    Some(format!("{} lost its finalizer before its {left}", machine.short_name()))
}

fn foreign_finalizers_hold(write: &EmulatorWrite) -> Option<String> {
    let [was_held, is_held] = [&write.before, &write.after].map(|stored| {
        stored.iter().flat_map(|stored| stored.meta.finalizers.iter().flatten()).any(|name| name == FOREIGN_FINALIZER)
    });
    if !was_held || is_held {
        return None;
    }
    let machine = write.before::<Machine>().or_else(|| machine_of(write.seen, write.before()?));
    (!machine.is_some_and(is_forced)).then(|| format!("{} lost a foreign finalizer", write.id))
}

fn a_machine_is_gone_soon_after_its_deadline(present: &Present) -> Option<String> {
    let is_late = |machine: &&Machine| {
        deadline(present.cluster, machine)
            .is_some_and(|at| present.is_overdue_after(at, refused::teardown(present, machine), AFTER_DEADLINE))
    };
    let machine = present.cluster.all().find(is_late)?;
    Some(format!("{} is still there: {:?}", machine.short_name(), machine.condition(DELETION_BLOCKED)))
}

fn a_held_machine_says_by_what(present: &Present) -> Option<String> {
    let cluster = present.cluster;
    let is_unexplained = |machine: &&Machine| {
        machine.is_deleting()
            && !machine.condition(DELETION_BLOCKED).is_some_and(|blocked| blocked.is_true())
            && cluster.writes_to(*machine).next_back().is_some_and(|last| {
                let refusal = present.last_refusal(*machine, &[Verb::PatchStatus]);
                present.is_overdue_after(last.at, refusal, LONGEST_UNEXPLAINED_WAIT)
            })
    };
    Some(format!("{} is held and does not say so", cluster.all().find(is_unexplained)?.short_name()))
}

fn nothing_is_left_deleting(present: &Present) -> Option<String> {
    let cluster = present.cluster;
    let is_refused = |machine: &Machine| present.still_holds(refused::drain_and_teardown(present, machine));
    let keeps_gate_shut = |node: &Node| {
        node.is_control_plane()
            && node.is_cordoned()
            && (present.still_holds(refused::update(present, node))
                || machine_of(cluster, node).is_some_and(is_refused))
    };
    let waits_at_gate = |machine: &Machine| {
        node_of(cluster, machine).is_some_and(|node| node.is_control_plane() && !node.is_cordoned())
            && cluster.all().any(keeps_gate_shut)
    };
    let machine = cluster.all::<Machine>().find(|it| it.is_deleting() && !is_refused(it) && !waits_at_gate(it))?;
    Some(format!("{} is still there: {:?}", machine.short_name(), machine.condition(DELETION_BLOCKED)))
}
