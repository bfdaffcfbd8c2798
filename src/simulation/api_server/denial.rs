//! Makes the API server keep refusing some of the emulator's writes, as an admission policy or a quota would.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
};

use itertools::Itertools;
use jiff::Timestamp;

use crate::engine::{Kind, ObjectId, Verb};

/// Refuses some verbs on some objects of one kind.
#[derive(Clone, Debug)]
pub struct Denial {
    pub verbs: Vec<Verb>,
    pub kind: Kind,
    pub names: Names,
}

#[derive(Clone, Debug)]
pub enum Names {
    Exactly(BTreeSet<String>),
    /// Matches names by their prefix, which also covers names that have yet to be generated.
    StartingWith(String),
}

impl Denial {
    fn covers(&self, verb: Verb, ObjectId { kind, key }: &ObjectId) -> bool {
        let is_named = match &self.names {
            Names::Exactly(names) => names.contains(&key.name),
            Names::StartingWith(prefix) => key.name.starts_with(prefix),
        };
        is_named && self.kind == *kind && self.verbs.contains(&verb)
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {} ", self.verbs, self.kind.name)?;
        match &self.names {
            Names::Exactly(names) => write!(f, "{}", names.iter().format(", ")),
            Names::StartingWith(prefix) => write!(f, "{prefix}*"),
        }
    }
}

#[derive(Default)]
pub struct Denials {
    pub standing: Vec<Denial>,
    /// When each write was last refused. The simulation's invariant checks accept a delay only if a write really was
    /// refused, and not merely because the server would have refused it.
    last_refused: HashMap<(ObjectId, Verb), Timestamp>,
}

impl Denials {
    /// Returns whether the server is set to refuse this write. If so, `now` is stored in `last_refused`.
    pub fn refuse(&mut self, verb: Verb, target: &ObjectId, now: Timestamp) -> bool {
        let is_denied = self.standing.iter().any(|denial| denial.covers(verb, target));
        if is_denied {
            self.last_refused.insert((target.clone(), verb), now);
        }
        is_denied
    }

    /// Returns when one of `verbs` was last refused on any object of this kind whose name satisfies `fits`.
    pub fn last_refusal(&self, kind: &Kind, fits: impl Fn(&str) -> bool, verbs: &[Verb]) -> Option<Timestamp> {
        let refusals = self.last_refused.iter();
        let matching =
            refusals.filter(|((id, verb), _)| verbs.contains(verb) && id.kind == *kind && fits(&id.key.name));
        matching.map(|(_, at)| *at).max()
    }
}
