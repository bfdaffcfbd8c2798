//! The rules of `check`, each of which describes something that must never happen. A rule is one file here, and one
//! entry in [`RULES`].
//!
//! A rule reports only what the evidence proves: where it cannot tell, it finds nothing. One bad object fails a rule
//! even if other objects are unknown, but the rule passes only if it has seen every object.

pub mod crashing_container;
mod double_writer;
mod evidence;
mod finding;
mod forced_deletion;
mod leaked_attachment;
mod leaked_host;
mod leaked_node;
mod leaked_vm;
mod node_ref_lost;
mod orphaned_machine;
mod quorum_lost;
mod scale_down;
mod shared_host;
mod stale_pool_count;
mod stranded_volume;
mod stuck_deleting;
#[cfg(test)]
mod tests;
mod undrained_teardown;
mod unfenced_node_deletion;
mod unmarked_victim;
mod unreadable_object;
mod unselected_machine_config;
mod unsettled;
mod wrong_victim;

use itertools::Itertools;

pub use self::{
    evidence::Evidence,
    finding::{Finding, RuleName, Severity},
};
use super::pools::{CONFIG, POOL, VOLUME};
use crate::diagnose::journal::digest::{Attachment, Claim, Digest, Etcd, Host, Machine, MachineSet, Node, Pod};

const MACHINE: &str = Machine::KIND;
const SET: &str = MachineSet::KIND;
const HOST: &str = Host::KIND;
const NODE: &str = Node::KIND;
const POD: &str = Pod::KIND;

pub const RULES: &[Rule] = &[
    Rule::of_present(RuleName::StuckDeleting, &[MACHINE], stuck_deleting::judge),
    Rule::of_present(RuleName::ForcedDeletion, &[MACHINE], forced_deletion::judge),
    Rule::of_journal(RuleName::NodeRefLost, node_ref_lost::judge),
    Rule::of_journal(RuleName::UndrainedTeardown, undrained_teardown::judge),
    Rule::of_journal(RuleName::WrongVictim, wrong_victim::judge),
    Rule::of_present(RuleName::SharedHost, &[MACHINE], shared_host::judge),
    Rule::of_present(RuleName::LeakedHost, &[HOST], leaked_host::judge).needing(&[Need::All(MACHINE)]),
    Rule::of_present(RuleName::LeakedNode, &[NODE], leaked_node::judge).needing(&[Need::All(MACHINE)]),
    Rule::of_present(RuleName::LeakedVm, &[], leaked_vm::judge).needing(&[
        Need::Vms,
        Need::All(MACHINE),
        Need::All(HOST),
    ]),
    Rule::of_present(RuleName::OrphanedMachine, &[MACHINE, SET], orphaned_machine::judge),
    Rule::of_present(RuleName::StalePoolCount, &[], stale_pool_count::judge)
        .needing(&[Need::All(POOL), Need::All(NODE)]),
    Rule::of_present(RuleName::UnselectedMachineConfig, &[CONFIG], unselected_machine_config::judge)
        .needing(&[Need::All(POOL)]),
    Rule::of_present(RuleName::UnreadableObject, &[MACHINE], unreadable_object::judge),
    Rule::of_journal(RuleName::DoubleWriter, double_writer::judge),
    Rule::of_present(RuleName::LeakedAttachment, &[Attachment::KIND, Claim::KIND, POD, NODE], leaked_attachment::judge),
    Rule::of_present(RuleName::QuorumLost, &[Etcd::KIND], quorum_lost::judge),
    Rule::of_present(RuleName::CrashingContainer, &[POD], crashing_container::judge),
    Rule::of_present(RuleName::Unsettled, &[MACHINE, SET, HOST, NODE], unsettled::judge),
    Rule::of_journal(RuleName::UnmarkedVictim, unmarked_victim::judge),
    Rule::of_journal(RuleName::UnfencedNodeDeletion, unfenced_node_deletion::judge),
    Rule::of_present(RuleName::StrandedVolume, &[VOLUME], stranded_volume::judge).needing(&[Need::All(NODE)]),
];

/// An input that a rule needs, such as the journal. Its `Display` text says that this input is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
pub enum Need {
    #[error("there is no journal")]
    Journal,
    #[error("no VMs can be seen from here")]
    Vms,
    /// The rule needs the complete list of the objects of this kind.
    #[error("not every {0} is known")]
    All(&'static str),
}

impl Need {
    fn is_met(self, evidence: &Evidence) -> bool {
        match self {
            Self::Journal => evidence.history.since.is_some(),
            Self::Vms => evidence.vms.is_some(),
            Self::All(kind) => evidence.known.has_all(kind),
        }
    }
}

pub struct Rule {
    pub name: RuleName,
    /// The inputs, such as the journal, without which the rule is not run. A rule that concludes from the absence of an
    /// object needs every object of that kind.
    needs: &'static [Need],
    /// The kinds that the rule judges, besides any in `needs`. The rule runs even if some of their objects are unknown,
    /// but then it cannot pass.
    kinds: &'static [&'static str],
    judge: fn(&Evidence) -> Vec<Finding>,
}

impl Rule {
    /// Makes a rule that needs only the cluster's current state, and so also runs without a journal.
    const fn of_present(name: RuleName, kinds: &'static [&'static str], judge: fn(&Evidence) -> Vec<Finding>) -> Self {
        Self { name, needs: &[], kinds, judge }
    }

    const fn of_journal(name: RuleName, judge: fn(&Evidence) -> Vec<Finding>) -> Self {
        Self { name, needs: &[Need::Journal], kinds: &[], judge }
    }

    const fn needing(self, needs: &'static [Need]) -> Self {
        Self { needs, ..self }
    }

    /// Returns the first input that the rule needs and lacks, such as the journal or the full list of a kind. A rule
    /// that lacks an input cannot pass, even with no findings.
    pub fn lack(&self, evidence: &Evidence) -> Option<Need> {
        let of_kinds = self.kinds.iter().map(|kind| Need::All(kind));
        self.needs.iter().copied().chain(of_kinds).find(|need| !need.is_met(evidence))
    }
}

/// Runs every rule whose `needs` are met, and returns the findings, the earliest first. Snapshot restores divide the
/// history into parts, called stretches, and each stretch is judged separately.
pub fn judge(evidence: &Evidence) -> Vec<Finding> {
    // The cluster's present objects belong only to the part of the history since the last snapshot restore. Each
    // earlier part is therefore given these empty values, and is judged by its history alone.
    let (present, pools, ignored) = &Default::default();
    let ended = evidence.history.earlier.iter();
    let of_ended =
        ended.flat_map(|history| judge_stretch(&Evidence { history, present, pools, ignored, vms: None, ..*evidence }));
    let findings = judge_stretch(evidence).into_iter().chain(of_ended);
    findings.unique_by(Finding::identity).sorted_by_key(|finding| finding.at).collect()
}

fn judge_stretch(evidence: &Evidence) -> Vec<Finding> {
    let able = RULES.iter().filter(|rule| rule.needs.iter().all(|need| need.is_met(evidence)));
    able.flat_map(|rule| (rule.judge)(evidence)).collect()
}
