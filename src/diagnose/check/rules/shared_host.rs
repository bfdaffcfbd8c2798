//! Reports each host that two Machines have claimed at the same time.

use std::collections::HashMap;

use itertools::Itertools;

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::{
    api::{Phase, meta::ObjectKey},
    diagnose::journal::{digest::Machine, history::History},
};

pub fn judge(evidence: &Evidence) -> Vec<Finding> {
    taken_over(evidence.history).into_iter().chain(shared_now(evidence.present)).collect()
}

/// The host that a Machine is using. The Machine's host annotation alone does not prove that, since it is written
/// before the host is claimed, and stays while the Machine is being deleted or has failed.
fn claim(machine: &Machine) -> Option<&str> {
    let is_using = machine.deleted_at.is_none() && matches!(machine.phase, Some(Phase::Provisioned | Phase::Running));
    machine.host.as_deref().filter(|_| is_using)
}

/// Finds each host whose `consumerRef` was changed to another Machine while the first Machine was still using the host.
fn taken_over(history: &History) -> Vec<Finding> {
    let changes = history.hosts.iter().flat_map(|host| host.changes().map(move |change| (host, change)));
    let takeovers = changes.filter_map(|(host, (before, after))| {
        let taker = after.digest.consumer.as_ref().filter(|&taker| Some(taker) != before.consumer.as_ref())?;
        let holder = history.machines.get(before.consumer_uid.as_ref()?)?;
        claim(holder.at(after.from)?).filter(|claimed| *claimed == host.key.to_string())?;
        let taker = history.machines.iter().find(|it| it.key.to_string() == *taker && it.at(after.from).is_some())?;
        let message = format!(
            "host {} was given to Machine {} while Machine {} held it",
            host.key.name, taker.key.name, holder.key.name
        );
        let objects = [host.subject(), holder.subject(), taker.subject()];
        Some(Finding::new(RuleName::SharedHost, after.seen.at, objects, message))
    });
    takeovers.collect()
}

fn shared_now(present: &History) -> Vec<Finding> {
    let claims = present.machines.surviving().filter_map(|(life, machine)| Some((claim(machine)?, life)));
    let hosts: HashMap<_, _> = present.hosts.iter().map(|host| (&host.key, host)).collect();
    let shared = claims.into_group_map().into_iter().filter(|(_, machines)| machines.len() > 1);
    // A finding is made even if the BareMetalHost object was not read, since two Machines that use the same host are
    // proof enough.
    let findings = shared.sorted_by_key(|(host, _)| *host).map(|(host, machines)| {
        let (key, names) = (ObjectKey::parse(host), machines.iter().map(|machine| &machine.key.name).join(" and "));
        let message = format!("host {} is claimed by Machines {names}", key.name);
        let objects =
            hosts.get(&key).map(|host| host.subject()).into_iter().chain(machines.iter().map(|it| it.subject()));
        Finding::new(RuleName::SharedHost, machines[0].last().seen.at, objects, message).transient()
    });
    findings.collect()
}
