//! Runs the emulator, the network and the API server on one virtual clock, and stops at the first invariant that is
//! violated.

use std::{fmt, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use serde_json::json;

use super::{
    api_server::ApiServer,
    emulated,
    history::{Actor, ClusterState},
    kubernetes,
    network::{Message, Network, Request, RequestFailure},
    objects::from_json,
    random::Nth,
    rule::{EmulatorWrite, Present, StateRule},
    rules,
};
use crate::{
    api::{ClusterOperator, Condition, meta::Meta},
    engine::{self, Core, Effect, Input, Object, Output, Part},
    model::settings::Pace,
};

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);
/// How long Kubernetes' own controllers take to react to a write.
const KUBERNETES_DELAY: Duration = Duration::from_millis(30);
/// These limits catch an emulator that loops for ever. They are far higher than any scenario needs.
const MAX_REQUESTS: usize = 30_000;
const MAX_ITERATIONS: usize = 500_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub rule: &'static str,
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "broken: {}: {}", self.rule, self.message)
    }
}

/// A scheduled crash of the emulator, which happens once the emulator has made `after_writes` more writes.
#[derive(Clone, Copy, Debug)]
pub struct Crash {
    pub after_writes: u8,
    pub down_for: Duration,
}

pub struct World {
    pub now: Timestamp,
    pub violation: Option<Violation>,
    pub network: Network,
    pub server: ApiServer,
    pub crash: Option<Crash>,
    /// The time of the last write, request or event that was not about a lease.
    pub last_activity: Timestamp,
    /// The emulator's engine, or `None` while the emulator is down.
    core: Option<Core>,
    /// When the emulator started or, while it is down, when it will start again.
    up_from: Timestamp,
    kubernetes_due: Option<Timestamp>,
    /// When the rules of [`RuleSet::every_second`](super::rule::RuleSet::every_second) were last checked.
    last_checked: Timestamp,
    requests: usize,
    iterations: usize,
    /// The lines of the log that [`Self::trace`] prints, other than those for writes. Each has the resourceVersion and
    /// the time at which it was added.
    notes: Vec<(u64, Timestamp, String)>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            now: START,
            violation: None,
            network: Network::new(seed),
            server: ApiServer::default(),
            crash: None,
            last_activity: START,
            core: None,
            up_from: START,
            kubernetes_due: None,
            last_checked: START,
            requests: 0,
            iterations: 0,
            notes: Vec::new(),
        }
    }

    pub fn cluster(&self) -> ClusterState<'_> {
        self.server.history.present()
    }

    /// Returns the time from which the emulator is running and its messages arrive promptly.
    pub fn undisturbed_from(&self) -> Timestamp {
        self.up_from.max(self.network.healthy_from)
    }

    /// Picks one of the objects that pass the filter, counting from the oldest.
    pub fn select<K: Object>(&self, Nth(place): Nth, fits: impl Fn(&K) -> bool) -> Option<K> {
        let fitting = self.cluster().all::<K>().filter(|object| fits(object));
        let oldest_first = fitting.sorted_by_key(|object| object.id()).collect_vec();
        Some(oldest_first[place.checked_rem(oldest_first.len())?].clone())
    }

    /// Sends a request as a user, which reaches the API server at once.
    pub fn write(&mut self, effect: impl Into<Option<Effect>>) {
        if let Some(effect) = effect.into() {
            self.serve(&effect, &Actor::User);
        }
    }

    /// Changes one of the objects that pass the filter, as a user.
    pub fn edit<K: Object>(&mut self, nth: Nth, fits: impl Fn(&K) -> bool, change: impl FnOnce(&mut K)) {
        self.write(self.select(nth, fits).and_then(|object| Effect::patch(&object, change)));
    }

    pub fn edit_all<K: Object>(&mut self, change: impl Fn(&mut K)) {
        let patches = self.cluster().all().filter_map(|object| Effect::patch(object, &change)).collect_vec();
        patches.into_iter().for_each(|patch| self.write(patch));
    }

    pub fn delete<K: Object>(&mut self, nth: Nth, fits: impl Fn(&K) -> bool) {
        self.write(self.select(nth, fits).map(|object| Effect::delete(&object)));
    }

    pub fn delete_all<K: Object>(&mut self) {
        let deletes = self.cluster().all::<K>().map(Effect::delete).collect_vec();
        deletes.into_iter().for_each(|delete| self.write(delete));
    }

    /// Creates an object, or deletes it if an object of that name exists already.
    pub fn toggle<K: Object>(&mut self, object: &K) {
        self.write(self.cluster().get::<K>(&object.key()).map_or_else(|| Effect::create(object), Effect::delete));
    }

    /// Creates a ClusterOperator that is available.
    pub fn add_operator(&mut self, name: &str) {
        self.write(Effect::create::<ClusterOperator>(&from_json(json!({"metadata": {"name": name}, "spec": {}}))));
        self.write(Effect::patch_status(self.cluster().named::<ClusterOperator>(name).unwrap(), |operator| {
            operator.status.get_or_insert_default().conditions.set(Condition::new("Available", true), self.now);
        }));
    }

    pub fn kill_emulator(&mut self, down_for: Duration) {
        self.note("the emulator is killed".into());
        (self.core, self.crash, self.up_from) = (None, None, self.now + down_for);
        self.network.disconnect();
    }

    pub fn run_until(&mut self, end: Timestamp) {
        self.run_until_time_or(end, |_| false);
    }

    /// Runs the simulation until just after the write that makes `condition` true. An earlier step of the scenario may
    /// have made the condition impossible, so this gives up after the time that a new host needs to register its Node.
    pub fn run_until_true(&mut self, condition: impl Fn(ClusterState) -> bool) {
        let pace = self.cluster().settings().pace;
        let limit = if pace == Pace::Real { Duration::from_mins(18) } else { Duration::from_secs(10) };
        self.run_until_time_or(self.now + limit, condition);
    }

    fn run_until_time_or(&mut self, end: Timestamp, condition: impl Fn(ClusterState) -> bool) {
        let mut tested_at = None;
        while self.violation.is_none() {
            let cluster = self.cluster();
            if tested_at.replace(cluster.version) != Some(cluster.version) && condition(cluster) {
                return;
            }
            let alarm = self.core.as_ref().map_or(Some(self.up_from), Core::next_alarm);
            let due = [self.network.next_due(), self.kubernetes_due, alarm].into_iter().flatten().min();
            let due = due.filter(|due| *due <= end);
            self.now = self.now.max(due.unwrap_or(end));
            if self.now >= self.last_checked + Duration::from_secs(1) {
                self.last_checked = self.now;
                self.violation = self.first_broken(rules::ALL.iter().flat_map(|set| set.every_second));
            }
            if due.is_none() {
                return;
            }
            self.do_what_is_due();
        }
    }

    fn do_what_is_due(&mut self) {
        self.iterations += 1;
        if self.iterations > MAX_ITERATIONS || self.requests > MAX_REQUESTS {
            let message = format!("{} requests in {} iterations", self.requests, self.iterations);
            self.fail("the_emulator_falls_silent", message);
        } else if self.core.is_none() && self.now >= self.up_from {
            self.core = Some(Core::new(&emulated::watches(), emulated::planners()));
            self.network.connect(&self.server, self.now);
        } else if self.kubernetes_due.take_if(|due| *due <= self.now).is_some() {
            for effect in kubernetes::next_writes(self.cluster()) {
                self.serve(&effect, &Actor::Kubernetes);
            }
        } else {
            match self.network.take_due(self.now) {
                Some(Message::ToServer(request)) => self.receive(&request),
                Some(Message::ToEmulator(input)) => self.step_emulator(Some(input)),
                None => self.step_emulator(None),
            }
        }
    }

    fn step_emulator(&mut self, input: Option<Input>) {
        for output in self.core.as_mut().unwrap().step(input, self.now) {
            match output {
                Output::Request(number, effect) => {
                    let sender = self.core.as_ref().and_then(|core| core.controller_of(number));
                    if let Some(message) = emulated::missing_right(sender, &effect) {
                        self.fail("a_controller_declares_each_of_its_requests", message);
                    }
                    if !effect.target.kind.is::<Lease>() {
                        self.last_activity = self.now;
                    }
                    self.requests += 1;
                    self.network.send(number, effect, self.now);
                }
                Output::Watch(watch) => self.network.watch(watch, &self.server, self.now),
                Output::Event(engine::OutgoingEvent { event, .. }) => {
                    self.last_activity = self.now;
                    self.note(format!("event {} on {}: {}", event.reason, event.about.key.name, event.message));
                }
            }
        }
    }

    /// Serves a request from the emulator that has just reached the API server.
    fn receive(&mut self, request: &Request) {
        if request.failure == Some(RequestFailure::ConcurrentWrite) {
            let touch = json!({"metadata": {"annotations": {"example.com/touched": self.now}}});
            self.write(Effect { action: engine::Action::Patch(Part::Main, touch), ..request.effect.clone() });
        }
        let version = self.cluster().version;
        let actor = Actor::Emulator { delivered: request.delivered.clone(), is_abandoned: request.number.is_none() };
        let outcome = self.serve(&request.effect, &actor);
        self.network.reply(request, outcome, self.server.history.version(), self.now);
        match &mut self.crash {
            _ if self.server.history.version() == version => {}
            Some(Crash { after_writes: ..=1, down_for }) => {
                let down_for = *down_for;
                self.kill_emulator(down_for);
            }
            Some(crash) => crash.after_writes -= 1,
            None => {}
        }
    }

    fn serve(&mut self, effect: &Effect, actor: &Actor) -> engine::Outcome {
        if self.violation.is_some() {
            return engine::Outcome::NotFound;
        }
        let version = self.cluster().version;
        let outcome = self.server.serve(effect, actor, self.now);
        let history = &self.server.history;
        for write in history.writes_after(version) {
            self.network.publish(write);
            self.kubernetes_due.get_or_insert(self.now + KUBERNETES_DELAY);
            if !write.id.kind.is::<Lease>() {
                self.last_activity = self.now;
            }
            let Some(write) = EmulatorWrite::of(write, history) else { continue };
            let mut rules = rules::ALL.iter().flat_map(|set| set.at_every_write);
            self.violation = rules.find_map(|(rule, check)| Some(Violation { rule, message: check(&write)? }));
        }
        outcome
    }

    pub fn first_broken(&self, mut rules: impl Iterator<Item = &'static StateRule>) -> Option<Violation> {
        let (cluster, denials) = (self.cluster(), &self.server.denials);
        let present = Present { cluster, denials, now: self.now, undisturbed_from: self.undisturbed_from() };
        rules.find_map(|(rule, check)| Some(Violation { rule, message: check(&present)? }))
    }

    /// Records that the invariant named `rule` is violated. Only a run's first violation is kept.
    pub fn fail(&mut self, rule: &'static str, message: String) {
        self.violation.get_or_insert(Violation { rule, message });
    }

    /// Adds a line to the log of the run that [`Self::trace`] prints.
    pub fn note(&mut self, text: String) {
        if self.violation.is_none() {
            self.notes.push((self.cluster().version, self.now, text));
        }
    }

    /// Formats everything that happened, except for the renewal of leases.
    pub fn trace(&self) -> String {
        let writes = self.server.history.writes_after(0).iter().filter(|write| !write.id.kind.is::<Lease>());
        let writes = writes.map(|write| (write.version, write.at, write.to_string()));
        let notes = self.notes.iter().map(|(version, at, text)| (*version, *at, format!("-- {text}")));
        let lines = writes.merge_by(notes, |write, note| write.0 <= note.0);
        lines.map(|(_, at, text)| format!("{:9.3} {text}", at.duration_since(START).as_secs_f64())).join("\n")
    }
}
