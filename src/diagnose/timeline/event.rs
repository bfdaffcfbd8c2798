//! One line of the timeline.

use jiff::Timestamp;
use serde::Serialize;

use crate::diagnose::journal::{
    digest::{Attachment, Claim, Digest},
    history::{Gap, GapCause},
    subject::Subject,
};

/// A change to an object, an API request, a gap (a period in which the journal may have missed changes) or a snapshot's
/// restore.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub at: Timestamp,
    /// The object that changed, or `None` for a gap in the journal or for a snapshot's restore.
    #[serde(flatten)]
    pub object: Option<Subject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_version: Option<u64>,
    pub message: String,
    /// The phase or state that the object is in afterwards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    /// The object's previous state and its duration, if this change ended a state whose start was seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Span>,
    /// Whether a watch event reported the change. It is false for a change that was only found later in a list, and for
    /// an event that marks a gap in the journal.
    pub witnessed: bool,
    /// Whether the event is a request to the API server. `object` is then the bound pod that made the request.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_request: bool,
    /// The sort key: how many gaps in the journal came before, and then the resourceVersion.
    #[serde(skip)]
    pub(super) order: (usize, u64),
}

#[derive(Serialize)]
pub struct Span {
    pub state: String,
    pub milliseconds: u64,
}

impl Event {
    pub(super) fn gap((index, gap): (usize, &Gap)) -> Self {
        let message = match gap.cause {
            GapCause::EmulatorDown => "gap: the emulator was down".to_owned(),
            GapCause::JournalUnwritable => "gap: the journal could not be written".to_owned(),
            GapCause::WatchExpired(kind) => format!("gap: the watch on {kind}s lost its place"),
            GapCause::WatchesExpired => "gap: the watches lost their place, as when the API server restarts".to_owned(),
        };
        Self::of_journal(gap.ended, message, index + 1)
    }

    pub(super) fn of_journal(at: Timestamp, message: String, gaps: usize) -> Self {
        let order = (gaps, 0);
        Self {
            at,
            object: None,
            resource_version: None,
            message,
            state: None,
            ended: None,
            witnessed: false,
            is_request: false,
            order,
        }
    }

    pub(super) fn object_name(&self) -> String {
        match &self.object {
            None => "--".to_owned(),
            Some(Subject { kind, name, .. }) if kind == "BareMetalHost" => format!("host/{name}"),
            Some(Subject { kind, namespace, name, .. }) if kind == "Pod" => format!("pod/{namespace}/{name}"),
            Some(Subject { kind, namespace, name, .. }) if kind == Claim::KIND => format!("pvc/{namespace}/{name}"),
            // An attachment's name is a hash of 64 digits, so it is shortened.
            Some(Subject { kind, name, .. }) if kind == Attachment::KIND => format!("attachment/{name:.12}"),
            Some(Subject { kind, name, .. }) => format!("{}/{name}", kind.to_lowercase()),
        }
    }
}
