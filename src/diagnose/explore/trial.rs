//! Derives trials, each of which runs the test and injects one failure at one of the operator's requests. The requests
//! are known from the undisturbed runs, in which nothing was injected. The trials that come first are those that are
//! likeliest to find a bug.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    str::FromStr,
    time::Duration,
};

use itertools::{Itertools, chain};

use super::{rest::is_work, roles::Roles};
use crate::{
    api::{duration, identity::Digest, meta::ObjectKey},
    model::{
        api_request::{ApiRequest, Change, Role, Verb, mask_generated},
        disturbance::{Action, Disturbance, Trace, Trigger},
    },
};

/// Of requests that are alike, such as one for each of a hundred Machines, only this many get an injected failure.
const MOST_REPEATS: usize = 4;
/// If a pod makes a write within this time after one of its own requests or watch events, the write is assumed to be
/// the pod's reaction to that request or event.
const SOON: Duration = Duration::from_secs(2);
/// The shortest and the longest time for which an injected failure holds back a watch's events, starting at a chosen
/// request. Within these bounds, the delay is the time from that request to the operator's last write, as measured in a
/// run without a failure. The lower bound lets an operator that requeues after one second reconcile again while its
/// cache is stale.
const HOLDS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(5));
/// A request's description names no more fields than this.
const MOST_FIELDS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum TrialKind {
    Kill,
    Stale,
    Fail,
    Conflict,
    Lose,
    Miss,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    /// The trial's kind, and a hash of the pattern that selects the request at which the failure is injected. The ID is
    /// the same on every cluster.
    pub id: String,
    pub kind: TrialKind,
    pub disturbance: Disturbance,
    /// An example of the request at which the failure is injected, recorded in a run that had no injected failure.
    pub example: ApiRequest,
}

impl Trial {
    fn new(kind: TrialKind, trigger: Trigger, example: &ApiRequest, hold: Duration) -> Self {
        let resource = trigger.resource.clone();
        let action = match kind {
            TrialKind::Kill => Action::Kill,
            TrialKind::Fail => Action::Fail { status: 500 },
            TrialKind::Conflict => Action::Fail { status: 409 },
            TrialKind::Lose => Action::LoseAnswer,
            TrialKind::Stale => Action::HoldWatch { resource, duration: hold },
            TrialKind::Miss => Action::MissEvents { resource, duration: hold },
        };
        let Trigger { pod, verb, resource, subresource, object, change, occurrence } = &trigger;
        let (subresource, object) = (subresource.iter().join(""), object.iter().join(""));
        let change = match change {
            Change::Created => "created".to_owned(),
            Change::Updated(fields) => fields.iter().join(" "),
            Change::Deleted => "deleted".to_owned(),
        };
        let hash = Digest::of(&[pod, verb, resource, &subresource, &object, &change, occurrence]);
        let id = format!("{kind}-{:06x}", hash.0 & 0xff_ffff);
        Self { id, kind, disturbance: Disturbance { trigger, action }, example: example.clone() }
    }

    /// Says, for the report, which failure was injected into `pod`. The text does not say at which request:
    /// [`describe`] does that.
    pub fn deed(&self, pod: &ObjectKey) -> String {
        let resource = &self.disturbance.trigger.resource.plural;
        match self.kind {
            TrialKind::Kill => format!("killed pod {pod} after its write"),
            TrialKind::Fail => format!("failed a write of pod {pod} with 500"),
            TrialKind::Conflict => format!("made a write of pod {pod} conflict with another"),
            TrialKind::Lose => format!("carried out a write of pod {pod}, and lost the answer"),
            TrialKind::Stale => format!("held back the watch of {resource}, so that pod {pod} saw its own write late"),
            TrialKind::Miss => format!("let the watch of {resource} expire, so that pod {pod} missed an event"),
        }
    }
}

/// Describes a write or an event by its verb, its object and what it changed.
pub fn describe(request: &ApiRequest) -> String {
    let change = match &request.change {
        Some(Change::Updated(fields)) if !fields.is_empty() => {
            let others = if fields.len() > MOST_FIELDS { ", …" } else { "" };
            format!(": {}{others}", fields.iter().take(MOST_FIELDS).join(", "))
        }
        Some(Change::Created) if request.verb != Verb::Create => ": created".to_owned(),
        Some(Change::Deleted) if request.verb != Verb::Delete => ": deleted".to_owned(),
        _ => String::new(),
    };
    format!("{} {}{change}", request.verb, request.target)
}

/// A selection of pods: those whose names begin with a given prefix, in one namespace or in any.
#[derive(Clone, Debug)]
pub struct PodChoice(ObjectKey);

