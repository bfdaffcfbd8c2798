//! The engine's decisions: what to plan, what to send and when to try again.
//!
//! The core does no I/O and reads no clock, so the driver and the simulation can both run it.

mod rewind;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::Duration,
};

use jiff::Timestamp;

pub use self::rewind::{Delay, StoreWrite};
use super::{
    cache::{Cache, Malformed},
    effect::{Action, Effect},
    event::{Event, OutgoingEvent},
    overdue::OVERDUE_AFTER,
    planner::{ENGINE, Planner},
    publish,
    queue::{Queue, TaskId},
    refused::RefusalRecord,
    request::{Outcome, Refusal},
    task::Task,
    view::View,
    watch::{Change, Watch},
};
use crate::{
    api::{
        duration::after,
        meta::{Meta, ObjectKey},
    },
    model::object::{Kind, ObjectId},
};

/// Planning pauses while this many requests are in flight, so that plans are made from the newest state.
const MAX_IN_FLIGHT: usize = 16;
/// Nothing is planned while this many requests are unanswered, since each of them occupies a connection. Unlike
/// `MAX_IN_FLIGHT`, this limit also counts overdue requests, which are those that the engine has stopped waiting for.
const MAX_UNANSWERED: usize = 512;
/// A request whose last attempt hung (it was slow, and then failed) is retried only while fewer than this many requests
/// are unanswered. Otherwise such retries could use up `MAX_UNANSWERED` and stop all planning.
const MAX_UNANSWERED_FOR_RETRIES: usize = 128;
const READ_BACK_RETRY: Duration = Duration::from_millis(250);

/// Something that the driver reports to the core: a change from a watch, or the outcome of a request.
#[derive(Clone, Debug)]
pub enum Input {
    Watched(Kind, Change),
    /// The outcome of the [`Output::Request`] with this number.
    Answered(u64, Outcome),
}

/// Something for the driver to do.
#[derive(Clone, Debug)]
pub enum Output {
    /// The driver must send this request, and answer it exactly once with an [`Input::Answered`] of the same number.
    Request(u64, Effect),
    Event(OutgoingEvent),
    /// The driver must watch one more kind from now on.
    Watch(Watch),
}

/// A request that has been sent, and whose result is not in the cache yet.
struct PendingRequest {
    /// The task that asked for the request, or `None` for a read that the engine makes on its own.
    task: Option<TaskId>,
    effect: Effect,
    sent_at: Timestamp,
    /// The UID and version that the cache had for the target when the request was sent, if it had the target.
    known: Option<(String, u64)>,
    /// How many times the target's kind had been listed when the request was sent.
    lists: u64,
    /// Whether the request has ended without showing the target's present state, as after a conflict or a timeout, and
    /// the engine is now reading the target from the API server.
    is_reading_back: bool,
    /// The request's number in its task's list of overdue requests, or `None` if it is not overdue. A request is
    /// *overdue* once it has been unanswered for so long that planning goes on without it.
    overdue_as: Option<u64>,
}

pub struct Core {
    planners: Vec<Planner>,
    cache: Cache,
    queue: Queue,
    tasks: HashMap<TaskId, Task>,
    task_ids: HashMap<(usize, ObjectKey), TaskId>,
    pending: HashMap<u64, PendingRequest>,
    /// The pending requests that are not overdue yet, each with the time when it will be.
    in_flight: BTreeMap<u64, Timestamp>,
    /// The objects that have an unanswered write, each with the tasks that wait to write it next. Only one write to an
    /// object is sent at a time, so that two of our own planners do not cause a conflict.
    writing: BTreeMap<ObjectId, Vec<TaskId>>,
    /// When a request ends without showing its target's present state, as after a timeout, the engine reads the target
    /// from the API server (see `is_reading_back`). This queue holds the requests for which that read has failed. Each
    /// comes with the time at which to read again, and the earliest is first.
    retries: VecDeque<(Timestamp, PendingRequest)>,
    serial: u64,
    outputs: Vec<Output>,
    /// Whether planning is stopped, as it is while a snapshot is saved or restored.
    is_held: bool,
}

