//! The engine's decisions: what to plan, what to send and when to try again. It does no I/O and reads no clock.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::Duration,
};

use jiff::Timestamp;

use super::{
    cache::{Cache, Malformed},
    effect::{Action, Effect},
    event::{Event, OutgoingEvent},
    planner::{ENGINE, Planner},
    publish,
    queue::{Queue, TaskId},
    refused::RefusalRecord,
    request::{Outcome, Refusal},
    task::Task,
    view::View,
    watch::{Change, Watch},
};
use crate::api::{
    duration::after,
    meta::{Meta, ObjectKey},
    object::{Kind, ObjectId},
};

/// Nothing is planned while this many requests are unanswered, so plans are made from the newest state.
const MAX_IN_FLIGHT: usize = 16;
/// What a debounced planner's pause grows by, for each object that it read.
const PAUSE_PER_OBJECT: Duration = Duration::from_micros(20);
const READ_BACK_RETRY: Duration = Duration::from_millis(250);

/// Something that happened.
#[derive(Clone, Debug)]
pub enum Input {
    Watched(Kind, Change),
    /// The outcome of the [`Output::Request`] with this number.
    Answered(u64, Outcome),
}

/// Something for the driver to do.
#[derive(Clone, Debug)]
pub enum Output {
    /// Must be answered, exactly once.
    Request(u64, Effect),
    Event(OutgoingEvent),
    /// One more kind to report on, from now on.
    Watch(Watch),
}

/// A request from its sending until the cache shows its result.
struct PendingRequest {
    /// None for the engine's own reads.
    task: Option<TaskId>,
    effect: Effect,
    sent_at: Timestamp,
    /// The UID and version that the cache had for the target when the request was sent.
    known: Option<(String, u64)>,
    /// How often the target's kind had been listed by then.
    lists: u64,
    /// The request itself is over, and the target is being read to learn what became of it.
    is_reading_back: bool,
}

pub struct Core {
    planners: Vec<Planner>,
    cache: Cache,
    queue: Queue,
    tasks: HashMap<TaskId, Task>,
    task_ids: HashMap<(usize, ObjectKey), TaskId>,
    pending: HashMap<u64, PendingRequest>,
    /// The objects that are being written, each with the tasks that want to write it next. Taking
    /// turns spares the API server a conflict between two of our own planners.
    writing: BTreeMap<ObjectId, Vec<TaskId>>,
    /// Read-backs that failed, in the order in which they are due again.
    retries: VecDeque<(Timestamp, PendingRequest)>,
    serial: u64,
    outputs: Vec<Output>,
}

impl Core {
    pub fn new(watches: &[Watch], mut planners: Vec<Planner>) -> Self {
        planners.extend(publish::planners());
        let (queue, tasks, task_ids, pending, writing, retries, outputs) = Default::default();
        let mut cache = Cache::new(watches);
        cache.add_unwatched::<RefusalRecord>();
        let mut core = Self { planners, cache, queue, tasks, task_ids, pending, writing, retries, serial: 0, outputs };
        core.start_tasks(None, &ObjectKey::default(), Timestamp::UNIX_EPOCH);
        core
    }

