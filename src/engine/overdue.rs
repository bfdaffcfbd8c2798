//! Requests that the engine has stopped waiting for, such as those that a user's slow webhook holds up.
//!
//! An overdue write may still take effect. Its task is planned again meanwhile, but the new plan is carried out only if
//! it still asks for the same write. Such a plan stays correct even if the overdue write does take effect.

use std::{collections::BTreeMap, time::Duration};

use super::{
    cache::Cache,
    effect::{Action, Effect, Part, RetryKey},
};

/// A request is overdue after this long. It then no longer blocks its task, nor counts among the requests in flight.
pub(super) const OVERDUE_AFTER: Duration = Duration::from_secs(1);

/// The overdue requests of one task, keyed by `RetryKey` (which all tries at one effect share) and request number.
#[derive(Default)]
pub(super) struct Overdue(BTreeMap<(RetryKey, u64), Request>);

struct Request {
    effect: Effect,
    /// The UID and version that the cache had for the target when the request was sent.
    known: Option<(String, u64)>,
}

impl Overdue {
    pub fn add(&mut self, number: u64, effect: Effect, known: Option<(String, u64)>) {
        self.0.insert((effect.retry_key(), number), Request { effect, known });
    }

    pub fn remove(&mut self, number: u64, effect: &Effect) {
        self.0.remove(&(effect.retry_key(), number));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, key: RetryKey) -> bool {
        self.0.range((key, 0)..=(key, u64::MAX)).next().is_some()
    }

    /// Removes the effects that repeat an overdue request, which is one that the engine has stopped waiting for but
    /// that may still take effect. If the plan contradicts any overdue request, all of the plan's effects are removed.
    pub fn withhold(&self, effects: &mut Vec<Effect>, cache: &Cache) {
        if self.is_empty() {
            return;
        }
        let planned: BTreeMap<_, _> = effects.iter().map(|effect| (effect.retry_key(), &effect.action)).collect();
        let agrees = self.0.iter().all(|((key, _), request)| request.agrees_with(planned.get(key).copied(), cache));
        effects.retain(|effect| agrees && !self.contains(effect.retry_key()));
    }
}

impl Request {
    /// Whether a new plan is still correct if this overdue request takes effect. `planned` is the new plan's action
    /// with the same verb and target as this request, if the plan has one.
    fn agrees_with(&self, planned: Option<&Action>, cache: &Cache) -> bool {
        let Effect { target, action, .. } = &self.effect;
        let cached = cache.store(&target.kind).and_then(|store| store.identity(&target.key));
        // If the target has changed, the write has either taken effect already or can no longer meet its precondition.
        // Either way it cannot take effect later, so it cannot contradict the plan.
        let has_target_changed = cached != self.known.as_ref().map(|(uid, version)| (uid.as_str(), *version));
        match action {
            Action::Read { .. } | Action::List { .. } | Action::Discover { .. } | Action::DryRun(_) => true,
            // An overdue eviction never blocks a plan. A late eviction is safe, since the API server enforces
            // disruption budgets itself. Also, a Machine's deletion that has passed its deadline must go on even if an
            // eviction hangs.
            Action::Evict { .. } => true,
            // If the new plan patches this status at all, it counts as repeating the overdue patch. Comparing the two
            // patches would not work: a status contains the time at which it was planned, so they are never equal.
            Action::Patch(Part::Status, _) => has_target_changed || planned.is_some(),
            Action::Create(_)
            | Action::CreateAs { .. }
            | Action::Apply { .. }
            | Action::Patch(Part::Main, _)
            | Action::Delete { .. } => has_target_changed || planned == Some(action),
        }
    }
}
