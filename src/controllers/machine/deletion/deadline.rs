//! Decides when a deletion stops waiting and overrides its blocker.

use jiff::Timestamp;

use crate::{
    api::{
        Machine,
        duration::{DurationError, Limit},
        keys,
        meta::Meta,
    },
    controllers::machine::blocker::Blocker,
    engine::{Event, View},
};

/// A deletion's deadline. It is counted from the Machine's `deletionTimestamp`, so a restart does not move it.
pub struct Deadline {
    /// When the deadline passes, or `None` if it is set to `never`.
    pub at: Option<Timestamp>,
    unreadable: Option<DurationError>,
}

impl Deadline {
    pub fn of(view: &View, machine: &Machine) -> Self {
        let own = machine.annotation(keys::DELETION_DEADLINE).map(str::parse::<Limit>).transpose();
        let limit = own.clone().ok().flatten().unwrap_or_else(|| view.settings().deletion_deadline);
        Self { at: machine.deleted_at().and_then(|deleted| limit.counted_from(deleted)), unreadable: own.err() }
    }

    /// Whether the deadline now overrides a blocker that has lasted since `since`.
    pub(super) fn overrides(&self, view: &View, blocker: &Blocker, since: Timestamp) -> bool {
        self.at.is_some_and(|at| view.has_reached(at))
            && blocker.force_grace().is_some_and(|grace| view.has_elapsed(since, grace))
    }

    pub(super) fn complaint(&self, machine: &Machine) -> Option<Event> {
        let message =
            format!("{}: {}; the cluster's deadline applies", keys::DELETION_DEADLINE, self.unreadable.as_ref()?);
        Some(Event::warning(machine, "InvalidAnnotationValue", message))
    }
}