impl FromStr for PodChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().trim_end_matches(['*', '-']) {
            "" => Err("give the start of the pods' names, such as shop/db or db"),
            text => Ok(Self(ObjectKey::parse(&mask_generated(&text.to_lowercase())))),
        }
    }
}

impl PodChoice {
    fn includes(&self, pod: &ObjectKey) -> bool {
        let pod = ObjectKey::parse(&Role::of(pod).to_string());
        (self.0.namespace.is_empty() || self.0.namespace == pod.namespace) && pod.name.starts_with(&self.0.name)
    }
}

/// A possible trial (the test with one injected failure), with the facts that decide whether it is run, and how early.
struct Candidate {
    trial: Trial,
    /// Whether the trial interrupts the operator in the middle of a task, which is where most bugs are.
    is_promising: bool,
    /// Each recorded request at which the trial would have injected its failure, as the index of a run and an index
    /// into that run's requests.
    firings: Vec<(usize, usize)>,
}

/// Chooses from the recorded requests (`traces`) which failures to inject, one for each trial, and puts first those
/// that are likeliest to find a bug. An empty `pods` chooses every pod.
pub fn derive(traces: &[&Trace], pods: &[PodChoice]) -> Vec<Trial> {
    let mut candidates = candidates(traces, pods);
    candidates.sort_by_key(|candidate| Reverse(candidate.firings.len()));

    // A candidate selects its write by the fields that the write changes, and the same write may change more fields in
    // one run than in another. That gives two candidates for the same failure at the same write. Only the candidate
    // that matches a request in more runs is kept.
    let mut covered = HashSet::new();
    candidates.retain(|it| it.firings.iter().filter(|place| covered.insert((it.trial.kind, **place))).count() > 0);

    let mut repeats = Counter::default();
    let ranked = candidates.into_iter().filter_map(|Candidate { trial, is_promising, firings }| {
        let repeat = repeats.next((trial.kind, Trigger { occurrence: 1, ..trial.disturbance.trigger.clone() }));
        let may_not_fire = firings.len() < traces.len();
        (repeat < MOST_REPEATS).then_some(((may_not_fire, repeat, !is_promising), trial))
    });

    // The kinds of injected failure take turns, so that even a short `--budget` tries each kind.
    let mut turns = Counter::default();
    let ranked = ranked.sorted_by_key(|(rank, _)| *rank);
    let taking_turns = ranked.map(|((may_not_fire, ..), trial)| ((may_not_fire, turns.next(trial.kind)), trial));
    taking_turns.sorted_by_key(|(turn, trial)| (*turn, trial.kind)).map(|(_, trial)| trial).collect()
}

/// Returns every trial (the test with one injected failure) that the recorded requests suggest, including those that
/// [`derive`] drops.
pub fn all(traces: &[&Trace], pods: &[PodChoice]) -> impl Iterator<Item = Trial> + use<> {
    candidates(traces, pods).into_iter().map(|candidate| candidate.trial)
}

fn candidates(traces: &[&Trace], pods: &[PodChoice]) -> Vec<Candidate> {
    let roles = &Roles::learn(traces.iter().map(|trace| trace.requests.iter().flat_map(names_in).unique()));
    let mut matches: HashMap<Trigger, Vec<Vec<usize>>> = HashMap::new();
    let mut found = Vec::new();
    for (run, trace) in traces.iter().enumerate() {
        let last_work = trace.requests.iter().rfind(|request| is_work(request));
        for (place, request) in trace.requests.iter().enumerate() {
            let kinds = kinds_at(trace, place);
            let is_chosen = pods.is_empty() || pods.iter().any(|choice| choice.includes(&request.pod));
            let Some(first) = general_trigger(request, roles).filter(|_| is_chosen && !kinds.is_empty()) else {
                continue;
            };
            let places = matches.entry(first.clone()).or_insert_with(|| {
                traces.iter().map(|it| it.requests.iter().positions(|it| first.matches(it)).collect()).collect()
            });
            let earlier = places[run].partition_point(|other| *other < place);
            let firings = places.iter().enumerate().filter_map(|(run, places)| Some((run, *places.get(earlier)?)));
            let (trigger, firings) = (Trigger { occurrence: earlier + 1, ..first }, firings.collect_vec());
            let rest_of_run = last_work.map(|last| duration::between(request.at, last.at)).unwrap_or_default();
            let hold = rest_of_run.clamp(HOLDS.0, HOLDS.1);
            found.extend(kinds.into_iter().map(|(kind, is_promising)| Candidate {
                trial: Trial::new(kind, trigger.clone(), request, hold),
                is_promising,
                firings: firings.clone(),
            }));
        }
    }
    found.into_iter().unique_by(|candidate| candidate.trial.id.clone()).collect()
}

