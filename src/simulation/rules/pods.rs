//! Checks that a Node is cordoned and then emptied through the Eviction API before its host is wiped or powered off,
//! and that pods run only while their Node does.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde_json::json;

use super::volumes::is_volume_refused;
use crate::{
    api::{BareMetalHost, Machine, keys, machine_condition::DRAINED, meta::Meta},
    engine::Verb,
    model::node::NodeExt,
    simulation::{
        history::{ClusterState, Write},
        objects::{
            is_alive, is_forced, is_guard, is_pod_ready, machine_of, node_name, node_of, same_object,
            tolerates_everything,
        },
        rule::{EmulatorWrite, Present, RuleSet, rules},
    },
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: rules![
        only_a_deleting_machines_node_is_cordoned,
        control_plane_nodes_are_cordoned_one_at_a_time,
        pods_leave_a_node_by_eviction_after_the_cordon,
        the_drain_comes_before_the_instance,
        a_drain_evicts_no_replacement,
        pod_finalizers_are_never_stripped
    ],
    every_second: &[],
    once_converged: rules![pods_run_and_none_is_stranded],
};

/// Whether the written Node is cordoned for a MachineConfig update. The rules in `pools.rs` check those cordons.
fn is_update_cordon(write: &Write) -> bool {
    write.after::<Node>().is_some_and(|node| node.annotation(keys::CORDONED_FOR_UPDATE).is_some())
}

/// The Node that this write cordons, unless the cordon is for a MachineConfig update.
fn cordoned(write: &Write) -> Option<&Node> {
    let (before, node) = write.update::<Node>().filter(|_| !is_update_cordon(write))?;
    (!before.is_cordoned() && node.is_cordoned()).then_some(node)
}

/// Finds the Node's Machine in the true state, or else in what the emulator had seen. The Machine may be gone because a
/// user removed its finalizer after the request was sent.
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
        // Users and forced deletions cordon a master even while another master is cordoned. The emulator cannot foresee
        // such a cordon, so it counts against the emulator only once the emulator has seen it.
        let took_its_turn = cordon.is_some_and(|write| !write.is_by_user())
            && last_machine_of(write, other).is_some_and(|machine| !is_forced(machine));
        took_its_turn || write.is_true_and_seen(|cluster| same_object(cluster, *other).is_some_and(Node::is_cordoned))
    };
    let other =
        write.cluster.all::<Node>().filter(|other| other.is_control_plane() && other.is_cordoned()).find(counts)?;
    Some(format!("Node {} was cordoned while Node {} was", node.short_name(), other.short_name()))
}

