//! A master leaves etcd before its drain, and a healthy one only once another has taken its place.

use k8s_openapi::api::core::v1::ConfigMap;

use super::faults::has_lost_power;
use crate::{
    api::{
        BareMetalHost, Fault, FaultType, Machine,
        etcd::{Member, Membership, hook},
        keys,
        meta::Meta,
        node::NodeExt,
        power::Chassis,
    },
    engine::Verb,
    simulation::{
        history::ClusterState,
        objects::{is_alive, node_of},
        rule::{EmulatorWrite, Present, RuleSet, rules},
    },
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: rules![a_healthy_voter_leaves_only_a_larger_cluster, the_hook_stays_on_a_voter],
    every_second: &[],
    once_converged: rules![every_master_of_a_healthy_cluster_votes],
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
