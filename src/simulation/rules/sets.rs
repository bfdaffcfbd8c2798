//! Sets keep their size, scale-down takes the annotated Machine (G3), and a Machine goes through its phases in order.

use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use serde_json::json;

use super::health;
use crate::{
    api::{BareMetalHost, HostState, Machine, MachineSet, Phase, meta::Meta, node::NodeExt},
    simulation::{
        history::Verb,
        objects::{
            has_credentials, hosts_of, is_marked_for_deletion, is_member, is_valid, members_of, node_of, same_object,
        },
        rule::{EmulatorWrite, Present, RuleSet, rules},
    },
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: rules![scale_down_takes_the_annotated_machine, phases_come_in_order],
    every_second: &[],
    once_converged: rules![sets_are_at_size_and_say_so, machines_get_as_far_as_they_can],
};

/// An annotation counts if the emulator had seen it, or if it was there before the set was scaled.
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
        // A master's instance may be there first.
        (None, Some(Provisioned)) => hosts_of(write.cluster, after).any(|host| host.spec.externally_provisioned),
        // Only the loss of its host fails a Machine here.
        (None | Some(Provisioning | Provisioned | Running), Some(Failed)) => {
            hosts_of(write.cluster, after).all(Meta::is_deleting)
        }
        (_, Some(Deleting)) => after.is_deleting(),
        (from, to) => from == to,
    };
    (!is_next).then(|| format!("{} went from {:?} to {:?}", after.short_name(), before.phase(), after.phase()))
}

fn sets_are_at_size_and_say_so(present: &Present) -> Option<String> {
    let cluster = present.cluster;
    cluster.all::<MachineSet>().find_map(|set| {
        let members = members_of(cluster, set).collect_vec();
        let owned = members.iter().filter(|member| member.controller().is_some()).count();
        let ready = members.iter().filter_map(|member| node_of(cluster, member)).filter(|node| node.is_ready()).count();
        let status = set.status.clone().unwrap_or_default();
        let is_right = [members.len() as i32, owned as i32, status.replicas] == [set.spec.replicas; 3]
            && status.ready_replicas == ready as i32
            && Some(status.observed_generation) == set.metadata.generation;
        (!is_right).then(|| format!("{} members, {owned} owned and {ready} ready in {}", members.len(), json!(set)))
    })
}

/// A Machine's phase follows from its host and its Node. Other rules say how far those must have got.
fn machines_get_as_far_as_they_can(present: &Present) -> Option<String> {
    let cluster = present.cluster;
    let is_free = |host: &BareMetalHost| {
        // The Node of a deleted host stays with its Failed Machine, and keeps the name from a new host.
        let is_name_taken = cluster.named::<Node>(host.short_name()).is_some();
        host.state() == HostState::Available
            && host.spec.consumer_ref.is_none()
            && has_credentials(cluster, host)
            && !is_name_taken
    };
    cluster.all::<Machine>().filter(|machine| is_valid(machine)).find_map(|machine| {
        let has_had_node = machine.node_ref().is_some() || node_of(cluster, machine).is_some();
        let expected = match hosts_of(cluster, machine).next().map(BareMetalHost::state) {
            Some(HostState::Provisioned | HostState::ExternallyProvisioned) if has_had_node => Phase::Running,
            Some(HostState::Provisioned | HostState::ExternallyProvisioned) => Phase::Provisioned,
            Some(_) => Phase::Provisioning,
            None if machine.provider_id().is_some() || !machine.addresses().is_empty() => Phase::Failed,
            None if cluster.all().any(is_free) => Phase::Running,
            None => Phase::Provisioning,
        };
        (machine.phase() != Some(expected))
            .then(|| format!("{} should be {expected:?}, and is left as {}", machine.short_name(), json!(machine)))
    })
}
