//! The failed requests of one task (one planner's work on one object), and when each request is tried again.

use std::time::Duration;

use jiff::Timestamp;

use super::{effect::Effect, overdue::OVERDUE_AFTER, request::Refusal};
use crate::{
    api::duration::{after, between},
    model::object::ObjectId,
};

const FIRST_DELAY: Duration = Duration::from_millis(25);
/// The longest pause between retries of a refused request. Once the server would accept the request, it is sent again
/// within this time.
const LONGEST_REFUSAL_DELAY: Duration = Duration::from_secs(5);
const LONGEST_CONFLICT_DELAY: Duration = Duration::from_millis(800);
/// A request's first conflicts, up to this many, are retried without a delay. A conflict only means that the cache was
/// behind, and the engine reads the object again before it retries.
const CONFLICTS_WITHOUT_DELAY: u32 = 2;
/// Users are told of a refusal once it has lasted this long. Shorter refusals are not worth reporting. One example is
/// an eviction that is refused because a disruption budget's status has not caught up yet.
const LASTING: Duration = Duration::from_millis(300);

/// The failed attempts at one request since it last succeeded.
pub(super) struct Failure {
    /// The effect that was sent in the last try.
    pub effect: Effect,
    pub retry_at: Timestamp,
    /// The latest failure other than a conflict, or `None` if every try ended in a conflict.
    pub refused: Option<Refused>,
    /// Whether the last attempt hung: it was refused only after `OVERDUE_AFTER` had passed.
    pub has_hung: bool,
    conflicts: u32,
}

pub(super) struct Refused {
    pub refusal: Refusal,
    /// The object that `refusal` is about. It can differ from `effect`'s target, since an object with a generated name
    /// has a new name in each try.
    pub target: ObjectId,
    pub since: Timestamp,
    /// Whether the server has rejected the request itself. This is false if the server was only busy or unreachable.
    pub is_denial: bool,
    pub is_lasting: bool,
    count: u32,
}

impl Failure {
    pub fn new(effect: Effect) -> Self {
        Self { effect, retry_at: Timestamp::MIN, refused: None, has_hung: false, conflicts: 0 }
    }

    pub fn add_conflict(&mut self, now: Timestamp) {
        let delay = self.conflicts.checked_sub(CONFLICTS_WITHOUT_DELAY).map_or(Duration::ZERO, doubled);
        self.retry_at = after(now, delay.min(LONGEST_CONFLICT_DELAY));
        self.conflicts = self.conflicts.saturating_add(1);
    }

    /// Records a refusal and schedules the next try. Returns whether the server's message differs from the last one.
    pub fn add_refusal(&mut self, refusal: &Refusal, is_denial: bool, sent_at: Timestamp, now: Timestamp) -> bool {
        let target = &self.effect.target;
        // An object with a generated name has a new name in each try, so messages are compared without the name.
        let without_name = |refusal: &Refusal, target: &ObjectId| refusal.0.replace(&target.key.name, "");
        let is_new = (self.refused.as_ref())
            .is_none_or(|last| without_name(&last.refusal, &last.target) != without_name(refusal, target));
        let (since, count) = self.refused.as_ref().map_or((sent_at, 0), |last| (last.since, last.count));
        let (refusal, target) = match self.refused.take() {
            Some(last) if !is_new => (last.refusal, last.target),
            _ => (refusal.clone(), target.clone()),
        };
        let is_lasting = between(since, now) >= LASTING;
        self.refused = Some(Refused { refusal, target, since, is_denial, is_lasting, count: count.saturating_add(1) });
        self.has_hung = between(sent_at, now) >= OVERDUE_AFTER;
        self.retry_at = after(now, doubled(count).min(LONGEST_REFUSAL_DELAY));
        is_new
    }

    pub fn is_denial(&self) -> bool {
        self.refused.as_ref().is_some_and(|refused| refused.is_denial)
    }
}

fn doubled(times: u32) -> Duration {
    FIRST_DELAY.saturating_mul(2_u32.saturating_pow(times))
}
