//! Two Machines had a claim on one host.

use itertools::Itertools;

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::{
    api::Phase,
    audit::{digest::Machine, history::History},
};

pub fn judge(evidence: &Evidence) -> Vec<Finding> {
    taken_over(evidence.history).into_iter().chain(shared_now(evidence.present)).collect()
}

/// A Machine names a host before it has claimed it, and still does when it is going or has failed.
fn claim(machine: &Machine) -> Option<&str> {
    let is_using = machine.deleted_at.is_none() && matches!(machine.phase, Some(Phase::Provisioned | Phase::Running));
    machine.host.as_deref().filter(|_| is_using)
}

/// A `consumerRef` went straight from a Machine that was using the host to another.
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
    let claims = claims.into_group_map();
    let shared = present.hosts.iter().filter_map(|host| {
        let machines = claims.get(host.key.to_string().as_str()).filter(|machines| machines.len() > 1)?;
        let names = machines.iter().map(|machine| &machine.key.name).join(" and ");
        let message = format!("host {} is claimed by Machines {names}", host.key.name);
        let objects = [host.subject()].into_iter().chain(machines.iter().map(|machine| machine.subject()));
        Some(Finding::new(RuleName::SharedHost, host.last().seen.at, objects, message).transient())
    });
    shared.collect()
}
