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
mod wrong_victim;

use itertools::Itertools;

pub use self::{
    evidence::Evidence,
    finding::{Finding, RuleName, Severity},
};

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
    Rule::of_journal(RuleName::DoubleWriter, double_writer::judge),
    Rule::of_present(RuleName::LeakedAttachment, leaked_attachment::judge),
    Rule::of_present(RuleName::QuorumLost, quorum_lost::judge),
    Rule::of_journal(RuleName::UnmarkedVictim, unmarked_victim::judge),
    Rule::of_journal(RuleName::UnfencedNodeDeletion, unfenced_node_deletion::judge),
    Rule::of_present(RuleName::StrandedVolume, stranded_volume::judge),
];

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

/// All findings, the earliest first.
pub fn judge(evidence: &Evidence) -> Vec<Finding> {
    let findings = RULES.iter().flat_map(|rule| (rule.judge)(evidence));
    findings.unique_by(Finding::identity).sorted_by_key(|finding| finding.at).collect()
}
