//! An explanation as text and as JSON: the fact, the cause, the way out.

use std::fmt;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    command::Addressing,
    explanation::{Entry, Explanation},
};
use crate::{
    api::reason::{Code, Reason, Remedy},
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
    /// What will hold it once the present wait is over.
    later: Vec<PrintedReason>,
    /// A command that would end the present wait: a cure if there is one, and else an override.
    release: Option<String>,
    #[serde(flatten)]
    ways: Ways,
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
    /// The messages of the causes that this one's does not tell, the root last.
    because: Vec<String>,
    remedies: Vec<String>,
}

/// What can be done about some reasons.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Ways {
    cures: Vec<String>,
    /// Commands that change nothing, and tell more.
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
        let Ways { cures, probes, overrides } = Ways::of(explanation.waits(), addressing);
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
            ways: Ways::of(explanation.waits().chain(later), addressing),
        }
    }
}

impl Ways {
    /// Of each reason the cure that is nearest to the root, and its overrides.
    pub fn of<'a>(reasons: impl IntoIterator<Item = &'a Reason>, addressing: &Addressing) -> Self {
        let mut ways = Self::default();
        for reason in reasons {
            let remedies = reason.chain().collect_vec().into_iter().rev().flat_map(|link| &link.remedies);
            let (overrides, safe): (Vec<_>, Vec<_>) = remedies.partition(|remedy| remedy.risk().is_some());
            let (probes, cures): (Vec<_>, Vec<_>) =
                safe.into_iter().partition(|it| matches!(it, Remedy::ReadLog { .. } | Remedy::Inspect { .. }));
            ways.cures.extend(cures.first().and_then(|cure| addressing.line(cure)));
            ways.probes.extend(probes.into_iter().filter_map(|probe| addressing.line(probe)));
            ways.overrides.extend(
                overrides
                    .into_iter()
                    .filter_map(|it| Some(Override { command: addressing.line(it)?, risk: it.risk()? })),
            );
        }
        let Self { cures, probes, overrides } = ways;
        let [cures, probes] = [cures, probes].map(|commands| commands.into_iter().unique().collect());
        Self { cures, probes, overrides: overrides.into_iter().unique().collect() }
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

    fn write(&self, f: &mut fmt::Formatter<'_>, state: &str) -> fmt::Result {
        line(f, state, &self.message)?;
        self.because.iter().try_for_each(|cause| line(f, "because", cause))
    }
}

/// Messages come from API objects, and must not steer the terminal.
pub(super) fn line(f: &mut fmt::Formatter<'_>, state: &str, message: &str) -> fmt::Result {
    writeln!(f, "  {state:8} {}", message.replace(char::is_control, " "))
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.summary)?;
        let (next, past): (Vec<_>, Vec<_>) =
            self.steps.iter().partition(|it| matches!(it, Line::Next { .. }) && !self.later.is_empty());
        let write = |f: &mut fmt::Formatter<'_>, step: &Line| match step {
            Line::Done { message } => line(f, "done", message),
            Line::Forced { message } => line(f, "forced", message),
            Line::Waiting(reason) => reason.write(f, "waiting"),
            Line::Next { message } => line(f, "next", message),
        };
        past.into_iter().try_for_each(|step| write(f, step))?;
        self.later.iter().try_for_each(|reason| reason.write(f, "later"))?;
        next.into_iter().try_for_each(|step| write(f, step))?;
        self.ways.fmt(f)
    }
}

impl fmt::Display for Ways {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cures.iter().try_for_each(|command| writeln!(f, "To release it: {command}"))?;
        self.probes.iter().try_for_each(|command| writeln!(f, "To learn more: {command}"))?;
        self.overrides
            .iter()
            .try_for_each(|Override { command, risk }| writeln!(f, "Override, which risks {risk}:\n  {command}"))
    }
}
