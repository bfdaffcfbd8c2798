//! Identifies what a planner has read, so that the planner can run again when that data changes.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::{api::meta::ObjectKey, model::object::Kind};

/// A hash that identifies an object, a kind or an index entry that a planner can read. A collision only makes a planner
/// run once more than it needs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Dependency(u64);

impl Dependency {
    pub fn object(kind: &Kind, key: &ObjectKey) -> Self {
        Self(fingerprint((&kind.name, key)))
    }

    pub fn kind(kind: &Kind) -> Self {
        Self(fingerprint(&kind.name))
    }

    pub fn first_list(kind: &Kind) -> Self {
        Self(fingerprint((&kind.name, "first list")))
    }

    pub fn bucket(kind: &Kind, index: &str, value: u64) -> Self {
        Self(fingerprint((&kind.name, index, value)))
    }
}

pub(super) fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
