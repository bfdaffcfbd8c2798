//! Tracks which kinds could be listed in full. A missing object proves something only if its kind was listed in full.

use std::collections::HashMap;

use crate::engine::Coverage;

/// How much of each kind could be listed. A kind without an entry is known in full.
#[derive(Clone, Default)]
pub struct Knowledge(HashMap<&'static str, Coverage>);

impl Knowledge {
    pub fn has_all(&self, kind: &str) -> bool {
        self.0.get(kind).is_none_or(Coverage::is_complete)
    }

    pub fn has_all_in(&self, kind: &str, namespace: &str) -> bool {
        self.0.get(kind).is_none_or(|coverage| coverage.includes(namespace))
    }
}

impl FromIterator<(&'static str, Coverage)> for Knowledge {
    fn from_iter<I: IntoIterator<Item = (&'static str, Coverage)>>(kinds: I) -> Self {
        Self(kinds.into_iter().collect())
    }
}
