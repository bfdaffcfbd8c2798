//! Keeps the trace, which is the recording of the pods' requests that `explore` reads. It also decides at which request
//! to inject the failure that `explore` has asked for (a [`Disturbance`]), and which watches that failure holds back.

use std::collections::BTreeMap;

use crate::{
    api::meta::ObjectKey,
    model::{
        api_request::{ApiRequest, Change, Resource, Role, Verb},
        disturbance::{Action, Disturbance, Trace},
    },
};

const MOST_REQUESTS: usize = 100_000;

#[derive(Default)]
pub struct Tracer {
    /// The current trace, or `None` until one is begun.
    trace: Option<Trace>,
    disturbance: Option<Disturbance>,
    /// How many recorded requests have matched `disturbance.trigger`, which describes the request at which to inject
    /// the failure.
    matched: usize,
    /// The pods whose watch events are held back provisionally, until their current write is answered.
    ///
    /// `explore` can ask to hold back a pod's events, starting at a write that makes a certain change. Only the API
    /// server's answer shows what a write has changed, but the write's own watch event can arrive before that answer.
    /// So the events are held back during every write that might match.
    undecided: Vec<ObjectKey>,
    /// How many watches are open, by the watching pod's [`Role`] (its name with the generated parts masked) and by the
    /// watched resource.
    watches: BTreeMap<(Role, Resource), usize>,
}

/// What finally happens to the watch events that are held back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    Delay,
    Loss,
}

impl Tracer {
    pub fn begin(&mut self, disturbance: Option<Disturbance>) {
        self.trace = Some(Trace { watched: self.watches.keys().cloned().collect(), ..Trace::default() });
        (self.disturbance, self.matched) = (disturbance, 0);
    }

    pub fn is_tracing(&self) -> bool {
        self.trace.is_some()
    }

    /// Returns `explore`'s recording without its first `skipped` requests.
    pub fn trace(&self, skipped: usize) -> Trace {
        let Some(trace) = &self.trace else { return Trace::default() };
        let requests = trace.requests.get(skipped..).unwrap_or_default().to_vec();
        Trace { requests, watched: trace.watched.clone(), fired: trace.fired.clone(), ..*trace }
    }

    pub fn fired(&self) -> Option<&ApiRequest> {
        self.trace.as_ref()?.fired.as_ref()
    }

    pub fn open_watch(&mut self, watch: &ApiRequest) {
        *self.watches.entry(watcher_of(watch)).or_default() += 1;
        self.trace.iter_mut().for_each(|trace| _ = trace.watched.insert(watcher_of(watch)));
    }

    pub fn close_watch(&mut self, watch: &ApiRequest) {
        self.watches.entry(watcher_of(watch)).and_modify(|count| *count -= 1);
        self.watches.retain(|_, count| *count > 0);
    }

    /// Checks whether `write` may be the write that `explore` wants answered with an error. `explore` identifies that
    /// write by its pod, verb, target and occurrence, and by the change that it makes. If everything but the change
    /// matches, this returns the required change, so that the caller can test whether `write` would make it.
    pub fn may_fail(&self, write: &ApiRequest) -> Option<Change> {
        let Disturbance { trigger, action } = self.armed_for(write)?;
        (matches!(action, Action::Fail { .. }) && self.matched + 1 == trigger.occurrence)
            .then(|| trigger.change.clone())
    }

    /// If this is the write that `explore` wants answered with an error, records that the error is injected, and
    /// returns its HTTP status. `write.change` must be the change that the write would make.
    pub fn fail(&mut self, write: &ApiRequest) -> Option<u16> {
        let Action::Fail { status } = *self.due_at(write)? else { return None };
        self.trace.as_mut()?.fired = Some(ApiRequest { status: Some(status), is_disturbed: true, ..write.clone() });
        Some(status)
    }

    /// `explore` can ask to hold back a pod's watch events from a certain write on. If `write` may be that one, this
    /// holds back the events provisionally and returns true. The caller must then call [`Self::decide`] once the write
    /// is answered, since only the answer shows whether it was that write.
    pub fn await_decision(&mut self, write: &ApiRequest) -> bool {
        let may_hold = self.armed_for(write).is_some_and(|it| hold_of(&it.action).is_some());
        self.undecided.extend(may_hold.then(|| write.pod.clone()));
        may_hold
    }

    pub fn decide(&mut self, pod: &ObjectKey) {
        if let Some(index) = self.undecided.iter().position(|it| it == pod) {
            self.undecided.swap_remove(index);
        }
    }

    /// Adds a finished request or a watch event to `explore`'s recording. If it is the one at which `explore` wants a
    /// failure injected, sets its `is_disturbed`, and returns the failure to inject.
    pub fn record(&mut self, request: &mut ApiRequest) -> Option<Action> {
        let action = self.due_at(request).cloned().filter(|action| match action {
            Action::Fail { .. } => false,
            Action::Kill | Action::LoseAnswer => request.verb != Verb::Event,
            Action::HoldWatch { .. } | Action::MissEvents { .. } => true,
        });
        self.matched += usize::from(self.disturbance.as_ref().is_some_and(|it| it.trigger.matches(request)));
        let trace = self.trace.as_mut()?;
        if let Some(action) = &action {
            request.is_disturbed = true;
            (trace.fired, trace.is_holding) = (Some(request.clone()), hold_of(action).is_some());
        }
        trace.is_cut_short = trace.requests.len() == MOST_REQUESTS;
        if !trace.is_cut_short {
            trace.requests.push(request.clone());
        }
        action
    }

