//! What the engine remembers for one task between its plans.
//!
//! All of it may be lost in a crash: that costs a repeated read, event or delay, and nothing else.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{backoff::Failure, effect::RetryKey};

/// An entry is dropped by the first plan that no longer asks about it.
#[derive(Default)]
pub(super) struct Memory {
    pub first_seen: BTreeMap<u64, Timestamp>,
    /// One for each live read that was done.
    pub receipts: Vec<u64>,
    pub failures: BTreeMap<RetryKey, Failure>,
    /// The fingerprints of the last plan's events.
    pub events: Vec<u64>,
}
