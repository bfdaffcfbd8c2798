//! A Machine's nodeRef was cleared, or changed to another name. Any two recorded states of the Machine can prove that,
//! even if the journal has missed changes between them.

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};

pub fn judge(evidence: &Evidence) -> Vec<Finding> {
    let lost = evidence.history.machines.iter().filter_map(|life| {
        life.states.array_windows().find_map(|[before, after]| {
            let (name, old) = (&life.key.name, before.digest.node.as_ref()?);
            let message = match &after.digest.node {
                Some(new) if new == old => return None,
                Some(new) => format!("the nodeRef of Machine {name} was changed from {old} to {new}"),
                None => format!("the nodeRef of Machine {name} was cleared; it was {old}"),
            };
            Some(Finding::new(RuleName::NodeRefLost, after.seen.at, [life.subject()], message))
        })
    });
    lost.collect()
}
