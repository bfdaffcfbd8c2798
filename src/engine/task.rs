//! One planner's work on one object: which effects of its plan go out now, and what came of them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    backoff::Failure,
    cache::Cache,
    dependency::fingerprint,
    effect::{Action, Effect, RetryKey},
    event::Event,
    memory::Memory,
    overdue::OVERDUE_AFTER,
    planner::Planner,
    refused::{RefusalRecord, RefusedRequest},
    request::Outcome,
    view::{BATCH_SIZE, Reads},
};
use crate::{
    api::{
        duration::after,
        meta::{ObjectKey, whole_milliseconds},
    },
    model::object::ObjectId,
};

/// At most this many retries are sent for one plan. They have a limit of their own, so they do not displace new work.
const RETRY_BATCH_SIZE: usize = 32;

pub(super) struct Task {
    /// The index of the task's planner in the core's list.
    pub planner: usize,
    pub key: ObjectKey,
    pub memory: Memory,
    /// How many requests the task is waiting for. Those that have taken longer than `OVERDUE_AFTER` are not counted
    /// here, and are kept in `memory`.
    pub unanswered: usize,
    /// The patches that the API server denied, and that the planner no longer asks for because it has picked another
    /// object (see `View::denied`). They are repeated as dry runs, to learn when the denial ends.
    passed_over: BTreeSet<RetryKey>,
    /// The refusal records that this task has put into the cache.
    recorded: BTreeMap<RetryKey, RefusalRecord>,
}

impl Task {
    pub fn new(planner: usize, key: ObjectKey) -> Self {
        let (memory, passed_over, recorded) = Default::default();
        Self { planner, key, memory, unanswered: 0, passed_over, recorded }
    }

    /// Returns the events that the last plan did not have, and remembers all of `events` for the next call.
    pub fn new_events(&mut self, events: Vec<Event>) -> impl Iterator<Item = Event> + use<> {
        let sent = std::mem::replace(&mut self.memory.events, events.iter().map(fingerprint).collect());
        events.into_iter().filter(move |event| !sent.contains(&fingerprint(event)))
    }

    /// Forgets the failures of effects that the new plan no longer has.
    ///
    /// The exception is a denied patch whose planner has since picked another object to patch, such as another host to
    /// claim (see `View::denied`). That failure is kept, so that the denial stays reported. A dry run of the patch is
    /// added to `effects`, to find out when the denial ends.
    pub fn review_failures(&mut self, effects: &mut Vec<Effect>, reads: &Reads, cache: &Cache) {
        if self.memory.failures.is_empty() {
            return;
        }
        let planned: BTreeMap<_, _> = effects.iter().map(|effect| (effect.retry_key(), effect)).collect();
        let mut dry_runs = Vec::new();
        self.memory.failures.retain(|key, failure| match planned.get(key) {
            Some(effect) => {
                failure.effect.waiter.clone_from(&effect.waiter);
                self.passed_over.remove(key);
                true
            }
            None if reads.is_partial => true,
            None => {
                let Effect { target, waiter, .. } = &failure.effect;
                let is_of_interest = failure.is_denial()
                    && reads.denied_kinds.contains(&target.kind)
                    && [target].into_iter().chain(waiter).all(|object| cache.contains(object));
                let dry_run = failure.effect.dry_run().filter(|_| is_of_interest);
                dry_run.map(|dry_run| dry_runs.push(Effect { waiter: waiter.clone(), ..dry_run })).is_some()
            }
        });
        self.passed_over.retain(|key| self.memory.failures.contains_key(key));
        self.passed_over.extend(dry_runs.iter().map(Effect::retry_key));
        effects.extend(dry_runs);
    }