impl Core {
    pub fn new(watches: &[Watch], mut planners: Vec<Planner>) -> Self {
        planners.extend(publish::planners());
        let (queue, tasks, task_ids, pending, in_flight, writing, retries, outputs) = Default::default();
        let mut cache = Cache::new(watches);
        cache.add_unwatched::<RefusalRecord>();
        let mut core = Self {
            planners,
            cache,
            queue,
            tasks,
            task_ids,
            pending,
            in_flight,
            writing,
            retries,
            serial: 0,
            outputs,
            is_held: false,
        };
        core.start_tasks(None, &ObjectKey::default(), Timestamp::UNIX_EPOCH);
        core
    }

    /// Processes the inputs and returns what the driver must do. Call it again no later than [`Self::next_alarm`], even
    /// if there is no input.
    pub fn step(&mut self, inputs: impl IntoIterator<Item = Input>, now: Timestamp) -> Vec<Output> {
        for input in inputs {
            match input {
                Input::Watched(kind, change) => {
                    if let Some(store) = self.cache.store_mut(&kind) {
                        store.watched(change);
                    }
                    self.process_updates(&kind, now);
                }
                Input::Answered(number, outcome) => {
                    self.in_flight.remove(&number);
                    if let Some(sent) = self.pending.remove(&number) {
                        self.answered(sent, outcome, now);
                    }
                }
            }
        }
        while let Some((_, sent)) = self.retries.pop_front_if(|(due, _)| *due <= now) {
            self.read_back(sent, now);
        }
        while let Some((&number, _)) = self.in_flight.first_key_value().filter(|(_, overdue)| **overdue <= now) {
            self.stop_waiting_for(number, now);
        }
        self.queue.wake_due(now);
        while self.is_synced()
            && !self.is_held
            && self.in_flight.len() < MAX_IN_FLIGHT
            && self.pending.len() < MAX_UNANSWERED
            && let Some(task) = self.queue.pop()
        {
            self.plan(task, now);
        }
        std::mem::take(&mut self.outputs)
    }

    /// Returns the target of an unanswered request, so that the caller can remember the reply as that object's stored
    /// state. A dry run gives `None`, since its reply combines the stored resourceVersion with content that was never
    /// stored.
    pub fn stored_target_of(&self, request: u64) -> Option<&ObjectId> {
        let Effect { target, action, .. } = &self.pending.get(&request)?.effect;
        (!matches!(action, Action::DryRun(_))).then_some(target)
    }