/// Returns the kinds of failure that are worth injecting at the request with the index `place`, each with whether it is
/// [likely to find a bug](Candidate::is_promising) there.
fn kinds_at(trace: &Trace, place: usize) -> Vec<(TrialKind, bool)> {
    let request = &trace.requests[place];
    let later = trace.requests[place + 1..].iter().filter(|it| it.pod == request.pod);
    let later = later.take_while(|it| duration::between(request.at, it.at) <= SOON);
    let mut later = later.filter(|it| is_work(it) || is_news(it));
    if is_news(request) {
        // Hiding a deletion's watch event from the operator is always worth trying, since the operator cannot make up
        // for that event by listing again: the list will not mention the object. Hiding any other event is worth trying
        // only if the operator has acted on it.
        let (is_deletion, is_answered) = (request.change == Some(Change::Deleted), later.next().is_some_and(is_work));
        let is_promising = is_deletion && is_answered;
        return Vec::from_iter((is_deletion || is_answered).then_some((TrialKind::Miss, is_promising)));
    }
    if !is_work(request) {
        return Vec::new();
    }
    let is_followed = later.any(is_work);
    let is_hard_to_repeat = matches!(request.verb, Verb::Create | Verb::Delete);
    let is_watched = trace.watched.contains(&(Role::of(&request.pod), request.target.resource.clone()));
    chain!(
        [(TrialKind::Kill, is_followed), (TrialKind::Fail, true), (TrialKind::Lose, is_hard_to_repeat)],
        is_watched.then_some((TrialKind::Stale, is_followed)),
        // A conflict is tried only at an update (a PUT). Other writes may carry no resourceVersion, and the API server
        // then reports no conflict.
        (request.verb == Verb::Update).then_some((TrialKind::Conflict, true)),
    )
    .collect()
}

fn is_news(request: &ApiRequest) -> bool {
    request.verb == Verb::Event && !request.target.resource.is_bookkeeping()
}

fn names_in(request: &ApiRequest) -> Vec<String> {
    let fields = match &request.change {
        Some(Change::Updated(fields)) => fields.iter().cloned().collect(),
        _ => Vec::new(),
    };
    chain(request.target.role().map(|role| role.to_string()), fields).collect()
}

/// Returns a trigger, the pattern that tells the API proxy at which request to inject a failure. It matches the first
/// request like `request`. The trigger leaves out the object's name and any changed field's path if they would be
/// different in another run.
fn general_trigger(request: &ApiRequest, roles: &Roles) -> Option<Trigger> {
    let mut trigger = Trigger::of(request)?;
    let is_lasting = |name: &str| roles.of(name) == name;
    trigger.object.take_if(|role| !is_lasting(&role.to_string()));
    if let Change::Updated(fields) = &mut trigger.change {
        fields.retain(|field| is_lasting(field));
    }
    Some(trigger)
}

struct Counter<K>(HashMap<K, usize>);

impl<K> Default for Counter<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + std::hash::Hash> Counter<K> {
    /// Counts one more use of the key, and returns the number of earlier uses.
    fn next(&mut self, key: K) -> usize {
        *self.0.entry(key).and_modify(|count| *count += 1).or_default()
    }
}

#[cfg(test)]
mod tests {
    use expect_test::expect;
    use proptest::{collection::vec, prelude::*, sample::select};

    use super::*;
    use crate::diagnose::explore::fixtures::{create, list, patch, request, run, seeded, updated};

    fn trials_of(runs: &[Vec<ApiRequest>], pods: &[PodChoice]) -> Vec<Trial> {
        let runs = runs.iter().map(|requests| run(requests.clone(), &["nodes"])).collect_vec();
        derive(&runs.iter().map(|run| &run.trace).collect_vec(), pods)
    }

    fn kills(runs: &[Vec<ApiRequest>]) -> Vec<Trigger> {
        let kills = trials_of(runs, &[]).into_iter().filter(|trial| trial.kind == TrialKind::Kill);
        kills.map(|trial| trial.disturbance.trigger).collect()
    }

