//! Checks that sets keep their size, that a scale-down takes the annotated Machine (guarantee G3), and that a Machine
//! goes through its phases in order.

use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use serde_json::json;

use super::health;
use crate::{
    api::{BareMetalHost, HostState, Machine, MachineSet, Phase, error_reason, meta::Meta},
    engine::Verb,
    model::node::NodeExt,
    simulation::{
        objects::{
            has_credentials, hosts_of, is_alive, is_marked_for_deletion, is_member, is_valid, members_of, node_of,
            same_object,
        },
        refused,
        rule::{EmulatorWrite, Present, RuleSet, rules},
    },
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: rules![scale_down_takes_the_annotated_machine, phases_come_in_order],
    every_second: &[],
    once_converged: rules![
        sets_are_at_size,
        sets_count_their_machines,
        machines_get_as_far_as_they_can,
        a_machine_without_a_host_says_so
    ],
};

/// Checks that a scale-down prefers Machines with a delete annotation. An annotation counts if the emulator had seen
/// it, or if it was there before the set was scaled.
fn scale_down_takes_the_annotated_machine(write: &EmulatorWrite) -> Option<String> {
    let victim = write.before::<Machine>().filter(|_| write.verb == Verb::Delete)?;
    if health::may_be_deleted_as_unhealthy(write, victim) {
        return None;
    }
    let Some(set) = write.seen.all().find(|set| is_member(victim, set)) else {
        return Some(format!("{} was deleted, and is in no set", victim.short_name()));
    };
    let surplus = members_of(write.seen, set).count().saturating_sub(set.spec.replicas as usize);
    if surplus == 0 {
        return Some(format!("{} was taken from no surplus", victim.short_name()));
    }
    let is_as_seen = |it: &MachineSet| it.id() == set.id() && it.metadata.generation == set.metadata.generation;
    let scaling = write.cluster.writes_to(set).find(|write| write.after().is_some_and(is_as_seen))?;
    let was_annotated = |member: &&Machine| {
        is_marked_for_deletion(member)
            || same_object(write.cluster.at(scaling.version), *member).is_some_and(is_marked_for_deletion)
    };
    let annotated = members_of(write.seen, set).filter(was_annotated).map(Meta::short_name).collect_vec();
    (!is_marked_for_deletion(victim) && annotated.len() >= surplus)
        .then(|| format!("{} was taken, and not the annotated {annotated:?}", victim.short_name()))
}

fn phases_come_in_order(write: &EmulatorWrite) -> Option<String> {
    use Phase::*;
    let before = write.before::<Machine>()?;
    let Some(after) = write.after::<Machine>() else {
        let is_unannounced = write.verb == Verb::Patch && before.phase() != Some(Deleting);
        return is_unannounced.then(|| format!("{} went without being Deleting", before.short_name()));
    };
    let is_next = match (before.phase(), after.phase()) {
        (None, Some(Provisioning)) | (Some(Provisioning), Some(Provisioned)) | (Some(Provisioned), Some(Running)) => {
            true
        }
        // A master's host may be externally provisioned, and so run before its Machine exists. That Machine skips
        // `Provisioning`.
        (None, Some(Provisioned)) => hosts_of(write.cluster, after).any(|host| host.spec.externally_provisioned),
        // In the simulation, a Machine may become `Failed` only by losing its host.
        (None | Some(Provisioning | Provisioned | Running), Some(Failed)) => {
            hosts_of(write.cluster, after).all(Meta::is_deleting)
        }
        (_, Some(Deleting)) => after.is_deleting(),
        (from, to) => from == to,
    };
    (!is_next).then(|| format!("{} went from {:?} to {:?}", after.short_name(), before.phase(), after.phase()))
}

/// Checks that each set has as many Machines as its replicas. A Machine whose deletion is refused may stay as an extra,
/// since the set deletes no other Machine in its place.
fn sets_are_at_size(present: &Present) -> Option<String> {
    present.cluster.all::<MachineSet>().find_map(|set| {
        let (name, wanted) = (set.short_name(), set.spec.replicas as usize);
        let members = members_of(present.cluster, set).collect_vec();
        let undeletable = members.iter().filter(|member| present.is_refused(**member, &[Verb::Delete])).count();
        let is_unadopted =
            |member: &Machine| member.controller().is_none() && !present.is_refused(member, &[Verb::Patch]);
        if members.len() > wanted + undeletable
            || (members.len() < wanted && !present.is_creation_refused::<Machine>(name))
        {
            return Some(format!(
                "set {name} has {} of {wanted} Machines, and {undeletable} cannot be deleted",
                members.len()
            ));
        }
        Some(format!("set {name} has not adopted {}", members.iter().find(|member| is_unadopted(member))?.short_name()))
    })
}

