//! The waits of all objects as one flat list, which `status` prints.

use jiff::Timestamp;
use serde::Serialize;

use super::{explanation::Explanation, survey::root_statement};
use crate::{
    api::NAMESPACE,
    engine::ObjectId,
    model::{
        reason::{Code, Reason},
        text::Page,
    },
};

/// One wait of one object. Its fields are an entry of `waiting` in `status -o json`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    pub kind: String,
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub reason: String,
    pub code: Code,
    pub objects: Vec<ObjectId>,
    pub since: Option<Timestamp>,
    pub root_cause: RootCause,
}

/// The root cause of a wait, with the code and the message under which `why` groups that wait when it is asked about
/// the whole cluster.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RootCause {
    pub code: Code,
    pub message: String,
    /// Whether the wait's own message already states this root cause.
    #[serde(skip)]
    is_told: bool,
}

impl Waiting {
    pub(super) fn all_of(explanation: &Explanation) -> impl Iterator<Item = Self> {
        explanation.waits().map(|wait| Self::new(&explanation.subject, wait))
    }

    fn new(subject: &ObjectId, wait: &Reason) -> Self {
        let is_told = wait.chain().all(|link| link.cause.is_none() || link.tells_cause);
        Self {
            kind: subject.kind.name.to_string(),
            name: subject.key.name.clone(),
            namespace: subject.key.namespace.clone(),
            reason: wait.message.clone(),
            code: wait.code,
            objects: wait.objects.clone(),
            since: wait.since,
            root_cause: RootCause { code: wait.root_cause().code, message: root_statement(subject, wait), is_told },
        }
    }

    /// Formats the wait as one line, and adds a second line for the root cause unless the first already states it.
    pub fn page(&self) -> Page {
        let Self { kind, name, namespace, reason, root_cause, .. } = self;
        let place = if ["", NAMESPACE].contains(&namespace.as_str()) { String::new() } else { format!("{namespace}/") };
        let mut page = Page::from_iter([format!("{kind} {place}{name}: {reason}")]);
        page.extend((!root_cause.is_told).then(|| format!("  because {}", root_cause.message)));
        page
    }
}
