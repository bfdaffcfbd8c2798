//! What `why` has found out about one object.

use std::{fmt, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::{
    core::v1::{PersistentVolumeClaim, Pod},
    storage::v1::VolumeAttachment,
};

use crate::{
    api::{BareMetalHost, MachineConfigPool, duration},
    engine::ObjectId,
    model::reason::{Code, Reason},
};

/// How many refused requests, or waiting members of a group such as a workload's pods, are listed. The rest are only
/// counted.
pub(super) const MOST_LISTED: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    pub subject: ObjectId,
    /// The words that follow the object's kind and name in the summary, such as "is Ready".
    pub state: String,
    /// When that state began.
    pub since: Option<Timestamp>,
    pub forced_at: Option<Timestamp>,
    /// The `reason` field of a deleting Machine's condition `DeletionBlocked`, or of a PerformanceProfile's condition
    /// `Degraded`.
    pub condition_reason: Option<&'static str>,
    pub entries: Vec<Entry>,
    /// The blockers that can already be seen, and will hold up the object once the present wait is over.
    pub later: Vec<Reason>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Done(String),
    Forced(String),
    Waiting(Reason),
    Next(String),
}

impl Explanation {
    pub fn new(subject: ObjectId, state: impl fmt::Display) -> Self {
        Self {
            subject,
            state: state.to_string(),
            since: None,
            forced_at: None,
            condition_reason: None,
            entries: Vec::new(),
            later: Vec::new(),
        }
    }

    /// Adds reasons to wait. A refused request that is the root cause of several reasons is listed only once.
    pub fn add_waits(&mut self, reasons: impl IntoIterator<Item = Reason>) {
        let mut unlisted = 0;
        for reason in reasons {
            let root = reason.root_cause();
            let refusals: Vec<_> = self.waits().map(Reason::root_cause).filter(|it| it.code.is_refusal()).collect();
            match root.code.is_refusal() {
                true if refusals.iter().any(|listed| listed.message == root.message) => {}
                true if refusals.len() >= MOST_LISTED => unlisted += 1,
                _ => self.entries.push(Entry::Waiting(reason)),
            }
        }
        self.add_count(unlisted, "refused requests");
    }

    /// Adds the reasons of an object that this one waits for.
    pub(super) fn add_waits_of(&mut self, other: &ObjectId, reasons: impl IntoIterator<Item = Reason>) {
        self.add_waits(reasons.into_iter().map(|cause| dependency(other, cause)));
    }

    pub(super) fn add_count(&mut self, unlisted: usize, what: &str) {
        if unlisted > 0 {
            self.entries.push(Entry::Waiting(Reason::new(Code::More, format!("and {unlisted} more {what}"))));
        }
    }

    pub fn waits(&self) -> impl Iterator<Item = &Reason> {
        self.entries.iter().filter_map(|entry| if let Entry::Waiting(reason) = entry { Some(reason) } else { None })
    }

    pub(super) fn into_waits(self) -> Vec<Reason> {
        self.waits().cloned().collect()
    }

    /// Applies `change` to each reason to wait, both present and later.
    pub(super) fn map_waits(mut self, change: impl Fn(Reason) -> Reason) -> Self {
        let entries = self
            .entries
            .into_iter()
            .map(|it| if let Entry::Waiting(reason) = it { Entry::Waiting(change(reason)) } else { it });
        self.entries = entries.collect();
        self.later = self.later.into_iter().map(change).collect();
        self
    }

    /// Drops each wait that is also given as the cause of another wait, so that no sentence is printed twice.
    pub(super) fn without_repeats(mut self) -> Self {
        let causes: Vec<_> = self.waits().flat_map(|wait| wait.chain().skip(1)).cloned().collect();
        self.entries.retain(|entry| !matches!(entry, Entry::Waiting(wait) if causes.contains(wait)));
        self
    }
}

/// Makes a reason which says that an object waits for `other`, and that `other` in turn waits because of `cause`.
pub(super) fn dependency(other: &ObjectId, cause: Reason) -> Reason {
    Reason::new(Code::Dependency, format!("{}: {}", title(other), cause.message))
        .naming([other.clone()])
        .caused_by(cause)
}

/// How a sentence names an object, such as "host worker-1".
pub fn title(ObjectId { kind, key }: &ObjectId) -> String {
    match kind {
        _ if kind.is::<BareMetalHost>() => format!("host {}", key.name),
        _ if kind.is::<MachineConfigPool>() => format!("pool {}", key.name),
        _ if kind.is::<Pod>() => format!("pod {key}"),
        _ if kind.is::<PersistentVolumeClaim>() => format!("claim {key}"),
        // An attachment's name is a hash of 64 digits, so it is shortened.
        _ if kind.is::<VolumeAttachment>() => format!("attachment {:.12}", key.name),
        _ if ["apps/v1", "batch/v1"].contains(&&*kind.api_version) => format!("{} {key}", kind.name),
        _ => format!("{} {}", kind.name, key.name),
    }
}

/// The time between two moments, to the second.
pub(super) fn span(start: Timestamp, end: Timestamp) -> String {
    duration::format(Duration::from_secs(duration::between(start, end).as_secs()))
}
