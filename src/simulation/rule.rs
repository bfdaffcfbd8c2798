//! Defines what a rule is, and what it is given to judge. The rules themselves are in [`rules`](mod@super::rules).
//!
//! A rule is a function that checks one invariant of the simulated cluster. It says what is wrong, or returns `None`
//! where it holds or does not apply.

use std::{ops::Deref, time::Duration};

use jiff::Timestamp;

use super::{
    api_server::denial::Denials,
    history::{ClusterState, Write, WriteHistory},
    objects::consumer_of,
};
use crate::{
    api::{BareMetalHost, Machine, meta::Meta},
    engine::{Kind, Object, Verb},
};

/// A refused request is tried again within this time.
pub const RETRY_PERIOD: Duration = Duration::from_secs(6);

pub type WriteRule = (&'static str, fn(&EmulatorWrite) -> Option<String>);
pub type StateRule = (&'static str, fn(&Present) -> Option<String>);

/// Lists rules, and names each after its function.
macro_rules! rules {
    ($($rule:ident),* $(,)?) => { &[$((stringify!($rule), $rule)),*] };
}
pub(super) use rules;

/// The rules (invariant checks) on one topic, such as hosts or faults, grouped by when they are run.
pub struct RuleSet {
    pub at_every_write: &'static [WriteRule],
    /// These rules check time limits, once in every simulated second in which something happens.
    pub every_second: &'static [StateRule],
    /// These rules are checked once every lifecycle hook, disruption budget and other obstacle is removed and the
    /// cluster has stopped changing: first while the API server still refuses the writes that the scenario told it to,
    /// and again after it accepts them all.
    pub once_converged: &'static [StateRule],
}

/// A write by the emulator.
pub struct EmulatorWrite<'a> {
    write: &'a Write,
    /// The true state just before the write.
    pub cluster: ClusterState<'a>,
    /// The cluster as the emulator knew it from watches and replies when it sent the request.
    pub seen: ClusterState<'a>,
}

impl<'a> EmulatorWrite<'a> {
    pub fn of(write: &'a Write, history: &'a WriteHistory) -> Option<Self> {
        let cluster = history.present().at(write.version - 1);
        Some(Self { write, cluster, seen: cluster.seen_before(write)? })
    }

    /// Whether `fact` holds both in the true state and in the state that the emulator had seen. Rules use this for
    /// objects other than the written object, since the emulator's view of those may be stale: it is not to blame for
    /// missing a change that had not reached it, or for ignoring something that had stopped being true.
    pub fn is_true_and_seen(&self, fact: impl Fn(ClusterState<'a>) -> bool) -> bool {
        fact(self.cluster) && fact(self.seen)
    }

    /// Returns the host and its Machine, if this write asks for a claimed host to be wiped or powered off.
    pub fn teardown(&self) -> Option<(&'a BareMetalHost, &'a Machine)> {
        let (before, after) = self.write.update::<BareMetalHost>()?;
        let is_wiped = before.spec.custom_deploy.is_some() && after.spec.custom_deploy.is_none();
        let is_stopped = before.spec.online && !after.spec.online;
        Some((before, consumer_of(self.cluster, before).filter(|_| is_wiped || is_stopped)?))
    }
}

impl Deref for EmulatorWrite<'_> {
    type Target = Write;

    fn deref(&self) -> &Write {
        self.write
    }
}

/// The input of a `StateRule`: the cluster's present state, the writes that were refused, and the clock.
pub struct Present<'a> {
    pub cluster: ClusterState<'a>,
    pub denials: &'a Denials,
    pub now: Timestamp,
    /// The time from which the emulator is running and its messages arrive promptly.
    pub undisturbed_from: Timestamp,
}

impl Present<'_> {
    /// Whether more than `limit` has passed since `start`. If the emulator was down or the network was delaying or
    /// losing messages after `start`, the time counts from when both had recovered.
    pub fn is_overdue(&self, start: Timestamp, limit: Duration) -> bool {
        self.now > start.max(self.undisturbed_from) + limit
    }

    /// Works like [`Self::is_overdue`], but if a write was refused at the time `refusal`, then `limit` must also have
    /// passed since the retry of that write was due.
    pub fn is_overdue_after(&self, start: Timestamp, refusal: Option<Timestamp>, limit: Duration) -> bool {
        self.is_overdue(start, limit) && refusal.is_none_or(|at| self.is_overdue(at, RETRY_PERIOD + limit))
    }

    pub fn last_refusal<K: Object>(&self, object: &K, verbs: &[Verb]) -> Option<Timestamp> {
        self.last_refusal_by_name::<K>(object.short_name(), verbs)
    }

    pub fn last_refusal_by_name<K: Object>(&self, name: &str, verbs: &[Verb]) -> Option<Timestamp> {
        self.denials.last_refusal(&Kind::of::<K>(), |refused| refused == name, verbs)
    }

    /// Whether the time `refusal`, at which a write was last refused, is so recent that the emulator is still retrying
    /// the write. An older refusal does not justify a delay.
    pub fn still_holds(&self, refusal: Option<Timestamp>) -> bool {
        refusal.is_some_and(|at| !self.is_overdue(at, RETRY_PERIOD))
    }

    pub fn is_refused<K: Object>(&self, object: &K, verbs: &[Verb]) -> bool {
        self.still_holds(self.last_refusal(object, verbs))
    }

    /// Whether the API server is still refusing to create some `K` whose name starts with `prefix`.
    pub fn is_creation_refused<K: Object>(&self, prefix: &str) -> bool {
        self.still_holds(self.denials.last_refusal(&Kind::of::<K>(), |name| name.starts_with(prefix), &[Verb::Create]))
    }
}