    /// Picks the effects to send now. `may_send` is called last, and only for an effect that would otherwise be sent.
    pub fn select(
        &self,
        effects: Vec<Effect>,
        reads: &mut Reads,
        now: Timestamp,
        may_retry_hanging: bool,
        mut may_send: impl FnMut(&Effect) -> bool,
    ) -> Vec<Effect> {
        let (mut new, mut retries) = (Vec::new(), BTreeMap::new());
        for effect in effects {
            let key = effect.retry_key();
            match self.memory.failures.get(&key) {
                Some(failure) if now < failure.retry_at => reads.wake_at(failure.retry_at),
                Some(failure) if failure.has_hung && !may_retry_hanging => reads.wake_at(after(now, OVERDUE_AFTER)),
                Some(_) if retries.len() < RETRY_BATCH_SIZE && !retries.contains_key(&key) && may_send(&effect) => {
                    retries.insert(key, effect);
                }
                None if new.len() < BATCH_SIZE && may_send(&effect) => new.push(effect),
                _ => {}
            }
        }
        new.into_iter().chain(retries.into_values()).collect()
    }

    /// Stores an outcome in the task's memory, where its next plan sees it. Returns whether the request succeeded.
    pub fn record(
        &mut self,
        planner: &Planner,
        effect: &Effect,
        outcome: &Outcome,
        sent_at: Timestamp,
        now: Timestamp,
    ) -> bool {
        let (controller, object) = (planner.controller, &effect.target);
        match outcome {
            Outcome::Conflict => self.failure_of(effect).add_conflict(now),
            Outcome::Refused(refusal) | Outcome::Throttled(refusal) | Outcome::Unknown(refusal) => {
                let is_denial = matches!(outcome, Outcome::Refused(_));
                if self.failure_of(effect).add_refusal(refusal, is_denial, sent_at, now) {
                    tracing::warn!(controller, %object, "request failed: {refusal}");
                }
            }
            // No back-off is needed: the cache now knows that the object is gone, so the next plan will differ.
            Outcome::NotFound if effect.is_write() => {}
            Outcome::Object(_)
            | Outcome::Accepted
            | Outcome::Listed { .. }
            | Outcome::Discovered(_)
            | Outcome::NotFound => {
                tracing::debug!(controller, %object, "{}", effect.action);
                self.memory.failures.remove(&effect.retry_key());
                if let Action::Read { receipt } | Action::List { receipt, .. } = effect.action {
                    self.memory.receipts.push(receipt);
                }
                return true;
            }
        }
        false
    }

    fn failure_of(&mut self, effect: &Effect) -> &mut Failure {
        let failure = self.memory.failures.entry(effect.retry_key()).or_insert_with(|| Failure::new(effect.clone()));
        failure.effect.clone_from(effect);
        failure
    }

    /// Puts a record into the cache for each of the task's requests that the API server keeps refusing, and removes the
    /// records of the refusals that have ended.
    pub fn sync_refusal_records(&mut self, planner: &Planner, cache: &mut Cache) {
        let failures = self.memory.failures.iter().filter(|_| planner.records_refusals);
        let current: BTreeMap<_, _> =
            failures.filter_map(|(key, failure)| Some((*key, self.refusal_record(planner, *key, failure)?))).collect();
        for (_, ended) in self.recorded.iter().filter(|(key, _)| !current.contains_key(key)) {
            cache.remove(&ObjectId::of(ended));
        }
        for (_, changed) in current.iter().filter(|(key, record)| self.recorded.get(key) != Some(record)) {
            cache.put(changed.clone());
        }
        self.recorded = current;
    }

    fn refusal_record(&self, planner: &Planner, key: RetryKey, failure: &Failure) -> Option<RefusalRecord> {
        let refused = failure.refused.as_ref().filter(|refused| refused.is_lasting)?;
        let subject = || Some(ObjectId { kind: planner.subject.clone()?, key: self.key.clone() });
        let request = RefusedRequest {
            verb: failure.effect.action.verb(),
            target: refused.target.clone(),
            waiter: failure.effect.waiter.clone().or_else(subject).filter(|_| !self.passed_over.contains(&key)),
            controller: planner.controller.to_owned(),
            message: refused.refusal.to_string(),
            since: whole_milliseconds(refused.since),
        };
        Some(RefusalRecord::new(&format!("refusal-{:016x}", fingerprint((self.planner, &self.key, key))), request))
    }
}