    /// Returns the name of the controller that asked for an unanswered request, or `None` if the engine itself did.
    #[cfg(test)]
    pub fn controller_of(&self, request: u64) -> Option<&'static str> {
        let task = self.tasks.get(&self.pending.get(&request)?.task?)?;
        Some(self.planners[task.planner].controller)
    }

    pub fn next_alarm(&self) -> Option<Timestamp> {
        let (retry, overdue) = (self.retries.front().map(|(due, _)| *due), self.in_flight.values().next().copied());
        [self.queue.next_alarm(), retry, overdue].into_iter().flatten().min()
    }

    /// Restarts the delays that count from [`View::first_seen`]. The driver calls this after the process was suspended,
    /// as on a laptop that slept. The clock has moved on meanwhile, but whatever the planners were waiting for has had
    /// no chance to happen, so the delays must not count as expired.
    pub fn restart_delays(&mut self) {
        self.tasks.values_mut().for_each(|task| task.memory.first_seen.clear());
    }

    /// Whether every kind has been listed. Nothing is planned before that.
    pub fn is_synced(&self) -> bool {
        self.cache.is_synced()
    }

    pub fn view(&self, now: Timestamp) -> View<'_> {
        View::new(&self.cache, None, now)
    }

    fn plan(&mut self, id: TaskId, now: Timestamp) {
        // A task with requests in flight is skipped. It is woken again when the last of them is answered, or has taken
        // so long that the engine stops waiting for it.
        let Some(task) = self.tasks.get_mut(&id).filter(|task| task.unanswered == 0) else { return };
        let planner = &self.planners[task.planner];
        let view = View::new(&self.cache, Some(&task.memory), now);
        let Some(mut plan) = planner.plan(&view, &task.key) else {
            // The task's object is gone. The task is kept while it has an overdue request (one that the engine has
            // stopped waiting for), since that request may yet succeed, and the task is needed to send the request's
            // events.
            if task.memory.overdue.is_empty() {
                self.end_task(id, now);
            }
            return;
        };
        if let Some(reason) = &plan.waiting {
            tracing::debug!(controller = planner.controller, object = %task.key, "waiting: {reason}");
        }

        let mut reads = view.into_reads();
        if reads.is_unfounded {
            (plan.effects, plan.events) = (Vec::new(), Vec::new());
        }
        task.memory.first_seen = std::mem::take(&mut reads.first_seen);
        task.memory.receipts = std::mem::take(&mut reads.receipts);
        let events = task.new_events(plan.events);
        self.outputs.extend(events.map(|event| Output::Event(OutgoingEvent::new(event, planner.reporter(), now))));

        task.review_failures(&mut plan.effects, &reads, &self.cache);
        task.sync_refusal_records(planner, &mut self.cache);
        task.memory.overdue.withhold(&mut plan.effects, &self.cache);
        let may_retry_hanging = self.pending.len() < MAX_UNANSWERED_FOR_RETRIES;
        let takes_turn = |effect: &Effect| match self.writing.get_mut(&effect.target) {
            Some(next_in_turn) => {
                next_in_turn.push(id);
                false
            }
            None => {
                self.writing.extend(effect.is_write().then(|| (effect.target.clone(), Vec::new())));
                true
            }
        };
        let due = task.select(plan.effects, &mut reads, now, may_retry_hanging, takes_turn);
        task.unanswered = due.len();
        let pause = planner.debounce.map(|debounce| debounce.rest_after(reads.objects));
        self.queue.sleep(id, reads.dependencies, reads.alarm, pause.map_or(Timestamp::MIN, |pause| after(now, pause)));
        for effect in due {
            self.send(Some(id), effect, now);
        }
        self.process_updates(&Kind::of::<RefusalRecord>(), now);
    }

    fn end_task(&mut self, id: TaskId, now: Timestamp) {
        let Some(mut task) = self.tasks.remove(&id) else { return };
        task.memory.failures.clear();
        task.sync_refusal_records(&self.planners[task.planner], &mut self.cache);
        self.task_ids.remove(&(task.planner, task.key));
        self.queue.remove(id);
        self.process_updates(&Kind::of::<RefusalRecord>(), now);
    }

    fn send(&mut self, task: Option<TaskId>, effect: Effect, sent_at: Timestamp) {
        let request = Effect::new(effect.target.clone(), effect.action.clone());
        let will_hang = task.and_then(|id| self.tasks.get(&id)).is_some_and(|task| task.memory.has_hung(&effect));
        let sent =
            PendingRequest { task, effect, sent_at, known: None, lists: 0, is_reading_back: false, overdue_as: None };
        let number = self.dispatch(sent, request, sent_at);
        if will_hang {
            self.stop_waiting_for(number, sent_at);
        }
    }

    fn read_back(&mut self, sent: PendingRequest, now: Timestamp) {
        let request = Effect::new(sent.effect.target.clone(), Action::Read { receipt: 0 });
        self.dispatch(PendingRequest { is_reading_back: true, ..sent }, request, now);
    }

    fn dispatch(&mut self, mut sent: PendingRequest, request: Effect, now: Timestamp) -> u64 {
        if let Some(store) = self.cache.store(&request.target.kind) {
            sent.known = store.identity(&request.target.key).map(|(uid, version)| (uid.to_owned(), version));
            sent.lists = store.lists;
        }
        self.serial += 1;
        if sent.overdue_as.is_none() {
            self.in_flight.insert(self.serial, after(now, OVERDUE_AFTER));
        }
        self.pending.insert(self.serial, sent);
        self.outputs.push(Output::Request(self.serial, request));
        self.serial
    }

    /// Marks a request as overdue, so that planning goes on without the answer, even for the request's own task. Only
    /// other writes to the same object still wait for the answer.
    fn stop_waiting_for(&mut self, number: u64, now: Timestamp) {
        self.in_flight.remove(&number);
        let Some(sent) = self.pending.get_mut(&number) else { return };
        sent.overdue_as = Some(number);
        if let Some(next_in_turn) = self.writing.get(&sent.effect.target).filter(|_| sent.effect.is_write()) {
            // Other tasks' writes to this object must wait for the overdue answer. A plan holds only a limited batch of
            // effects, so those writes could crowd out effects that can be sent. `View::batch` leaves writes to an
            // object in `overdue_writes` out of its count, so the waiting tasks are woken to plan again.
            self.cache.overdue_writes.insert(sent.effect.target.clone());
            next_in_turn.iter().for_each(|task| self.queue.wake(*task, now));
        }
        if let Some(id) = sent.task
            && let Some(task) = self.tasks.get_mut(&id)
        {
            task.memory.overdue.add(number, sent.effect.clone(), sent.known.clone());
            task.unanswered -= 1;
            if task.unanswered == 0 {
                self.queue.wake(id, now);
            }
        }
    }

    fn answered(&mut self, mut sent: PendingRequest, outcome: Outcome, now: Timestamp) {
        let target = sent.effect.target.clone();
        if let (Action::Discover { namespace }, Outcome::Discovered(kind)) = (&sent.effect.action, &outcome) {
            let watch = Watch::discovered(kind.clone(), *namespace);
            if self.cache.add(&watch) {
                self.outputs.push(Output::Watch(watch));
            }
        }
        // If the kind was listed again after the request went out, the watch was interrupted and may have missed the
        // object's deletion. Caching the answer could then bring a deleted object back.
        let is_outdated = self.cache.store(&target.kind).is_some_and(|store| store.lists != sent.lists);
        let is_dry_run = matches!(sent.effect.action, Action::DryRun(_));
        let outcome = if is_outdated || is_dry_run { outcome } else { self.cache_outcome(&sent, outcome) };
        self.process_updates(&target.kind, now);

        let needs_reading_back = if sent.is_reading_back {
            if let Outcome::Unknown(_) = outcome {
                self.retries.push_back((after(now, READ_BACK_RETRY), sent));
                return;
            }
            is_outdated
        } else if is_outdated && !sent.effect.is_write() {
            // This read's answer was not cached, and the read is not recorded as done, so the planner that wanted it
            // will ask again. A read that the engine made on its own has no such planner, so it is repeated here.
            sent.task.is_none()
        } else {
            self.record(&mut sent, &outcome, now);
            let is_eviction = matches!(sent.effect.action, Action::Evict { .. });
            let hides_the_object = match outcome {
                Outcome::Conflict | Outcome::Unknown(_) => true,
                Outcome::Accepted => is_eviction,
                _ => false,
            };
            (hides_the_object || is_outdated) && (sent.effect.is_write() || sent.task.is_none())
        };
        if needs_reading_back { self.read_back(sent, now) } else { self.finish(sent, now) }
    }

    /// Applies a request's outcome to the cache, and returns the outcome. A success that changed nothing in the cache
    /// is turned into a refusal, since the planner would otherwise repeat the request with no back-off.
    fn cache_outcome(&mut self, sent: &PendingRequest, outcome: Outcome) -> Outcome {
        let Effect { target, action, .. } = &sent.effect;
        let Some(store) = self.cache.store_mut(&target.kind) else { return outcome };
        let was_write = sent.effect.is_write() && !sent.is_reading_back;
        let refused = |cause: &str| Outcome::Refused(Refusal(format!("{target} {cause}")));
        match (&outcome, &sent.known) {
            (Outcome::Object(raw), _) if was_write && raw.is_final() => store.gone(&target.key, raw.id()),
            (Outcome::Object(raw), Some((_, version))) if was_write && raw.version() == *version => {
                return refused("did not change: the API server dropped the write");
            }
            (Outcome::Object(raw), _) if !store.replied(raw) => return refused("cannot be read"),
            (Outcome::Listed { objects, version }, _) => {
                let is_complete = matches!(action, Action::List { fields, .. } if fields.is_empty());
                store.listed(objects, is_complete.then_some(*version));
            }
            (Outcome::NotFound, Some((uid, _))) => store.gone(&target.key, uid),
            (Outcome::Accepted, Some((uid, _))) if matches!(action, Action::Delete { .. }) => {
                store.gone(&target.key, uid)
            }
            _ => {}
        }
        outcome
    }

    /// Reports the outcome to the request's task, and sends the Kubernetes events that the planner attached to the
    /// request if it succeeded.
    fn record(&mut self, sent: &mut PendingRequest, outcome: &Outcome, now: Timestamp) {
        let Some(task) = sent.task.and_then(|id| self.tasks.get_mut(&id)) else { return };
        let planner = &self.planners[task.planner];
        if task.record(planner, &sent.effect, outcome, sent.sent_at, now) {
            let events = sent.effect.events.drain(..).map(|event| OutgoingEvent::new(event, planner.reporter(), now));
            self.outputs.extend(events.map(Output::Event));
        }
    }

    fn finish(&mut self, sent: PendingRequest, now: Timestamp) {
        if let Some(id) = sent.task
            && let Some(task) = self.tasks.get_mut(&id)
        {
            match sent.overdue_as {
                Some(number) => task.memory.overdue.remove(number, &sent.effect),
                None => task.unanswered -= 1,
            }
            if task.unanswered == 0 {
                self.queue.wake(id, now);
            }
        }
        if sent.effect.is_write() {
            self.cache.overdue_writes.remove(&sent.effect.target);
            for next_in_turn in self.writing.remove(&sent.effect.target).unwrap_or_default() {
                self.queue.wake(next_in_turn, now);
            }
        }
    }

    fn process_updates(&mut self, kind: &Kind, now: Timestamp) {
        let Some(updates) = self.cache.store_mut(kind).map(|store| store.take_updates()) else { return };
        for dependency in updates.dependencies {
            self.queue.wake_readers(dependency, now);
        }
        for id in updates.added {
            self.start_tasks(Some(kind), &id.key, now);
        }
        for id in updates.maybe_gone {
            self.send(None, Effect::new(id, Action::Read { receipt: 0 }), now);
        }
        for Malformed { object: id, uid, cause } in updates.malformed {
            let event = Event::warning_about(id, uid, "Malformed", format!("A field cannot be read: {cause}"));
            self.outputs.push(Output::Event(OutgoingEvent::new(event, ENGINE, now)));
        }
    }

    fn start_tasks(&mut self, subject: Option<&Kind>, key: &ObjectKey, now: Timestamp) {
        for (planner, _) in self.planners.iter().enumerate().filter(|(_, planner)| planner.subject.as_ref() == subject)
        {
            let id = *self.task_ids.entry((planner, key.clone())).or_insert_with(|| {
                self.serial += 1;
                let id = TaskId(self.serial);
                self.tasks.insert(id, Task::new(planner, key.clone()));
                self.queue.add(id);
                id
            });
            self.queue.wake(id, now);
        }
    }
}

#[cfg(test)]
mod tests;
