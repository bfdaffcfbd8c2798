//! What must never happen. A rule is one file here, and one entry in [`RULES`].
//!
//! A rule reports only what the evidence proves: where it cannot tell, it finds nothing.

mod forced_deletion;
mod leaked_host;
mod leaked_node;
mod leaked_vm;
mod node_ref_lost;
mod orphaned_machine;
mod scale_down;
mod shared_host;
mod stale_pool_count;
mod stuck_deleting;
#[cfg(test)]
mod tests;
mod undrained_teardown;
mod unfenced_node_deletion;
mod unmarked_victim;
mod unreadable_object;
mod unselected_machine_config;
mod wrong_victim;

use std::borrow::Cow;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    digest::{Digest, Pod},
    history::{History, Life},
    pools::PoolState,
    unattended::Unattended,
};
use crate::api::{domain::Domain, meta::whole_milliseconds, object::ObjectId};

pub const RULES: &[Rule] = &[
    Rule::of_present(RuleName::StuckDeleting, stuck_deleting::judge),
    Rule::of_present(RuleName::ForcedDeletion, forced_deletion::judge),
    Rule::of_journal(RuleName::NodeRefLost, node_ref_lost::judge),
    Rule::of_journal(RuleName::UndrainedTeardown, undrained_teardown::judge),
    Rule::of_journal(RuleName::WrongVictim, wrong_victim::judge),
    Rule::of_present(RuleName::SharedHost, shared_host::judge),
    Rule::of_present(RuleName::LeakedHost, leaked_host::judge),
    Rule::of_present(RuleName::LeakedNode, leaked_node::judge),
    Rule::of_present(RuleName::LeakedVm, leaked_vm::judge),
    Rule::of_present(RuleName::OrphanedMachine, orphaned_machine::judge),
    Rule::of_present(RuleName::StalePoolCount, stale_pool_count::judge),
    Rule::of_present(RuleName::UnselectedMachineConfig, unselected_machine_config::judge),
    Rule::of_present(RuleName::UnreadableObject, unreadable_object::judge),
    Rule::of_journal(RuleName::UnmarkedVictim, unmarked_victim::judge),
    Rule::of_journal(RuleName::UnfencedNodeDeletion, unfenced_node_deletion::judge),
];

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
    UnmarkedVictim,
    UnfencedNodeDeletion,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

impl RuleName {
    pub(super) fn severity(self) -> Severity {
        match self {
            Self::UnmarkedVictim | Self::UnfencedNodeDeletion => Severity::Warning,
            _ => Severity::Error,
        }
    }
}

pub struct Rule {
    pub name: RuleName,
    pub needs_journal: bool,
    judge: fn(&Evidence) -> Vec<Finding>,
}

impl Rule {
    /// A rule that has something to judge without a journal.
    const fn of_present(name: RuleName, judge: fn(&Evidence) -> Vec<Finding>) -> Self {
        Self { name, needs_journal: false, judge }
    }

    const fn of_journal(name: RuleName, judge: fn(&Evidence) -> Vec<Finding>) -> Self {
        Self { name, needs_journal: true, judge }
    }
}

pub struct Evidence<'a> {
    /// The journal, if there is one, with the present at its end.
    pub history: &'a History,
    /// The present alone.
    pub present: &'a History,
    pub pools: &'a PoolState,
    pub unattended: &'a Unattended,
    /// The VMs that there are now.
    pub vms: &'a [Domain],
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
    pub may_pass: bool,
}

/// Names an object in a finding or in the timeline.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Subject {
    pub kind: Cow<'static, str>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Subject {
    pub fn new(ObjectId { kind, key }: &ObjectId, uid: &str) -> Self {
        Self { kind: kind.name.clone(), namespace: key.namespace.clone(), name: key.name.clone(), uid: uid.to_owned() }
    }
}

impl<D: Digest> Life<D> {
    pub fn subject(&self) -> Subject {
        let (namespace, name) = (self.key.namespace.clone(), self.key.name.clone());
        Subject { kind: D::KIND.into(), namespace, name, uid: self.uid.clone() }
    }
}

impl Finding {
    fn new(rule: RuleName, at: Timestamp, objects: impl IntoIterator<Item = Subject>, message: String) -> Self {
        let objects = objects.into_iter().collect();
        Self { rule, at: whole_milliseconds(at), objects, message, why: None, may_pass: false }
    }

    fn unless_it_passes(self) -> Self {
        Self { may_pass: true, ..self }
    }

    pub fn identity(&self) -> (RuleName, Vec<Subject>) {
        (self.rule, self.objects.iter().cloned().sorted().collect())
    }
}

/// All findings, the earliest first.
pub fn judge(evidence: &Evidence) -> Vec<Finding> {
    let findings = RULES.iter().flat_map(|rule| (rule.judge)(evidence));
    findings.unique_by(Finding::identity).sorted_by_key(|finding| finding.at).collect()
}

/// `pod a/b`, or `pod a/b and 2 more`. None if there are none.
fn name_pods(pods: &[&Life<Pod>]) -> Option<String> {
    Some(match pods.split_first()? {
        (pod, []) => format!("pod {}", pod.key),
        (pod, rest) => format!("pod {} and {} more", pod.key, rest.len()),
    })
}
