//! An explanation as text and as JSON: the fact, the cause, the way out.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use super::{
    command,
    explanation::{Entry, Explanation},
};
use crate::{
    api::reason::{Code, Reason},
    engine::ObjectId,
};

/// Its fields are those of `why -o json`, and are kept in every release.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    kind: String,
    name: String,
    summary: String,
    since: Option<Timestamp>,
    forced_at: Option<Timestamp>,
    reason: Option<&'static str>,
    steps: Vec<Line>,
    /// A command that would end the wait.
    release: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
enum Line {
    Done { message: String },
    Forced { message: String },
    Waiting(PrintedReason),
    Next { message: String },
}

#[derive(Clone, Debug, Serialize)]
struct PrintedReason {
    code: Code,
    message: String,
    objects: Vec<ObjectId>,
    since: Option<Timestamp>,
    cause: Option<Box<PrintedReason>>,
    remedies: Vec<String>,
}

impl Answer {
    /// `cluster_flags` are what a user adds to one of fauxmetal's commands to choose this cluster.
    pub fn new(explanation: &Explanation, cluster_flags: &[String]) -> Self {
        let Explanation { subject, state, since, forced_at, condition_reason, entries } = explanation;
        let steps = entries.iter().map(|entry| match entry {
            Entry::Done(message) => Line::Done { message: message.clone() },
            Entry::Forced(message) => Line::Forced { message: message.clone() },
            Entry::Waiting(reason) => Line::Waiting(PrintedReason::new(reason, cluster_flags)),
            Entry::Next(message) => Line::Next { message: message.clone() },
        });
        let (kind, name) = (subject.kind.name.to_string(), subject.key.name.clone());
        Self {
            summary: format!("{kind} {name} {state}."),
            kind,
            name,
            since: *since,
            forced_at: *forced_at,
            reason: *condition_reason,
            steps: steps.collect(),
            release: explanation.remedy().and_then(|remedy| command::line(remedy, cluster_flags)),
        }
    }
}

impl PrintedReason {
    fn new(reason: &Reason, cluster_flags: &[String]) -> Self {
        Self {
            code: reason.code,
            message: reason.message.clone(),
            objects: reason.objects.clone(),
            since: reason.since,
            cause: reason.cause.as_ref().map(|cause| Box::new(Self::new(cause, cluster_flags))),
            remedies: reason.remedies.iter().filter_map(|remedy| command::line(remedy, cluster_flags)).collect(),
        }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.summary)?;
        for line in &self.steps {
            let (state, message) = match line {
                Line::Done { message } => ("done", message),
                Line::Forced { message } => ("forced", message),
                Line::Waiting(reason) => ("waiting", &reason.message),
                Line::Next { message } => ("next", message),
            };
            writeln!(f, "  {state:8} {message}")?;
        }
        self.release.iter().try_for_each(|command| writeln!(f, "To release it: {command}"))
    }
}
