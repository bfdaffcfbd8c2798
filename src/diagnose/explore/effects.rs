//! Counts the effects that a run of the test has had along the way, such as power-offs. The final objects do not show
//! them: a host that was fenced twice ends just like one that was fenced once.

use itertools::chain;
use jiff::Timestamp;

use crate::{
    api::{HostState, meta::ObjectKey},
    diagnose::journal::{
        digest::{Digest, Host},
        history::{History, Lives},
    },
    model::api_request::{ApiRequest, Change},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub enum Effect {
    /// A host was powered off or rebooted.
    #[strum(to_string = "power-offs")]
    PowerOff,
    #[strum(to_string = "wipes")]
    Wipe,
    /// A Machine, Node or pod has been removed, for example by an eviction.
    #[strum(to_string = "removals")]
    Removal,
    /// A pod that runs a real program, such as the operator, has created an object.
    #[strum(to_string = "creations")]
    Creation,
}

/// One thing that happened to an object during a run of the test, such as a power-off, with that object's kind and key.
type Occurrence<'a> = (&'a str, ObjectKey, Effect);

pub fn in_history(history: &History, since: Timestamp) -> Vec<Occurrence<'static>> {
    let of_hosts = history.hosts.iter().flat_map(|life| {
        let changes = life.changes().filter(|(_, after)| after.seen.at >= since);
        let effects = changes.flat_map(|(before, after)| of_host(before, &after.digest));
        effects.map(|effect| (Host::KIND, life.key.clone(), effect))
    });
    chain!(
        of_hosts,
        removals(&history.machines, since),
        removals(&history.nodes, since),
        removals(&history.pods, since)
    )
    .collect()
}

fn of_host(before: &Host, after: &Host) -> impl Iterator<Item = Effect> + use<> {
    let has_lost_power = before.powered && (!after.powered || after.boot != before.boot);
    let has_begun_wipe = before.state != after.state && after.state == HostState::Deprovisioning;
    chain(has_lost_power.then_some(Effect::PowerOff), has_begun_wipe.then_some(Effect::Wipe))
}

fn removals<D: Digest>(lives: &Lives<D>, since: Timestamp) -> impl Iterator<Item = Occurrence<'static>> {
    lives.iter().flat_map(move |life| {
        let ends = life.changes().filter(move |(_, after)| after.is_gone && after.seen.at >= since);
        ends.map(|_| (D::KIND, life.key.clone(), Effect::Removal))
    })
}

pub fn of_requests(requests: &[ApiRequest]) -> impl Iterator<Item = Occurrence<'_>> {
    let has_created = |request: &&ApiRequest| {
        let has_succeeded = request.status.is_none_or(|status| status < 400);
        request.verb.is_write() && request.change == Some(Change::Created) && has_succeeded
    };
    let targets = requests.iter().filter(has_created).map(|request| &request.target);
    targets.filter(|target| !target.resource.is_bookkeeping()).filter_map(|target| {
        Some((target.kind.as_deref()?, ObjectKey::parse(&target.role()?.to_string()), Effect::Creation))
    })
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::diagnose::{
        explore::fixtures::at,
        journal::{Entry, JournalRecord, Observation},
    };

    #[test]
    fn power_offs_reboots_and_wipes_are_counted_from_the_start_of_the_run() {
        use HostState::*;
        let states = [
            (Provisioned, Some("a")),
            (Provisioned, None),
            // Counting starts with the next state (`at(3)` below), so the power-off above is left out.
            (Provisioned, Some("b")),
            (Provisioned, Some("c")),
            (Deprovisioning, Some("c")),
            (Deprovisioning, None),
        ];
        let mut history = History::default();
        for (version, (state, boot)) in (1..).zip(states) {
            let state = Host { state, powered: boot.is_some(), boot: boot.map(String::from), ..Host::default() };
            let (namespace, name, uid) = (String::new(), "worker-0".to_owned(), "uid".to_owned());
            let record = JournalRecord { namespace, name, uid, resource_version: version, state };
            history.apply(at(version), Entry::BareMetalHost(Observation::Changed(record)));
        }
        let effects = in_history(&history, at(3)).into_iter().map(|(_, _, effect)| effect).collect_vec();
        assert_eq!(effects, [Effect::PowerOff, Effect::Wipe, Effect::PowerOff]);
    }
}
