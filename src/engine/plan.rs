//! What a planner decides.

use super::{effect::Effect, event::Event};

/// A planner's decision: the requests and events to send now, and the reason `W` if the planner has to wait.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Plan<W> {
    /// The requests to send. They are sent in batches, and those of one batch go out in parallel. If two of them write
    /// the same object, only the first is sent, and then the planner runs again.
    pub effects: Vec<Effect>,
    /// These events describe a lasting state, so each is sent only if the planner's last plan lacked it.
    pub events: Vec<Event>,
    pub waiting: Option<W>,
}

impl<W> Plan<W> {
    pub fn idle() -> Self {
        Self { effects: Vec::new(), events: Vec::new(), waiting: None }
    }

    pub fn of(effect: impl Into<Option<Effect>>) -> Self {
        Self::idle().and(effect)
    }

    pub fn wait(reason: W) -> Self {
        Self { waiting: Some(reason), ..Self::idle() }
    }

    pub fn and(self, effect: impl Into<Option<Effect>>) -> Self {
        self.and_all(effect.into())
    }

    pub fn and_all(mut self, effects: impl IntoIterator<Item = Effect>) -> Self {
        self.effects.extend(effects);
        self
    }

    pub fn reporting(mut self, event: impl Into<Option<Event>>) -> Self {
        self.events.extend(event.into());
        self
    }

    pub fn map_wait<V>(self, convert: impl FnOnce(W) -> V) -> Plan<V> {
        Plan { effects: self.effects, events: self.events, waiting: self.waiting.map(convert) }
    }

    /// Whether there is nothing to do and nothing to wait for.
    pub fn is_done(&self) -> bool {
        self.effects.is_empty() && self.waiting.is_none()
    }
}

impl<W> FromIterator<Effect> for Plan<W> {
    fn from_iter<I: IntoIterator<Item = Effect>>(effects: I) -> Self {
        Self::idle().and_all(effects)
    }
}
