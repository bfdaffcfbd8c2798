//! Prints an explanation as text or as JSON: the object's state, the cause, and the commands that resolve it.

use std::fmt;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    command::Addressing,
    explanation::{Entry, Explanation},
};
use crate::{
    engine::ObjectId,
    model::{
        reason::{Code, Reason},
        text::Page,
    },
};

/// The answer about one object. Its fields are the output of `why -o json`, so no release may remove or rename them.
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
    /// The blockers that will hold up the object once the present wait is over.
    later: Vec<PrintedReason>,
    /// The best command for the present wait: a fix if there is one, else a risky override, else a diagnostic command.
    release: Option<String>,
    #[serde(flatten)]
    remedies: Remedies,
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
    /// The messages of the causes that this reason's own message does not already include, with the root cause last.
    because: Vec<String>,
    remedies: Vec<String>,
}

/// The commands that are suggested to the user: safe fixes (`cures`), diagnostics (`probes`) and risky `overrides`.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Remedies {
    cures: Vec<String>,
    /// Diagnostic commands, which change nothing.
    probes: Vec<String>,
    overrides: Vec<Override>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
struct Override {
    command: String,
    risk: &'static str,
}

impl Answer {
    pub fn new(explanation: &Explanation, addressing: &Addressing) -> Self {
        let Explanation { subject, state, since, forced_at, condition_reason, entries, later } = explanation;
        let steps = entries.iter().map(|entry| match entry {
            Entry::Done(message) => Line::Done { message: message.clone() },
            Entry::Forced(message) => Line::Forced { message: message.clone() },
            Entry::Waiting(reason) => Line::Waiting(PrintedReason::new(reason, addressing)),
            Entry::Next(message) => Line::Next { message: message.clone() },
        });
        let (kind, name) = (subject.kind.name.to_string(), subject.key.name.clone());
        let Remedies { cures, probes, overrides } = Remedies::of(explanation.waits(), addressing);
        Self {
            summary: format!("{kind} {name} {state}."),
            kind,
            name,
            since: *since,
            forced_at: *forced_at,
            reason: *condition_reason,
            steps: steps.collect(),
            later: later.iter().map(|reason| PrintedReason::new(reason, addressing)).collect(),
            release: cures.into_iter().chain(overrides.into_iter().map(|it| it.command)).chain(probes).next(),
            remedies: Remedies::of(explanation.waits().chain(later), addressing),
        }
    }
}

impl Remedies {
    /// Collects the commands to suggest. Each reason gives the safe fix (cure) that is nearest to its root cause, and
    /// all of its diagnostic commands (probes) and risky commands (overrides).
    pub fn of<'a>(reasons: impl IntoIterator<Item = &'a Reason>, addressing: &Addressing) -> Self {
        let mut remedies = Self::default();
        for reason in reasons {
            let offered = reason.chain().collect_vec().into_iter().rev().flat_map(|link| &link.remedies);
            let (overrides, safe): (Vec<_>, Vec<_>) = offered.partition(|remedy| remedy.risk().is_some());
            let (probes, cures): (Vec<_>, Vec<_>) = safe.into_iter().partition(|it| it.is_probe());
            remedies.cures.extend(cures.first().and_then(|cure| addressing.line(cure)));
            remedies.probes.extend(probes.into_iter().filter_map(|probe| addressing.line(probe)));
            remedies.overrides.extend(
                overrides
                    .into_iter()
                    .filter_map(|it| Some(Override { command: addressing.line(it)?, risk: it.risk()? })),
            );
        }
        let Self { cures, probes, overrides } = remedies;
        let [cures, probes] = [cures, probes].map(|commands| commands.into_iter().unique().collect());
        Self { cures, probes, overrides: overrides.into_iter().unique().collect() }
    }

    pub fn page(&self) -> Page {
        let mut page = Page::from_iter(self.cures.iter().map(|command| format!("To release it: {command}")));
        page.extend(self.probes.iter().map(|command| format!("To learn more: {command}")));
        for Override { command, risk } in &self.overrides {
            page.extend([format!("Override, which risks {risk}:"), format!("  {command}")]);
        }
        page
    }
}

impl PrintedReason {
    fn new(reason: &Reason, addressing: &Addressing) -> Self {
        let untold = reason.chain().filter(|link| !link.tells_cause).filter_map(|link| link.cause.as_ref());
        Self {
            code: reason.code,
            message: reason.message.clone(),
            objects: reason.objects.clone(),
            since: reason.since,
            cause: reason.cause.as_ref().map(|cause| Box::new(Self::new(cause, addressing))),
            because: untold.map(|cause| cause.message.clone()).collect(),
            remedies: reason.remedies.iter().filter_map(|remedy| addressing.line(remedy)).collect(),
        }
    }

    fn lines(&self, state: &str) -> Vec<String> {
        let causes = self.because.iter().map(|cause| labelled("because", cause));
        [labelled(state, &self.message)].into_iter().chain(causes).collect()
    }
}

pub(super) fn labelled(state: &str, message: &str) -> String {
    format!("  {state:8} {message}")
}

impl Line {
    fn lines(&self) -> Vec<String> {
        match self {
            Self::Done { message } => vec![labelled("done", message)],
            Self::Forced { message } => vec![labelled("forced", message)],
            Self::Waiting(reason) => reason.lines("waiting"),
            Self::Next { message } => vec![labelled("next", message)],
        }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (next, past): (Vec<_>, Vec<_>) =
            self.steps.iter().partition(|it| matches!(it, Line::Next { .. }) && !self.later.is_empty());
        let mut page = Page::from_iter([&self.summary]);
        page.extend(past.into_iter().flat_map(Line::lines));
        page.extend(self.later.iter().flat_map(|reason| reason.lines("later")));
        page.extend(next.into_iter().flat_map(Line::lines));
        page.append(self.remedies.page());
        page.fmt(f)
    }
}
