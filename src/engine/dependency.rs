//! What a plan has read, so that it is made again when that changes.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::api::{meta::ObjectKey, object::Kind};

/// An object, a kind or an index entry that a planner can read. It is a hash, so a collision costs one needless plan.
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
