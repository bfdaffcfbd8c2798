//! What must never happen. A rule is one file here, and one entry in [`RULES`].
//!
//! A rule reports only what the evidence proves: where it cannot tell, it finds nothing.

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
use super::{
    digest::{Attachment, Claim, Digest, Etcd, Host, Machine, MachineSet, Node, Pod},
    pools::{CONFIG, POOL, VOLUME},
};

pub const RULES: &[Rule] = &[
    Rule::of_present(RuleName::StuckDeleting, &[Machine::KIND], stuck_deleting::judge),
    Rule::of_present(RuleName::ForcedDeletion, &[Machine::KIND], forced_deletion::judge),
    Rule::of_journal(RuleName::NodeRefLost, node_ref_lost::judge),
    Rule::of_journal(RuleName::UndrainedTeardown, undrained_teardown::judge),
    Rule::of_journal(RuleName::WrongVictim, wrong_victim::judge),
    Rule::of_present(RuleName::SharedHost, &[Machine::KIND, Host::KIND], shared_host::judge),
    Rule::of_present(RuleName::LeakedHost, &[Machine::KIND, Host::KIND], leaked_host::judge),
    Rule::of_present(RuleName::LeakedNode, &[Machine::KIND, Node::KIND], leaked_node::judge),
    Rule::of_present(RuleName::LeakedVm, &[Machine::KIND, Host::KIND], leaked_vm::judge),
    Rule::of_present(RuleName::OrphanedMachine, &[Machine::KIND, MachineSet::KIND], orphaned_machine::judge),
    Rule::of_present(RuleName::StalePoolCount, &[POOL, Node::KIND], stale_pool_count::judge),
    Rule::of_present(RuleName::UnselectedMachineConfig, &[POOL, CONFIG], unselected_machine_config::judge),
    Rule::of_present(RuleName::UnreadableObject, &[], unreadable_object::judge),
    Rule::of_journal(RuleName::DoubleWriter, double_writer::judge),
    Rule::of_present(
        RuleName::LeakedAttachment,
        &[Attachment::KIND, Claim::KIND, Pod::KIND, Node::KIND],
        leaked_attachment::judge,
    ),
    Rule::of_present(RuleName::QuorumLost, &[Etcd::KIND], quorum_lost::judge),
    Rule::of_present(RuleName::Unsettled, &[Machine::KIND], unsettled::judge),
    Rule::of_journal(RuleName::UnmarkedVictim, unmarked_victim::judge),
    Rule::of_journal(RuleName::UnfencedNodeDeletion, unfenced_node_deletion::judge),
    Rule::of_present(RuleName::StrandedVolume, &[VOLUME, Node::KIND], stranded_volume::judge),
];

/// What decides which rules are judged.
pub struct Terms {
    pub is_strict: bool,
    pub has_journal: bool,
    /// The kinds of which not all objects are known.
    pub unknown: Vec<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Excuse {
    #[error("it is judged only under --strict")]
    NotStrict,
    #[error("there is no journal")]
    NoJournal,
    #[error("not every {0} is known")]
    Unknown(&'static str),
}

pub struct Rule {
    pub name: RuleName,
    needs_journal: bool,
    /// The kinds of which it must know every object.
    needs: &'static [&'static str],
    judge: fn(&Evidence) -> Vec<Finding>,
}

impl Rule {
    /// A rule that has something to judge without a journal.
    const fn of_present(name: RuleName, needs: &'static [&'static str], judge: fn(&Evidence) -> Vec<Finding>) -> Self {
        Self { name, needs_journal: false, needs, judge }
    }

    const fn of_journal(name: RuleName, judge: fn(&Evidence) -> Vec<Finding>) -> Self {
        Self { name, needs_journal: true, needs: &[], judge }
    }

    /// None if the rule is judged.
    pub fn excuse(&self, terms: &Terms) -> Option<Excuse> {
        match () {
            () if self.name == RuleName::Unsettled && !terms.is_strict => Some(Excuse::NotStrict),
            () if self.needs_journal && !terms.has_journal => Some(Excuse::NoJournal),
            () => self.needs.iter().find(|kind| terms.unknown.contains(kind)).map(|kind| Excuse::Unknown(kind)),
        }
    }
}

/// All findings, the earliest first.
pub fn judge(evidence: &Evidence, terms: &Terms) -> Vec<Finding> {
    let findings = RULES.iter().filter(|rule| rule.excuse(terms).is_none()).flat_map(|rule| (rule.judge)(evidence));
    findings.unique_by(Finding::identity).sorted_by_key(|finding| finding.at).collect()
}
