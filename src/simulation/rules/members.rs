//! Checks that a master leaves etcd before it is drained, that a healthy master leaves only once another has taken its
//! place, and that each master has a guard pod.

use itertools::Itertools;
use k8s_openapi::{
    api::{
        core::v1::{ConfigMap, Node, Pod},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::util::intstr::IntOrString,
};

use super::faults::has_lost_power;
use crate::{
    api::{
        BareMetalHost, ClusterOperator, Fault, FaultType, Machine, keys,
        meta::{Meta, ObjectKey},
    },
    engine::Verb,
    model::{
        etcd::{ETCD_NAMESPACE, ETCD_OPERATOR, GUARD, GUARD_BUDGET, Member, Membership, hook},
        node::NodeExt,
        pod::PodExt,
        power::Chassis,
    },
    simulation::{
        history::ClusterState,
        objects::{is_alive, is_guard, machine_of, node_name, node_of},
        rule::{EmulatorWrite, Present, RuleSet, rules},
    },
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: rules![
        a_healthy_voter_leaves_only_a_larger_cluster,
        the_hook_stays_on_a_voter,
        a_running_guard_is_deleted_only_with_its_master
    ],
    every_second: &[],
    once_converged: rules![
        every_master_of_a_healthy_cluster_votes,
        every_master_in_service_has_a_guard,
        the_budget_lets_one_guard_go,
        the_voters_are_reported
    ],
};

fn membership(cluster: ClusterState) -> Option<Membership> {
    Membership::read(cluster.get(&Membership::key())?)
}

fn is_healthy(cluster: ClusterState, member: &Member) -> bool {
    let powered = cluster.get::<BareMetalHost>(&member.host).filter(|host| !has_lost_power(cluster, host));
    let chassis = powered.map(Chassis::of).unwrap_or_default();
    chassis.is_on()
        && chassis.instance.is_some_and(|instance| instance.to_string() == member.instance)
        && cluster.all::<Fault>().all(|fault| fault.spec.type_ != FaultType::NetworkPartition)
}

fn votes(membership: &Membership, machine: &Machine) -> bool {
    membership.voters().any(|voter| machine.annotation(keys::INSTANCE) == Some(&voter.instance))
}

fn a_healthy_voter_leaves_only_a_larger_cluster(write: &EmulatorWrite) -> Option<String> {
    let (before, after) = write.update::<ConfigMap>()?;
    let (before, after) = (Membership::read(before)?, Membership::read(after)?);
    let left = before.voters().find(|voter| !after.members.contains(voter))?;
    let is_too_early =
        after.voters().count() < after.desired && write.is_true_and_seen(|cluster| is_healthy(cluster, left));
    is_too_early.then(|| format!("{} left {} voters", left.name, after.voters().count()))
}

fn the_hook_stays_on_a_voter(write: &EmulatorWrite) -> Option<String> {
    let has_hook = |machine: &Machine| machine.spec.lifecycle_hooks.pre_drain.contains(&hook());
    let (machine, _) = write.update::<Machine>().filter(|(before, after)| has_hook(before) && !has_hook(after))?;
    votes(&membership(write.cluster)?, machine)
        .then(|| format!("{} lost its hook, and is a voter", machine.short_name()))
}

fn every_master_of_a_healthy_cluster_votes(present: &Present) -> Option<String> {
    let (cluster, membership) = (present.cluster, membership(present.cluster)?);
    let is_refused = present.is_refused::<ConfigMap>(cluster.get(&Membership::key())?, &[Verb::Patch]);
    let is_left_out = |machine: &&Machine| {
        is_alive(*machine)
            && node_of(cluster, machine).is_some_and(|node| node.is_ready() && node.is_control_plane())
            && !votes(&membership, machine)
            && !present.is_refused(*machine, &[Verb::Patch])
    };
    let machine = cluster.all().find(is_left_out)?;
    (!is_refused && membership.members.iter().all(|member| is_healthy(cluster, member)))
        .then(|| format!("{} is no voter of {membership:?}", machine.short_name()))
}

/// Checks that a running etcd guard pod is deleted only after its master's Machine is being deleted and has lost etcd's
/// preDrain hook. Unlike an eviction, a deletion bypasses the guards' disruption budget.
fn a_running_guard_is_deleted_only_with_its_master(write: &EmulatorWrite) -> Option<String> {
    let is_running_guard = |pod: &&Pod| is_guard(pod) && is_alive(*pod) && !pod.is_finished();
    let guard = write.before().filter(is_running_guard).filter(|_| write.verb == Verb::Delete)?;
    // A guard that is older than its Node is left over from an earlier Node, and is exempt. Simulated UIDs sort by age.
    let node = write.cluster.named::<Node>(node_name(guard)).filter(|node| node.id() < guard.id())?;
    let is_held = |machine: &Machine| is_alive(machine) || machine.spec.lifecycle_hooks.pre_drain.contains(&hook());
    write
        .is_true_and_seen(|cluster| machine_of(cluster, node).is_some_and(is_held))
        .then(|| format!("{} was deleted, though its master stays", guard.short_name()))
}

fn masters(cluster: ClusterState<'_>) -> impl Iterator<Item = &Node> {
    cluster.all::<Node>().filter(|node| node.label(keys::ROLE_MASTER).is_some())
}

fn every_master_in_service_has_a_guard(present: &Present) -> Option<String> {
    let cluster = present.cluster;
    let is_unguarded = |node: &&Node| {
        let name = format!("{GUARD}-{}", node.short_name());
        !node.is_cordoned()
            && is_alive(*node)
            && machine_of(cluster, node).is_some_and(is_alive)
            && cluster.get::<Pod>(&ObjectKey::new(ETCD_NAMESPACE, &name)).is_none_or(Pod::is_finished)
            && !present.still_holds(present.last_refusal_by_name::<Pod>(&name, &[Verb::Create, Verb::Delete]))
    };
    membership(cluster)?;
    Some(format!("Node {} has no guard", masters(cluster).find(is_unguarded)?.short_name()))
}

fn the_budget_lets_one_guard_go(present: &Present) -> Option<String> {
    let budget = present.cluster.get::<PodDisruptionBudget>(&ObjectKey::new(ETCD_NAMESPACE, GUARD_BUDGET))?;
    let due = IntOrString::Int(masters(present.cluster).count().checked_sub(1)? as i32);
    let asked = budget.spec.as_ref()?.min_available.as_ref();
    (asked != Some(&due) && !present.is_refused(budget, &[Verb::Patch]))
        .then(|| format!("the guards' budget asks for {asked:?}, not {due:?}"))
}

fn the_voters_are_reported(present: &Present) -> Option<String> {
    const ENDPOINTS: &str = "etcd-endpoints";
    let (cluster, membership) = (present.cluster, membership(present.cluster)?);
    let endpoints = cluster.get::<ConfigMap>(&ObjectKey::new(ETCD_NAMESPACE, ENDPOINTS));
    let listed = endpoints.into_iter().flat_map(|map| map.data.iter().flatten()).map(|(id, _)| id).collect_vec();
    let refusal = present.last_refusal_by_name::<ConfigMap>(ENDPOINTS, &[Verb::Create, Verb::Patch]);
    if listed != membership.voters().map(|voter| &voter.instance).sorted().collect_vec()
        && !present.still_holds(refusal)
    {
        return Some(format!("the endpoints are {listed:?}, of {membership:?}"));
    }
    let operator = cluster.named::<ClusterOperator>(ETCD_OPERATOR)?;
    let is_degraded = operator.status.as_ref()?.conditions.is_true("Degraded");
    let are_healthy = membership.voters().all(|voter| is_healthy(cluster, voter));
    (is_degraded && are_healthy && !present.is_refused(operator, &[Verb::PatchStatus]))
        .then(|| "etcd is Degraded, though every voter is healthy".to_owned())
}
