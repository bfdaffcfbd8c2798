//! A Node is cordoned and then emptied through the Eviction API before its instance goes, and pods follow their Nodes.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde_json::json;

use super::volumes::is_volume_refused;
use crate::{
    api::{BareMetalHost, Machine, keys, machine_condition::DRAINED, meta::Meta, node::NodeExt},
    engine::Verb,
    simulation::{
        history::Write,
        objects::{is_alive, is_forced, is_pod_ready, machine_of, node_name, node_of, same_object},
        rule::{EmulatorWrite, Present, RuleSet, rules},
    },
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: rules![
        only_a_deleting_machines_node_is_cordoned,
        control_plane_nodes_are_cordoned_one_at_a_time,
        pods_leave_a_node_by_eviction_after_the_cordon,
        the_drain_comes_before_the_instance,
        pod_finalizers_are_never_stripped
    ],
    every_second: &[],
    once_converged: rules![pods_run_and_none_is_stranded],
};

/// The rules for pools judge these cordons.
fn is_update_cordon(write: &Write) -> bool {
    write.after::<Node>().is_some_and(|node| node.annotation(keys::CORDONED_FOR_UPDATE).is_some())
}

/// The Node that this write cordons, other than for an update.
fn cordoned(write: &Write) -> Option<&Node> {
    let (before, node) = write.update::<Node>().filter(|_| !is_update_cordon(write))?;
    (!before.is_cordoned() && node.is_cordoned()).then_some(node)
}

/// A user may have stripped the finalizer of the Machine since the request was sent.
fn last_machine_of<'a>(write: &EmulatorWrite<'a>, node: &Node) -> Option<&'a Machine> {
    machine_of(write.cluster, node).or_else(|| machine_of(write.seen, node))
}

fn only_a_deleting_machines_node_is_cordoned(write: &EmulatorWrite) -> Option<String> {
    let node = cordoned(write)?;
    let problem = match last_machine_of(write, node).filter(|machine| machine.is_deleting()) {
        None => "though its Machine stays",
        Some(machine) if !machine.spec.lifecycle_hooks.pre_drain.is_empty() && !is_forced(machine) => "past a hook",
        Some(_) => return None,
    };
    Some(format!("Node {} was cordoned {problem}", node.short_name()))
}

fn control_plane_nodes_are_cordoned_one_at_a_time(write: &EmulatorWrite) -> Option<String> {
    let node = cordoned(write).filter(|node| node.is_control_plane())?;
    last_machine_of(write, node).filter(|machine| !is_forced(machine))?;
    let counts = |other: &&Node| {
        let cordon = write.cluster.writes_to(*other).rfind(|write| cordoned(write).is_some());
        // Neither a user nor a forced deletion waits at the gate, so those cordons count once they are seen.
        let took_its_turn = cordon.is_some_and(|write| !write.is_by_user())
            && last_machine_of(write, other).is_some_and(|machine| !is_forced(machine));
        took_its_turn || write.is_true_and_seen(|cluster| same_object(cluster, *other).is_some_and(Node::is_cordoned))
    };
    let other =
        write.cluster.all::<Node>().filter(|other| other.is_control_plane() && other.is_cordoned()).find(counts)?;
    Some(format!("Node {} was cordoned while Node {} was", node.short_name(), other.short_name()))
}

/// The Eviction API keeps the budgets, so no other way may be taken while the pod's Node is there.
fn pods_leave_a_node_by_eviction_after_the_cordon(write: &EmulatorWrite) -> Option<String> {
    let pod = write.before::<Pod>().filter(|pod| is_alive(*pod))?;
    let name = node_name(pod);
    // UIDs grow with time. A pod that was bound to an earlier Node of the name is left over, and may be deleted.
    let is_older_than_pod = |node: &Node| node.id() < pod.id();
    let problem = match write.verb {
        Verb::Evict
            if write
                .is_true_and_seen(|cluster| cluster.named::<Node>(name).is_some_and(|node| !node.is_cordoned())) =>
        {
            "evicted"
        }
        Verb::Delete if write.cluster.named::<Node>(name).is_some_and(is_older_than_pod) => "deleted",
        _ => return None,
    };
    Some(format!("pod {} was {problem} on Node {name}, which is in service", pod.short_name()))
}

fn the_drain_comes_before_the_instance(write: &EmulatorWrite) -> Option<String> {
    let (host, machine) = write.teardown()?;
    if is_forced(machine) || machine.annotation(keys::EXCLUDE_NODE_DRAINING).is_some() {
        return None;
    }
    // A Node that has only just registered may be unknown. Its pods may not, since a drain ends with a live list.
    let node = node_of(write.cluster, machine).filter(|node| same_object(write.seen, *node).is_some())?;
    // The drain does not wait for terminating pods that no kubelet will finish.
    let drained = |machine: &Machine| machine.condition(DRAINED).cloned();
    let ends_drain = |write: &&Write| write.update().is_some_and(|(before, after)| drained(before) != drained(after));
    let end_of_drain =
        write.cluster.writes_to(machine).rfind(ends_drain).and_then(|end| write.cluster.seen_before(end));
    let was_unreachable = end_of_drain.and_then(|seen| same_object(seen, node)).is_some_and(Node::is_unreachable);
    let mut pods = write.cluster.all::<Pod>().filter(|pod| node_name(pod) == node.short_name());
    let pod = pods.find(|pod| is_alive(*pod) || !was_unreachable)?;
    Some(format!("host {} was taken down under pod {}", host.short_name(), pod.short_name()))
}

fn pod_finalizers_are_never_stripped(write: &EmulatorWrite) -> Option<String> {
    let pod = write.before::<Pod>().filter(|pod| !pod.finalizers().is_empty())?;
    let is_kept = write.after::<Pod>().is_some_and(|after| after.finalizers() == pod.finalizers());
    (!is_kept).then(|| format!("pod {} lost a finalizer", pod.short_name()))
}

fn pods_run_and_none_is_stranded(present: &Present) -> Option<String> {
    let cluster = present.cluster;
    let is_right = |pod: &Pod| match cluster.named::<Node>(node_name(pod)) {
        Some(node) if node.is_ready() => is_pod_ready(pod) && is_alive(pod),
        Some(_) => !is_pod_ready(pod),
        // Where a user has deleted the Node or its host, Kubernetes collects the pods in its own time.
        None => cluster.local::<BareMetalHost>(node_name(pod)).is_none_or(|host| host.consuming_machine().is_some()),
    };
    // A Node whose status cannot be written says nothing true about its kubelet.
    let is_refused = |pod: &Pod| {
        present.is_refused(pod, &[Verb::PatchStatus, Verb::Delete])
            || is_volume_refused(present, pod)
            || present.still_holds(present.last_refusal_by_name::<Node>(node_name(pod), &[Verb::PatchStatus]))
    };
    let pod = cluster.all().find(|pod| !is_right(pod) && !is_refused(pod))?;
    Some(format!("pod {} is left as {}", pod.short_name(), json!(pod)))
}
