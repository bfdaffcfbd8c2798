//! Records how much of the cluster's history has reached the emulator.
//!
//! The simulated network keeps this record. It is not read from the engine's cache, so that the simulation's invariant
//! checks can also catch a cache that loses updates.

use std::collections::BTreeMap;

use crate::{
    api::meta::ObjectKey,
    engine::{Kind, ObjectId},
};

#[derive(Clone, Default)]
pub struct Delivered(BTreeMap<Kind, OfKind>);

#[derive(Clone, Default)]
struct OfKind {
    /// Every write to this kind up to this resourceVersion has reached the emulator.
    complete_to: u64,
    /// The objects that replies have shown at a version later than `complete_to`, each with that version.
    ahead: BTreeMap<ObjectKey, u64>,
    /// How many times the watch has listed the kind.
    lists: u64,
}

impl Delivered {
    /// Returns the resourceVersion up to which the emulator has been told of this object's changes.
    pub fn version_of(&self, kind: &Kind, key: &ObjectKey) -> u64 {
        self.0.get(kind).map_or(0, |of_kind| of_kind.ahead.get(key).copied().unwrap_or(of_kind.complete_to))
    }

    pub fn lists_of(&self, kind: &Kind) -> u64 {
        self.0.get(kind).map_or(0, |of_kind| of_kind.lists)
    }

    pub fn count_list(&mut self, kind: &Kind) {
        self.0.entry(kind.clone()).or_default().lists += 1;
    }

    pub fn advance_kind(&mut self, kind: &Kind, version: u64) {
        let of_kind = self.0.entry(kind.clone()).or_default();
        of_kind.complete_to = of_kind.complete_to.max(version);
        of_kind.ahead.retain(|_, shown| *shown > version);
    }

    pub fn advance_object(&mut self, ObjectId { kind, key }: ObjectId, version: u64) {
        if version > self.version_of(&kind, &key) {
            self.0.entry(kind).or_default().ahead.insert(key, version);
        }
    }
}
