//! A scale-down deleted a Machine without a delete annotation, and kept a Machine that had the annotation.

use std::time::Duration;

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
    scale_down::{Victim, unannotated_victims},
};
use crate::{
    api::duration,
    diagnose::journal::{digest::Machine, history::Life},
};

/// A scale-down may send several delete requests together, and they can arrive in any order. So it may delete a Machine
/// without the delete annotation first, provided that the annotated Machine's deletion is seen within this time
/// afterwards.
const ONE_BATCH: Duration = Duration::from_secs(2);

pub fn judge(evidence: &Evidence) -> Vec<Finding> {
    let wrong = unannotated_victims(evidence.history).into_iter().filter_map(|victim| {
        let left = victim.passed_over.iter().find(|machine| was_left(machine, &victim))?;
        let Victim { set, machine, deletion, .. } = &victim;
        let message = format!(
            "the scale-down of MachineSet {} took Machine {} and left Machine {}, which was annotated to go first",
            set.key.name, machine.key.name, left.key.name
        );
        let objects = [machine.subject(), left.subject(), set.subject()];
        Some(Finding::new(RuleName::WrongVictim, deletion.seen.at, objects, message))
    });
    wrong.collect()
}

fn was_left(machine: &Life<Machine>, victim: &Victim) -> bool {
    let deletion = machine.states.iter().find(|state| state.is_gone || state.digest.deleted_at.is_some());
    deletion.is_none_or(|its| its.is_witnessed && duration::between(victim.deletion.seen.at, its.seen.at) > ONE_BATCH)
}
