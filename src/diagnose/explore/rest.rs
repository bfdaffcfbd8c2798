//! Tells when an operator has come to rest, which means that it has finished its work. This is only an estimate, since
//! a silent operator may be waiting for one of its own timers.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;

use crate::{
    api::duration,
    model::{
        api_request::{ApiRequest, Change, Role, Verb},
        disturbance::{Action, Trace, Trigger},
    },
};

/// An operator that predates the Lease API does its leader election through this annotation on a ConfigMap.
const LEADER_ANNOTATION: &str = "control-plane.alpha.kubernetes.io/leader";

/// Whether a request is a write that did real work. Writes that changed only timestamps do not count, and neither do
/// writes of Events or the renewals of leader election.
pub fn is_work(request: &ApiRequest) -> bool {
    let has_effect = match &request.change {
        Some(Change::Updated(fields)) => fields.iter().any(|field| !field.contains(LEADER_ANNOTATION)),
        Some(Change::Created | Change::Deleted) => true,
        None => false,
    };
    has_effect && request.verb.is_write() && !request.target.resource.is_bookkeeping()
}

/// Returns the last request at or after `since` which shows that a pod is still busy. Two sorts of request show that: a
/// write that [changes something](is_work) and is not one of the `habits` (the writes that the pod repeats for ever),
/// and a pod's first read of a resource with a given verb, as while the pod starts. A repeated read is only polling,
/// and does not count.
pub fn last_activity<'a>(requests: &'a [ApiRequest], since: Timestamp, habits: &[Trigger]) -> Option<&'a ApiRequest> {
    let requests = requests.iter().filter(|request| request.at >= since && request.verb != Verb::Event);
    let reads =
        requests.clone().filter(|request| !request.verb.is_write() && !request.target.resource.is_bookkeeping());
    let firsts = reads.unique_by(|request| (&request.pod, request.verb, &request.target.resource));
    let work = requests.filter(|request| is_work(request) && !habits.iter().any(|habit| habit.matches(request)));
    firsts.chain(work).max_by_key(|request| request.at)
}

/// Returns a `Trigger`, a pattern that matches requests, for each distinct write that has changed something at or after
/// `since`. For an operator that never goes idle, these are its *habits*: the writes that it repeats for ever.
pub fn habits(requests: &[ApiRequest], since: Timestamp) -> Vec<Trigger> {
    requests.iter().filter(|request| request.at >= since && is_work(request)).filter_map(Trigger::of).unique().collect()
}

/// A failure that has been injected into the operator, such as killing it or failing one of its writes.
pub struct Strike {
    pub action: Action,
    pub at: Timestamp,
    /// Whether the pod that was killed held a Lease.
    pub was_leader: bool,
}

impl Strike {
    /// How long the injected failure holds back a watch's events. It is zero for a failure that affects no watch.
    pub fn hold(&self) -> Duration {
        match self.action {
            Action::HoldWatch { duration, .. } | Action::MissEvents { duration, .. } => duration,
            Action::Kill | Action::Fail { .. } | Action::LoseAnswer => Duration::ZERO,
        }
    }

    /// Whether the recorded requests show that the operator has recovered from the injected failure, for example by
    /// listing objects again after a restart. Until then, its silence does not mean that it has finished its work.
    pub fn is_overcome_in(&self, trace: &Trace) -> bool {
        let role = trace.fired.as_ref().map(|fired| Role::of(&fired.pod));
        let mut later = trace.requests.iter().filter(|it| it.at >= self.at && Some(Role::of(&it.pod)) == role);
        let mut reads = later.clone().filter(|request| matches!(request.verb, Verb::List | Verb::Watch));
        let takes_lead =
            |it: &ApiRequest| it.verb.is_write() && it.target.resource.plural == "leases" && it.change.is_some();
        match &self.action {
            Action::Kill => {
                reads.any(|read| !read.target.resource.is_bookkeeping()) && (!self.was_leader || later.any(takes_lead))
            }
            Action::MissEvents { resource, .. } => reads.any(|read| read.target.resource == *resource),
            Action::Fail { .. } | Action::LoseAnswer | Action::HoldWatch { .. } => true,
        }
    }
}

/// Returns the longest pause after which a pod made a request without being prompted by a watch event, for example when
/// its timer fired or its fence agent returned.
pub fn longest_pause(requests: &[ApiRequest]) -> Duration {
    let signs = requests.iter().filter(|it| it.verb != Verb::Watch && !it.target.resource.is_bookkeeping());
    let pauses = signs.tuple_windows().filter(|(_, next)| next.verb != Verb::Event);
    pauses.map(|(before, next)| duration::between(before.at, next.at)).max().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::explore::fixtures::{at, create, list, patch, request};

    #[test]
    fn polls_renewals_events_times_and_habits_leave_an_operator_at_rest() {
        let counter = patch(8, "widgets", "a", &["status.polls"]);
        let requests = [
            list(1, "nodes"),
            patch(2, "nodes", "a", &["spec.unschedulable"]),
            list(3, "nodes"),
            patch(4, "leases", "leader", &["spec.holderIdentity"]),
            patch(5, "configmaps", "leader", &[&format!("metadata.annotations.{LEADER_ANNOTATION}")]),
            create(6, "events", "a"),
            patch(7, "widgets", "a", &[]),
            counter.clone(),
        ];
        let last = |since, habits| last_activity(&requests, at(since), habits).map(|request| request.at);
        let habits = [Trigger::of(&counter).unwrap()];
        assert_eq!(last(0, &[]), Some(at(8)));
        assert_eq!(last(0, &habits), Some(at(2)));
        assert_eq!(last(3, &habits), Some(at(3)), "after a restart, a list is a first one again");
    }

    #[test]
    fn a_killed_leader_has_caught_up_once_it_leads_and_has_read() {
        let requests = [list(1, "nodes"), list(3, "leases"), list(4, "nodes"), create(5, "leases", "leader")];
        let has_caught_up_after = |count: usize, was_leader| {
            let trace =
                Trace { requests: requests[..count].to_vec(), fired: Some(list(1, "nodes")), ..Trace::default() };
            Strike { action: Action::Kill, at: at(2), was_leader }.is_overcome_in(&trace)
        };
        assert_eq!([2, 3, 4].map(|count| has_caught_up_after(count, false)), [false, true, true]);
        assert_eq!([2, 3, 4].map(|count| has_caught_up_after(count, true)), [false, false, true]);
    }

    #[test]
    fn a_pause_counts_only_if_the_operator_ends_it() {
        let event = request(9000, Verb::Event, "nodes", "a", Some(Change::Deleted));
        let requests = [list(0, "nodes"), event, patch(10_000, "leases", "a", &[]), list(12_000, "nodes")];
        assert_eq!(longest_pause(&requests), Duration::from_secs(3));
    }
}
