//! A Machine is owned by a set that no longer selects it.

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::api::selector::Selector;

pub fn judge(Evidence { present, .. }: &Evidence) -> Vec<Finding> {
    let orphans = present.machines.surviving().filter_map(|(life, machine)| {
        let set = present.sets.get(machine.owner.as_ref()?)?;
        let selector = Selector::parse(&set.last().digest.selector).ok()?;
        if machine.deleted_at.is_some() || selector.matches(&machine.labels) {
            return None;
        }
        let (name, owner) = (&life.key.name, &set.key.name);
        let message = format!("Machine {name} is owned by MachineSet {owner}, whose selector {selector} misses it");
        Some(Finding::new(RuleName::OrphanedMachine, life.last().seen.at, [life.subject(), set.subject()], message))
    });
    orphans.collect()
}
