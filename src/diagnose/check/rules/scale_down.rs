//! Finds the Machines that a scale-down deleted although they had no delete annotation. The rules `wrong-victim` and
//! `unmarked-victim` use this.
//!
//! The API server does not record who deleted an object. So a deletion counts as a scale-down if the set had too many
//! Machines at the time because its replicas had been lowered, unless the journal says that someone else deleted it.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use crate::{
    api::selector::Selector,
    diagnose::journal::{
        digest::{Machine, MachineSet},
        history::{History, Life, State},
    },
};

pub struct Victim<'a> {
    pub set: &'a Life<MachineSet>,
    pub machine: &'a Life<Machine>,
    pub deletion: &'a State<Machine>,
    /// The set's Machines that had a delete annotation before the replicas were lowered. The list is empty if there
    /// were too few of them for the scale-down, since the set then had to delete an unannotated Machine anyway.
    pub passed_over: Vec<&'a Life<Machine>>,
}

pub fn unannotated_victims(history: &History) -> Vec<Victim<'_>> {
    let by_owner = history.machines.iter().flat_map(|life| {
        life.states.iter().map(|state| state.digest.owner.as_deref()).unique().map(move |owner| (owner, life))
    });
    let by_owner = by_owner.into_group_map();
    let victims = history.sets.iter().flat_map(|set| {
        let candidates = [Some(set.uid.as_str()), None].into_iter().filter_map(|owner| by_owner.get(&owner));
        replay(set, candidates.flatten().copied().unique_by(|life| &life.uid))
    });
    victims.filter(|victim| !history.foreign_deletions.contains(&victim.machine.uid)).collect()
}

enum Change<'a> {
    Set(&'a State<MachineSet>),
    Machine(&'a Life<Machine>, &'a State<Machine>),
}

/// Goes through the changes to a set and its Machines in the order in which they were stored.
fn replay<'a>(set: &'a Life<MachineSet>, machines: impl Iterator<Item = &'a Life<Machine>>) -> Vec<Victim<'a>> {
    let changes =
        machines.flat_map(|life| life.states.iter().map(move |state| (state.from, Change::Machine(life, state))));
    let changes = changes.chain(set.states.iter().map(|state| (state.from, Change::Set(state))));

    let mut tally = Tally::default();
    let mut victims = Vec::new();
    for (version, change) in changes.sorted_by_key(|(version, _)| *version) {
        match change {
            Change::Set(state) => tally.resize(state),
            Change::Machine(machine, state) => {
                let is_deleted = state.is_gone || state.digest.deleted_at.is_some();
                if let Some(decrease) = tally.decrease.filter(|_| is_deleted && state.is_witnessed)
                    && !state.digest.marked
                    && tally.members.contains(machine.uid.as_str())
                    && set.at(version).is_some_and(|set| !set.deleting)
                {
                    victims.push(Victim { set, machine, deletion: state, passed_over: tally.passed_over(decrease) });
                }
                let is_owned = state.digest.owner.as_ref().is_none_or(|owner| *owner == set.uid);
                let spec = set.states.iter().rfind(|it| it.from <= version).unwrap_or(&set.states[0]);
                let is_selected =
                    Selector::parse(&spec.digest.selector).is_ok_and(|it| it.matches(&state.digest.labels));
                tally.update(machine, state, !is_deleted && is_owned && is_selected);
            }
        }
    }
    victims
}

#[derive(Default)]
struct Tally<'a> {
    replicas: usize,
    members: HashSet<&'a str>,
    /// The set's Machines that have a delete annotation, by UID, each with the resourceVersion at which it got the
    /// annotation.
    marked: BTreeMap<&'a str, (u64, &'a Life<Machine>)>,
    /// The resourceVersion at which lowering the replicas left the set with too many Machines. It is `None` if the set
    /// no longer has too many, or if since then the replicas were raised or the journal missed a change.
    decrease: Option<u64>,
}

impl<'a> Tally<'a> {
    fn surplus(&self) -> usize {
        self.members.len().saturating_sub(self.replicas)
    }

    fn resize(&mut self, state: &State<MachineSet>) {
        let (had_surplus, before) = (self.surplus() > 0, self.replicas);
        self.replicas = state.digest.replicas.try_into().unwrap_or(usize::MAX);
        if !state.is_witnessed || self.replicas > before || self.surplus() == 0 {
            self.decrease = None;
        } else if !had_surplus {
            self.decrease = Some(state.from);
        }
    }

    fn update(&mut self, machine: &'a Life<Machine>, state: &State<Machine>, is_member: bool) {
        let uid = machine.uid.as_str();
        if is_member {
            self.members.insert(uid);
        } else {
            self.members.remove(uid);
        }
        if is_member && state.digest.marked {
            self.marked.entry(uid).or_insert((state.from, machine));
        } else {
            self.marked.remove(uid);
        }
        if !state.is_witnessed || self.surplus() == 0 {
            self.decrease = None;
        }
    }

    /// Returns the Machines that had a delete annotation before the replicas were lowered, if there are enough of them
    /// for the scale-down. Otherwise it returns none: an unannotated Machine must be deleted too, and may be deleted
    /// first, since the requests can arrive in any order.
    fn passed_over(&self, decrease: u64) -> Vec<&'a Life<Machine>> {
        let marked = self.marked.values().filter(|(since, _)| *since < decrease);
        let marked = marked.map(|(_, machine)| *machine).collect_vec();
        if marked.len() >= self.surplus() { marked } else { Vec::new() }
    }
}