    #[test]
    fn only_work_and_events_that_matter_are_disturbed_and_the_kinds_take_turns() {
        let requests = vec![
            list(0, "nodes"),
            request(1, Verb::Event, "nodes", "idle", updated(&[])),
            request(2, Verb::Event, "nodes", "a", updated(&[])),
            request(3, Verb::Update, "nodes", "a", updated(&["spec.taints"])),
            request(4, Verb::Patch, "nodes", "unchanged", None),
            patch(5, "nodes", "only-a-time", &[]),
            patch(6, "leases", "leader", &["spec.holderIdentity"]),
            create(7, "events", "a"),
            create(8, "jobs", "fence"),
            request(9, Verb::Event, "nodes", "a", Some(Change::Deleted)),
        ];
        let lines =
            trials_of(&[requests], &[]).into_iter().map(|it| format!("{} {}\n", it.kind, describe(&it.example)));
        expect![[r"
            kill update nodes a: spec.taints
            stale update nodes a: spec.taints
            fail update nodes a: spec.taints
            conflict update nodes a: spec.taints
            lose create jobs fence
            miss event nodes a
            kill create jobs fence
            fail create jobs fence
            lose update nodes a: spec.taints
            miss event nodes a: deleted
        "]]
        .assert_eq(&String::from_iter(lines));
    }

    #[test]
    fn an_id_is_the_same_whatever_names_were_generated() {
        let ids = |machine: &str, made_up: [&str; 2]| {
            let runs = made_up.map(|word| {
                let (job, label) = (format!("e2e-{word}"), format!("metadata.labels.run-{word}"));
                vec![patch(0, "machines", machine, &["spec.hooks", &label]), create(1, "jobs", &job)]
            });
            trials_of(&runs, &[]).into_iter().map(|trial| trial.id).collect_vec()
        };
        let first = ids("worker-x7k2p", ["a81f", "07be"]);
        assert_eq!((first.len(), &first), (6, &ids("worker-b4zzq", ["c3d4", "9e0a"])));
    }

    #[test]
    fn like_requests_are_told_apart_by_occurrence_up_to_a_limit() {
        let requests = (0..100).map(|time| patch(time, "machines", "worker-x7k2p", &["spec.hooks"])).collect();
        assert_eq!(kills(&[requests]).iter().map(|it| it.occurrence).collect_vec(), [1, 2, 3, 4]);
    }

    #[test]
    fn a_write_that_varies_gets_one_trigger_and_one_that_is_rare_goes_last() {
        let (rare, small) = (patch(0, "nodes", "a", &["rare"]), patch(1, "nodes", "a", &["phase"]));
        let runs = [vec![rare.clone(), patch(1, "nodes", "a", &["phase", "retries"])], vec![small.clone()]];
        assert_eq!(kills(&runs), [small, rare].map(|request| Trigger::of(&request).unwrap()));
    }

    #[test]
    fn pods_are_chosen_by_the_start_of_their_names() {
        let is_chosen = |text: &str| !trials_of(&[vec![create(0, "jobs", "a")]], &[text.parse().unwrap()]).is_empty();
        assert!(["manager", "System/man", "system/", "system/manager-*", "manager-b4zzq"].into_iter().all(is_chosen));
        assert!(!["other/manager", "anager", "system"].into_iter().any(is_chosen));
    }

    fn requests() -> impl Strategy<Value = Vec<ApiRequest>> {
        let verb = select(vec![Verb::Get, Verb::Update, Verb::Patch, Verb::Delete, Verb::Event]);
        let change = select(vec![None, Some(Change::Deleted), updated(&[]), updated(&["a"]), updated(&["a", "b"])]);
        let parts = (verb, select(vec!["nodes", "jobs", "leases"]), "a|b-[b-d]{5}", change);
        vec(parts, 0..12).prop_map(|parts| {
            let timed = (0..).step_by(700).zip(parts);
            timed.map(|(time, (verb, plural, name, change))| request(time, verb, plural, &name, change)).collect()
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn each_trial_is_unique_and_would_have_fired_at_work_or_an_event(runs in vec(requests(), 1..4)) {
            let trials = trials_of(&runs, &[]);
            prop_assert!(trials.iter().map(|trial| &trial.id).all_unique());
            for Trial { disturbance: Disturbance { trigger, .. }, example, kind, .. } in &trials {
                let fires_at = |run: &Vec<_>| run.iter().filter(|it| trigger.matches(it)).nth(trigger.occurrence - 1).cloned();
                prop_assert!(runs.iter().any(|run| fires_at(run).as_ref() == Some(example)), "{trigger:?}");
                prop_assert_eq!(is_work(example), *kind != TrialKind::Miss);
            }
        }

        #[test]
        fn a_run_that_repeats_another_adds_no_trial(requests in requests()) {
            prop_assert_eq!(trials_of(&[requests.clone(), requests.clone()], &[]), trials_of(&[requests], &[]));
        }
    }
}
