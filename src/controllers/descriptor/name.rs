//! The names of controllers, as `--disable` takes them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// A controller's name. It must never change, because users' scripts and stored clusters contain it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(&'static str);

impl Name {
    pub const fn new(name: &'static str) -> Self {
        Self(name)
    }

    pub fn as_str(self) -> &'static str {
        self.0
    }
}

/// The controllers that are switched off, so that users can run their own controllers instead.
///
/// The names are plain strings, because a stored cluster may name a controller that only another release has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Disabled(BTreeSet<String>);

impl Disabled {
    pub fn contains(&self, name: Name) -> bool {
        self.0.contains(name.0)
    }
}

impl FromIterator<Name> for Disabled {
    fn from_iter<I: IntoIterator<Item = Name>>(names: I) -> Self {
        Self(names.into_iter().map(|name| name.0.to_owned()).collect())
    }
}
