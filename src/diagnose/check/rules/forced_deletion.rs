//! Reports each Machine whose deletion reached its deadline and was forced.

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};

pub fn judge(evidence: &Evidence) -> Vec<Finding> {
    let forced = evidence.history.machines.iter().filter_map(|life| {
        let first = life.states.iter().find(|state| state.digest.forced.is_some())?;
        // The latest message of the condition `DeletionForced` is the most complete, since the emulator adds each
        // blocker that it overrides to that message.
        let overridden = life.states.iter().rev().find_map(|state| state.digest.forced.as_ref())?;
        let message = format!("the deletion of Machine {} was forced. {overridden}", life.key.name);
        Some(Finding::new(RuleName::ForcedDeletion, first.seen.at, [life.subject()], message))
    });
    forced.collect()
}