fn sets_count_their_machines(present: &Present) -> Option<String> {
    let cluster = present.cluster;
    cluster.all::<MachineSet>().filter(|set| !present.is_refused(*set, &[Verb::PatchStatus])).find_map(|set| {
        let members = members_of(cluster, set).count();
        let linked = members_of(cluster, set).filter(|member| member.node_ref().is_some());
        let ready = linked.filter_map(|member| node_of(cluster, member)).filter(|node| node.is_ready()).count();
        let status = set.status.clone().unwrap_or_default();
        let is_right = [status.replicas, status.ready_replicas] == [members as i32, ready as i32]
            && Some(status.observed_generation) == set.metadata.generation;
        (!is_right).then(|| format!("{members} members and {ready} ready in {}", json!(set)))
    })
}

/// The Machines that are valid and not being deleted, and whose writes are not being refused.
fn unhindered_machines<'a>(present: &Present<'a>) -> impl Iterator<Item = &'a Machine> {
    present.cluster.all::<Machine>().filter(|machine| {
        is_alive(*machine) && is_valid(machine) && !present.is_refused(*machine, &[Verb::Patch, Verb::PatchStatus])
    })
}

fn has_had_instance(machine: &Machine) -> bool {
    machine.provider_id().is_some() || !machine.addresses().is_empty()
}

/// Returns the free hosts that this Machine could claim. If there are any, the Machine must get a host, unless the API
/// server refuses the claim.
fn free_hosts_for<'a>(present: &Present<'a>, machine: &Machine) -> impl Iterator<Item = &'a BareMetalHost> {
    let cluster = present.cluster;
    let selector =
        machine.spec.provider_spec.value.as_ref().and_then(|spec| spec["hostSelector"]["matchLabels"].as_object());
    cluster.all::<BareMetalHost>().filter(move |host| {
        let name = host.short_name();
        // A new host cannot be used while the Node of a deleted host with the same name still exists. That Node remains
        // until its `Failed` Machine is deleted.
        let is_name_taken = cluster.named::<Node>(name).is_some()
            || present.still_holds(refused::pods_on(present, name, &[Verb::Delete]));
        host.state() == HostState::Available
            && host.spec.consumer_ref.is_none()
            && has_credentials(cluster, host)
            && !is_name_taken
            && selector.into_iter().flatten().all(|(key, value)| host.label(key) == value.as_str())
    })
}

/// Checks that each Machine has reached the phase that its host and Node allow. Other rules check the host and Node.
fn machines_get_as_far_as_they_can(present: &Present) -> Option<String> {
    let cluster = present.cluster;
    let can_be_claimed = |host: &BareMetalHost| !present.is_refused(host, &[Verb::Patch, Verb::PatchStatus]);
    unhindered_machines(present).find_map(|machine| {
        let has_had_node = machine.node_ref().is_some() || node_of(cluster, machine).is_some();
        let expected = match hosts_of(cluster, machine).next().map(BareMetalHost::state) {
            Some(HostState::Provisioned | HostState::ExternallyProvisioned) if has_had_node => Phase::Running,
            Some(HostState::Provisioned | HostState::ExternallyProvisioned) => Phase::Provisioned,
            _ if has_had_instance(machine) => Phase::Failed,
            None if free_hosts_for(present, machine).any(can_be_claimed) => Phase::Running,
            _ => Phase::Provisioning,
        };
        (machine.phase() != Some(expected))
            .then(|| format!("{} should be {expected:?}, and is left as {}", machine.short_name(), json!(machine)))
    })
}

fn a_machine_without_a_host_says_so(present: &Present) -> Option<String> {
    let is_silent = |machine: &&Machine| {
        let reason = machine.status.as_ref().and_then(|status| status.error_reason.as_deref());
        reason != Some(error_reason::INSUFFICIENT_RESOURCES)
            && !has_had_instance(machine)
            && hosts_of(present.cluster, machine).next().is_none()
            && free_hosts_for(present, machine).next().is_none()
    };
    Some(format!("{} has no host, and does not say so", unhindered_machines(present).find(is_silent)?.short_name()))
}