    /// Takes in what has happened and says what to do. Call it again by [`Self::next_alarm`], with no input if need be.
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
                    if let Some(sent) = self.pending.remove(&number) {
                        self.answered(sent, outcome, now);
                    }
                }
            }
        }
        while let Some((_, sent)) = self.retries.pop_front_if(|(due, _)| *due <= now) {
            self.read_back(sent);
        }
        self.queue.wake_due(now);
        while self.is_synced()
            && self.pending.len() < MAX_IN_FLIGHT
            && let Some(task) = self.queue.pop()
        {
            self.plan(task, now);
        }
        std::mem::take(&mut self.outputs)
    }

    /// The object that the reply to an unanswered request will show as it is stored. None for a dry run, whose reply
    /// has the stored resourceVersion and a content that was never stored.
    pub fn stored_target_of(&self, request: u64) -> Option<&ObjectId> {
        let Effect { target, action, .. } = &self.pending.get(&request)?.effect;
        (!matches!(action, Action::DryRun(_))).then_some(target)
    }

    pub fn next_alarm(&self) -> Option<Timestamp> {
        self.queue.next_alarm().into_iter().chain(self.retries.front().map(|(due, _)| *due)).min()
    }

    /// For when the process has not run for a while, as on a laptop that slept. Whatever it was waiting for has had
    /// no time to happen either, so the delays that count from [`View::first_seen`] begin anew, as after a restart.
    pub fn restart_delays(&mut self) {
        self.tasks.values_mut().for_each(|task| task.memory.first_seen.clear());
    }

    /// Nothing is planned until every kind has been listed.
    pub fn is_synced(&self) -> bool {
        self.cache.is_synced()
    }

    pub fn view(&self, now: Timestamp) -> View<'_> {
        View::new(&self.cache, None, now)
    }

    fn plan(&mut self, id: TaskId, now: Timestamp) {
        // A task with requests in flight is woken again by the last answer.
        let Some(task) = self.tasks.get_mut(&id).filter(|task| task.unanswered == 0) else { return };
        let planner = &self.planners[task.planner];
        let view = View::new(&self.cache, Some(&task.memory), now);
        let Some(mut plan) = planner.plan(&view, &task.key) else { return self.end_task(id, now) };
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
        self.outputs.extend(events.map(|event| Output::Event(OutgoingEvent::new(event, planner.reporter, now))));

        task.review_failures(&mut plan.effects, &reads, &self.cache);
        task.sync_refusal_records(planner, &mut self.cache);
        let due = task.select(plan.effects, &mut reads, now, |effect| match self.writing.get_mut(&effect.target) {
            Some(next_in_turn) => {
                next_in_turn.push(id);
                false
            }
            None => {
                self.writing.extend(effect.is_write().then(|| (effect.target.clone(), Vec::new())));
                true
            }
        });
        task.unanswered = due.len();
        let pause = planner.debounce.map(|pause| pause + PAUSE_PER_OBJECT * reads.objects);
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
        self.dispatch(PendingRequest { task, effect, sent_at, known: None, lists: 0, is_reading_back: false }, request);
    }

    fn read_back(&mut self, sent: PendingRequest) {
        let request = Effect::new(sent.effect.target.clone(), Action::Read { receipt: 0 });
        self.dispatch(PendingRequest { is_reading_back: true, ..sent }, request);
    }

    fn dispatch(&mut self, mut sent: PendingRequest, request: Effect) {
        if let Some(store) = self.cache.store(&request.target.kind) {
            sent.known = store.identity(&request.target.key).map(|(uid, version)| (uid.to_owned(), version));
            sent.lists = store.lists;
        }
        self.serial += 1;
        self.pending.insert(self.serial, sent);
        self.outputs.push(Output::Request(self.serial, request));
    }

    fn answered(&mut self, mut sent: PendingRequest, outcome: Outcome, now: Timestamp) {
        let target = sent.effect.target.clone();
        if let (Action::Discover { namespace }, Outcome::Discovered(kind)) = (&sent.effect.action, &outcome) {
            let watch = Watch::discovered(kind.clone(), namespace);
            if self.cache.add(&watch) {
                self.outputs.push(Output::Watch(watch));
            }
        }
        // A list since then may have passed over the object's deletion, and the answer would bring it back.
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
            // The read is not recorded as done, so the planner asks again.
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
        if needs_reading_back { self.read_back(sent) } else { self.finish(sent, now) }
    }

    /// Puts an answer into the cache. A success that changed nothing there becomes a refusal, or the
    /// planner would repeat the request at full speed.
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

    /// Tells the task, and sends the events that were waiting for the request to succeed.
    fn record(&mut self, sent: &mut PendingRequest, outcome: &Outcome, now: Timestamp) {
        let Some(task) = sent.task.and_then(|id| self.tasks.get_mut(&id)) else { return };
        let planner = &self.planners[task.planner];
        if task.record(planner, &sent.effect, outcome, sent.sent_at, now) {
            let events = sent.effect.events.drain(..).map(|event| OutgoingEvent::new(event, planner.reporter, now));
            self.outputs.extend(events.map(Output::Event));
        }
    }

    fn finish(&mut self, sent: PendingRequest, now: Timestamp) {
        if let Some(id) = sent.task
            && let Some(task) = self.tasks.get_mut(&id)
        {
            task.unanswered -= 1;
            if task.unanswered == 0 {
                self.queue.wake(id, now);
            }
        }
        if sent.effect.is_write() {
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
