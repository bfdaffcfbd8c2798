//! A host is still claimed by a Machine that no longer exists.

use std::collections::HashSet;

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::api::{NAMESPACE, meta::ObjectKey};

pub fn judge(Evidence { history, present, .. }: &Evidence) -> Vec<Finding> {
    let existing: HashSet<_> = present.machines.iter().map(|life| &life.key).collect();
    let ever_seen: HashSet<_> = history.machines.iter().map(|life| &life.key).collect();
    // The emulator annotates a claimed host with the UID of its Machine as soon as that Machine exists. So in an
    // emulated cluster, a host that has a `consumerRef` but no such UID may be reserved for a Machine that has yet to
    // be created. Such a host counts as leaked only if the Machine that `consumerRef` names has existed earlier.
    let stamps_claims =
        history.since.is_some() || present.hosts.surviving().any(|(_, host)| host.consumer_uid.is_some());

    let leaks = present.hosts.surviving().filter(|(_, host)| !host.quarantined).filter_map(|(life, host)| {
        let machine = Some(ObjectKey::parse(host.consumer.as_ref()?)).filter(|key| key.namespace == NAMESPACE)?;
        let is_gone = match &host.consumer_uid {
            Some(uid) => present.machines.get(uid).is_none(),
            None => !existing.contains(&machine) && (!stamps_claims || ever_seen.contains(&machine)),
        };
        let message = format!("host {} is still claimed by Machine {}, which is gone", life.key.name, machine.name);
        is_gone.then(|| Finding::new(RuleName::LeakedHost, life.last().seen.at, [life.subject()], message))
    });
    leaks.map(Finding::transient).collect()
}
