//! Checks that only unhealthy Machines are remediated, that a power cycle turns the host off before its Node is
//! deleted, and that no remediation is left half done.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    api::{BareMetalHost, Machine, MachineHealthCheck, Metal3Remediation, Phase, meta::Meta},
    engine::Verb,
    model::{node::NodeExt, stored::NodeLink},
    simulation::{
        objects::{
            asks_for_power_cycle, consumer_of, has_credentials, hosts_of, is_alive, is_being_remediated, is_fenced,
            is_held_off, machine_of, node_of, runs_node, same_object,
        },
        refused,
        rule::{EmulatorWrite, Present, RuleSet, rules},
    },
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: rules![only_the_unhealthy_are_remediated, the_host_is_fenced_before_its_node_is_deleted],
    every_second: &[],
    once_converged: rules![no_remediation_is_left_half_done],
};

/// This is the default `nodeStartupTimeout`, which every health check in the simulation has.
const STARTUP_TIMEOUT: Duration = Duration::from_mins(10);

/// Returns the health check that this Machine fails, judging only by what the emulator had seen.
fn failed_check<'a>(write: &EmulatorWrite<'a>, machine: &Machine) -> Option<&'a MachineHealthCheck> {
    let machine = same_object(write.seen, machine)?;
    let is_unhealthy = match NodeLink::of(machine).map(|copy| copy.name).or(machine.node_ref().map(|link| &*link.name))
    {
        _ if machine.phase() == Some(Phase::Failed) => true,
        Some(name) => !write.seen.named::<Node>(name).is_some_and(Node::is_ready),
        None => write.at >= machine.created_at() + STARTUP_TIMEOUT,
    };
    write.seen.all().next().filter(|_| is_unhealthy)
}

/// Whether a health check or a remediation had a reason to delete this Machine.
pub fn may_be_deleted_as_unhealthy(write: &EmulatorWrite, machine: &Machine) -> bool {
    failed_check(write, machine).is_some_and(|check| check.spec.remediation_template.is_none())
        || is_being_remediated(write.seen, machine)
}

/// Checks that a power cycle is requested only for a Machine that fails a health check. A remediation that deletes the
/// Machine is judged by the scale-down rule in `sets.rs`, which covers all deletions.
fn only_the_unhealthy_are_remediated(write: &EmulatorWrite) -> Option<String> {
    let machine = match write.after::<Metal3Remediation>() {
        Some(request) if write.verb == Verb::Create => write.cluster.get(&request.key())?,
        _ => write.update().filter(|(before, after)| !asks_for_power_cycle(before) && asks_for_power_cycle(after))?.0,
    };
    failed_check(write, machine).is_none().then(|| format!("{} was healthy", machine.short_name()))
}

/// Checks that a remediation deletes a Node only while its host is off. The host may be on only if a user withdrew the
/// power-off request after the emulator saw the host off.
fn the_host_is_fenced_before_its_node_is_deleted(write: &EmulatorWrite) -> Option<String> {
    let node = write.before::<Node>().filter(|_| write.verb == Verb::Delete)?;
    let machine = machine_of(write.cluster, node).filter(|machine| is_alive(*machine))?;
    let host = hosts_of(write.cluster, machine).next().filter(|host| runs_node(host, node))?;
    (is_held_off(host) || !is_fenced(write.seen, node)).then(|| format!("the host of Node {} is on", node.short_name()))
}

fn no_remediation_is_left_half_done(present: &Present) -> Option<String> {
    let cluster = present.cluster;
    let can_finish = |machine: &Machine| hosts_of(cluster, machine).any(|host| has_credentials(cluster, host));
    let is_refused = |machine: &Machine| present.still_holds(refused::drain_and_teardown(present, machine));
    let is_marked = |machine: &Machine| machine.annotations().keys().any(|key| key.contains("remediation"));
    // A remediation counts as unfinished only if the Machine's Node exists again. If the Node is missing, the rules in
    // `nodes.rs` judge whether that is allowed.
    let is_unfinished = |machine: &&Machine| {
        is_marked(machine) && can_finish(machine) && !is_refused(machine) && node_of(cluster, machine).is_some()
    };
    let is_abandoned = |host: &&BareMetalHost| {
        is_held_off(host)
            && !present.is_refused(*host, &[Verb::Patch])
            && !consumer_of(cluster, host).is_some_and(asks_for_power_cycle)
    };
    let is_going = |remediation: &&Metal3Remediation| {
        remediation.is_deleting()
            && !present.is_refused(*remediation, &[Verb::Patch])
            && !cluster.get(&remediation.key()).is_some_and(is_refused)
    };
    let machine = cluster.all().find(is_unfinished).map(|machine| json!(machine));
    let host = || cluster.all().find(is_abandoned).map(|host| json!(host));
    let remediation = || cluster.all().find(is_going).map(|remediation| json!(remediation));
    Some(format!("this is left: {}", machine.or_else(host).or_else(remediation)?))
}
