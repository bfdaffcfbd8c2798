//! What a rule reports.

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    api::meta::whole_milliseconds,
    audit::{digest::Pod, history::Life, subject::Subject},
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
pub struct Finding {
    pub rule: RuleName,
    pub at: Timestamp,
    /// The one that it is about comes first.
    pub objects: Vec<Subject>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// Whether it is a state that work in flight may end, so that it is worth waiting for.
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
        let objects = objects.into_iter().collect();
        Self { rule, at: whole_milliseconds(at), objects, message, why: None, is_transient: false }
    }

    pub(super) fn transient(self) -> Self {
        Self { is_transient: true, ..self }
    }

    pub fn identity(&self) -> (RuleName, Vec<Subject>) {
        (self.rule, self.objects.iter().cloned().sorted().collect())
    }
}

/// `pod a/b`, or `pod a/b and 2 more`. None if there are none.
pub(super) fn name_pods(pods: &[&Life<Pod>]) -> Option<String> {
    Some(match pods.split_first()? {
        (pod, []) => format!("pod {}", pod.key),
        (pod, rest) => format!("pod {} and {} more", pod.key, rest.len()),
    })
}