    /// Stops holding back a pod's watch events, which `fauxmetal explore` had asked for as an injected failure. `fired`
    /// is the request at which the holding back began. This does nothing if `explore` has since started a new recording
    /// of requests.
    pub fn end_hold(&mut self, fired: &ApiRequest) {
        if let Some(trace) = self.trace.as_mut().filter(|trace| trace.fired.as_ref() == Some(fired)) {
            trace.is_holding = false;
        }
    }

    pub fn hold_on(&self, watch: &ApiRequest) -> Option<Hold> {
        let (_, hold) = hold_of(&self.disturbance.as_ref()?.action).filter(|it| *it.0 == watch.target.resource)?;
        match self.fired() {
            Some(fired) => (self.trace.as_ref()?.is_holding && fired.pod == watch.pod).then_some(hold),
            None => self.undecided.contains(&watch.pod).then_some(Hold::Delay),
        }
    }

    fn armed_for(&self, request: &ApiRequest) -> Option<&Disturbance> {
        self.disturbance.as_ref().filter(|it| self.fired().is_none() && it.trigger.may_match(request))
    }

    fn due_at(&self, request: &ApiRequest) -> Option<&Action> {
        let Disturbance { trigger, action } = self.armed_for(request)?;
        (trigger.matches(request) && self.matched + 1 == trigger.occurrence).then_some(action)
    }
}

fn watcher_of(watch: &ApiRequest) -> (Role, Resource) {
    (Role::of(&watch.pod), watch.target.resource.clone())
}

fn hold_of(action: &Action) -> Option<(&Resource, Hold)> {
    match action {
        Action::HoldWatch { resource, .. } => Some((resource, Hold::Delay)),
        Action::MissEvents { resource, .. } => Some((resource, Hold::Loss)),
        Action::Kill | Action::Fail { .. } | Action::LoseAnswer => None,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use jiff::Timestamp;

    use super::*;
    use crate::model::{api_request::Target, disturbance::Trigger};

    fn request(verb: Verb, name: &str, fields: Option<&str>) -> ApiRequest {
        ApiRequest {
            at: Timestamp::UNIX_EPOCH,
            pod: ObjectKey::new("shop", "operator-x7k2p"),
            account: "default".into(),
            verb,
            target: Target { resource: Resource::new("", "nodes"), name: Some(name.into()), ..Target::default() },
            status: Some(200),
            change: fields.map(|fields| Change::Updated(fields.split(' ').map(Into::into).collect())),
            is_disturbed: false,
        }
    }

    fn write() -> ApiRequest {
        request(Verb::Patch, "worker-bbbbb", Some("a"))
    }

    fn armed(action: Action, occurrence: usize) -> Tracer {
        let mut tracer = Tracer::default();
        tracer.begin(Some(Disturbance { trigger: Trigger { occurrence, ..Trigger::of(&write()).unwrap() }, action }));
        tracer
    }

    #[test]
    fn a_disturbance_fires_once_at_its_occurrence_among_any_other_requests() {
        let others = [
            request(Verb::Update, "worker-ccccc", Some("a")),
            request(Verb::Patch, "master-ccccc", Some("a")),
            request(Verb::Patch, "worker-ccccc", Some("b")),
            request(Verb::Patch, "worker-ccccc", None),
            ApiRequest { pod: ObjectKey::new("shop", "other"), ..write() },
        ];
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (occurrence, mut matching) = (random.usize(1..5), 0);
            let mut tracer = armed(Action::Kill, occurrence);
            for _ in 0..10 {
                assert_eq!(tracer.record(&mut random.choice(&others).unwrap().clone()), None);
                matching += 1;
                let action = tracer.record(&mut request(Verb::Patch, "worker-ccccc", Some("a b")));
                assert_eq!(action, (matching == occurrence).then_some(Action::Kill), "seed {seed}");
            }
            assert_eq!(tracer.trace(5).requests.len(), 15);
        }
    }

    #[test]
    fn a_write_that_was_sent_is_never_reported_as_failed() {
        let mut tracer = armed(Action::Fail { status: 409 }, 2);
        assert_eq!((tracer.may_fail(&write()), tracer.record(&mut write())), (None, None));
        assert_eq!(tracer.may_fail(&write()), write().change);
        assert_eq!((tracer.record(&mut write()), tracer.fail(&write()), tracer.fired()), (None, None, None));

        let mut tracer = armed(Action::Fail { status: 409 }, 1);
        assert_eq!([tracer.fail(&write()), tracer.fail(&write())], [Some(409), None]);
    }

    #[test]
    fn a_hold_begins_before_its_write_is_sent_and_spares_other_pods() {
        let resource = write().target.resource;
        let mut tracer = armed(Action::MissEvents { resource, duration: Duration::ZERO }, 1);
        let (watch, mut fired) = (request(Verb::Watch, "", None), write());
        assert_eq!(tracer.hold_on(&watch), None);
        assert!(tracer.await_decision(&fired));
        assert_eq!(tracer.hold_on(&watch), Some(Hold::Delay));
        tracer.record(&mut fired);
        tracer.decide(&fired.pod);
        assert_eq!(tracer.hold_on(&watch), Some(Hold::Loss));
        assert_eq!(tracer.hold_on(&ApiRequest { pod: ObjectKey::new("shop", "operator-bbbbb"), ..write() }), None);
        tracer.end_hold(&fired);
        assert_eq!(tracer.hold_on(&watch), None);
    }

    #[test]
    fn a_trace_knows_the_watches_that_are_older_than_it() {
        let (mut tracer, watch) = (Tracer::default(), request(Verb::Watch, "", None));
        tracer.open_watch(&watch);
        tracer.begin(None);
        tracer.close_watch(&watch);
        assert_eq!(tracer.trace(0).watched, [watcher_of(&watch)].into());
        tracer.begin(None);
        assert_eq!(tracer.trace(0), Trace::default());
    }
}
