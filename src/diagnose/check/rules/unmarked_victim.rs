//! An autoscaled set was scaled down, and deleted a Machine without a delete annotation. So the Node that was removed
//! is not the Node that the autoscaler had emptied.

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
    scale_down::{Victim, unannotated_victims},
};

pub fn judge(evidence: &Evidence) -> Vec<Finding> {
    let mut victims = unannotated_victims(evidence.history);
    victims.retain(|victim| victim.set.at(victim.deletion.from).is_some_and(|set| set.autoscaled));
    let finding = |Victim { set, machine, deletion, .. }| {
        let (name, owner) = (&machine.key.name, &set.key.name);
        let message = format!("the autoscaled MachineSet {owner} lost Machine {name}, which nobody had annotated");
        Finding::new(RuleName::UnmarkedVictim, deletion.seen.at, [machine.subject(), set.subject()], message)
    };
    victims.into_iter().map(finding).collect()
}
