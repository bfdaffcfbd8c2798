//! What the engine remembers for one task (one planner's work on one object) between its plans.
//!
//! All of it may be lost in a crash: that costs a repeated read, event or delay, and nothing else.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    backoff::Failure,
    effect::{Effect, RetryKey},
    overdue::Overdue,
};

/// One task's memory. An entry is dropped as soon as the task makes a plan that does not use the entry.
#[derive(Default)]
pub(super) struct Memory {
    pub first_seen: BTreeMap<u64, Timestamp>,
    /// The hashes that identify the live reads which have been done for this task.
    pub receipts: Vec<u64>,
    pub failures: BTreeMap<RetryKey, Failure>,
    /// The hashes of the last plan's events, so that the next plan does not send the same events again.
    pub events: Vec<u64>,
    /// The task's requests that have taken so long that the engine has stopped waiting for them. Each stays here until
    /// it is answered, whereas an entry in the other fields is dropped as soon as a plan no longer uses it.
    pub overdue: Overdue,
}

impl Memory {
    /// Whether the last try at an effect has failed, or has been unanswered for longer than `OVERDUE_AFTER`.
    pub fn is_stuck(&self, key: RetryKey) -> bool {
        self.failures.contains_key(&key) || self.overdue.contains(key)
    }

    /// Whether the last try at an effect hung, which means that it failed only after `OVERDUE_AFTER` had passed. The
    /// next try is then likely to hang too.
    pub fn has_hung(&self, effect: &Effect) -> bool {
        self.failures.get(&effect.retry_key()).is_some_and(|failure| failure.has_hung)
    }
}