/// Checks that pods are evicted only after the cordon, and never simply deleted while their Node exists. Only the
/// Eviction API respects disruption budgets.
fn pods_leave_a_node_by_eviction_after_the_cordon(write: &EmulatorWrite) -> Option<String> {
    let pod = write.before::<Pod>().filter(|pod| is_alive(*pod))?;
    let name = node_name(pod);
    // A pod that is older than its Node is left over from an earlier Node of that name, and may be deleted. Simulated
    // UIDs sort by age.
    let is_older_than_pod = |node: &Node| node.id() < pod.id();
    let problem = match write.verb {
        Verb::Evict
            if write
                .is_true_and_seen(|cluster| cluster.named::<Node>(name).is_some_and(|node| !node.is_cordoned())) =>
        {
            "evicted"
        }
        // The deletion of an etcd guard pod is checked by the rules in `members.rs`.
        Verb::Delete if is_guard(pod) => return None,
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
    // The rule skips a Node that registered so recently that the emulator has not seen it, since the emulator could not
    // have drained it. On any other Node, even pods that the emulator has not seen count: a drain ends by listing the
    // pods from the API server, so it should have found them.
    let node = node_of(write.cluster, machine).filter(|node| same_object(write.seen, *node).is_some())?;
    // A drain does not wait for terminating pods on an unreachable Node, since no kubelet will stop them. So find out
    // whether the emulator saw the Node as unreachable when the drain ended.
    let drained = |machine: &Machine| machine.condition(DRAINED).cloned();
    let ends_drain = |write: &&Write| write.update().is_some_and(|(before, after)| drained(before) != drained(after));
    let end_of_drain =
        write.cluster.writes_to(machine).rfind(ends_drain).and_then(|end| write.cluster.seen_before(end));
    let was_unreachable = end_of_drain.and_then(|seen| same_object(seen, node)).is_some_and(Node::is_unreachable);
    let began = start_of_drain(write.cluster, node);
    let is_latecomer = |pod: &Pod| is_tolerant(pod) && creation(write.cluster, pod) > began;
    let mut pods = write.cluster.all::<Pod>().filter(|pod| node_name(pod) == node.short_name() && !is_latecomer(pod));
    let pod = pods.find(|pod| is_alive(*pod) || !was_unreachable)?;
    Some(format!("host {} was taken down under pod {}", host.short_name(), pod.short_name()))
}

/// Checks that a drain evicts no pod that was created after the drain's first eviction. A drain lists its pods before
/// it evicts any, so such a pod is a replacement that cannot be on the list.
fn a_drain_evicts_no_replacement(write: &EmulatorWrite) -> Option<String> {
    let pod = write.before::<Pod>().filter(|pod| write.verb == Verb::Evict && is_tolerant(pod))?;
    let node = write.cluster.named::<Node>(node_name(pod))?;
    let began = start_of_drain(write.cluster, node);
    // An eviction that an earlier drain sent may reach the API server during the current drain, and must not count as
    // the current drain's first eviction.
    let is_of_this_drain = |earlier: &&Write| {
        earlier.verb == Verb::Evict
            && earlier.before::<Pod>().is_some_and(|pod| node_name(pod) == node.short_name())
            && write.cluster.seen_before(earlier).is_some_and(|seen| start_of_drain(seen, node) == began)
    };
    let first = write.cluster.writes_after(began).find(is_of_this_drain)?;
    (creation(write.cluster, pod) > first.version)
        .then(|| format!("pod {} was evicted, and came after the drain's list", pod.short_name()))
}

fn is_tolerant(pod: &Pod) -> bool {
    pod.spec.as_ref().is_some_and(tolerates_everything)
}

fn creation(cluster: ClusterState, pod: &Pod) -> u64 {
    cluster.writes_to(pod).rfind(|write| write.before.is_none()).unwrap().version
}

/// The resourceVersion of the last write that began a drain of this Node: its cordon, a MachineConfig update's request
/// for a drain, or its Machine's deletion.
fn start_of_drain(cluster: ClusterState, node: &Node) -> u64 {
    let request = |node: &Node| (node.is_cordoned(), node.annotation(keys::DESIRED_DRAIN).map(str::to_owned));
    let changes_request = |write: &&Write| write.before().map(request) != write.after().map(request);
    let deletes = |write: &&Write| write.update::<Machine>().is_some_and(|(old, new)| is_alive(old) && !is_alive(new));
    let deletion = machine_of(cluster, node).and_then(|machine| cluster.writes_to(machine).rfind(deletes));
    let starts = cluster.writes_to(node).rfind(changes_request).into_iter().chain(deletion);
    starts.map(|write| write.version).max().unwrap_or_default()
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
        // The pod's Node is gone. The emulator removes such a pod when it has deleted the Node itself, or when the host
        // has been released. So the pod may remain only if the host is gone too or still has a Machine, which means
        // that a user deleted the host or the Node. Removing the pod is then the job of Kubernetes' pod garbage
        // collector.
        None => cluster.local::<BareMetalHost>(node_name(pod)).is_none_or(|host| host.consuming_machine().is_some()),
    };
    // A pod is also exempt from this check if writes to its Node's status are refused, since that status may then be
    // out of date.
    let is_refused = |pod: &Pod| {
        present.is_refused(pod, &[Verb::PatchStatus, Verb::Delete])
            || is_volume_refused(present, pod)
            || present.still_holds(present.last_refusal_by_name::<Node>(node_name(pod), &[Verb::PatchStatus]))
    };
    let pod = cluster.all().find(|pod| !is_right(pod) && !is_refused(pod))?;
    Some(format!("pod {} is left as {}", pod.short_name(), json!(pod)))
}
