//! A finding, which is one violation that a rule reports.

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    api::{NAMESPACE, meta::whole_milliseconds},
    diagnose::journal::{
        digest::{Digest, Machine, Pod},
        history::Life,
        subject::Subject,
    },
    model::text::Page,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RuleName {
    StuckDeleting,
    ForcedDeletion,
    NodeRefLost,
    UndrainedTeardown,
    WrongVictim,
    SharedHost,
    LeakedHost,
    LeakedNode,
    LeakedVm,
    OrphanedMachine,
    StalePoolCount,
    UnselectedMachineConfig,
    UnreadableObject,
    DoubleWriter,
    LeakedAttachment,
    QuorumLost,
    CrashingContainer,
    Unsettled,
    UnmarkedVictim,
    UnfencedNodeDeletion,
    StrandedVolume,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

impl RuleName {
    pub fn severity(self) -> Severity {
        match self {
            Self::UnmarkedVictim | Self::UnfencedNodeDeletion | Self::StrandedVolume => Severity::Warning,
            _ => Severity::Error,
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub rule: RuleName,
    pub at: Timestamp,
    /// The objects that are involved. The one that the finding is about comes first.
    pub objects: Vec<Subject>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// The name of the container that the finding is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    /// The end of that container's output.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub last_lines: Vec<String>,
    /// Whether work in progress may still fix the problem, so that the check should wait before reporting it.
    #[serde(skip)]
    pub is_transient: bool,
}

impl Finding {
    pub(super) fn new(
        rule: RuleName,
        at: Timestamp,
        objects: impl IntoIterator<Item = Subject>,
        message: String,
    ) -> Self {
        let (at, objects) = (whole_milliseconds(at), objects.into_iter().collect());
        Self { rule, at, objects, message, why: None, container: None, last_lines: Vec::new(), is_transient: false }
    }

    pub(super) fn transient(self) -> Self {
        Self { is_transient: true, ..self }
    }

    pub fn identity(&self) -> (RuleName, Vec<Subject>, Option<String>) {
        (self.rule, self.objects.iter().cloned().sorted().collect(), self.container.clone())
    }

    /// The name of the Machine that the finding is about, if the Machine is in a wait that `why` can explain.
    pub fn waiting_machine(&self) -> Option<&str> {
        let is_of_a_wait = matches!(self.rule, RuleName::StuckDeleting | RuleName::Unsettled);
        let machine = self.objects.first().filter(|it| it.kind == Machine::KIND && it.namespace == NAMESPACE)?;
        is_of_a_wait.then_some(&machine.name)
    }

    /// The lines that are printed below the message: the answer of `why`, and the end of the container's output.
    pub fn details(&self) -> Page {
        let mut page = Page::from_iter(self.why.iter().flat_map(|why| why.lines()));
        page.extend(self.last_lines.iter().map(|line| format!("| {line}")));
        page.indented("    ")
    }
}

/// Names pods as `pod a/b`, or `pod a/b and 2 more`. Returns `None` if there are no pods.
pub(super) fn name_pods(pods: &[&Life<Pod>]) -> Option<String> {
    Some(match pods.split_first()? {
        (pod, []) => format!("pod {}", pod.key),
        (pod, rest) => format!("pod {} and {} more", pod.key, rest.len()),
    })
}
