//! Chooses what `chaos` does next, as a pure function of its random numbers and the targets.
//!
//! No action breaks a rule of `check` by itself. So no rule needs an exception for `chaos`, and `chaos` is never to
//! blame for a finding.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use itertools::Itertools;
use strum::VariantArray;

use super::{
    action::Action,
    targets::{Member, Set, Targets},
};
use crate::api::{FaultTarget, FaultType, TargetKind, keys};

/// A function that generates a few related actions, or `None` if the cluster has no suitable target.
type Generator = fn(&mut Rng, &Targets) -> Option<Vec<Action>>;

/// Each generator with its weight, which says how often it is chosen relative to the others.
const GENERATORS: &[(usize, Generator)] = &[
    (4, scale),
    (2, annotated_scale_down),
    (2, delete_machine),
    (1, delete_node),
    (4, inject_fault),
    (1, reconfigure),
];

/// The most by which one action changes a set's replicas.
const MAX_SCALE_STEP: u32 = 5;

/// Returns the actions of a randomly chosen generator, followed by a pause. Short pauses make the cluster's work
/// overlap, and long pauses let it finish.
pub fn next_actions(random: &mut Rng, targets: &Targets) -> Vec<Action> {
    let pause = Action::Pause(Duration::from_millis(10 << random.u32(..7)));
    let weighted = GENERATORS.iter().flat_map(|(weight, chosen)| std::iter::repeat_n(chosen, *weight)).collect_vec();
    let actions = random.choice(weighted).and_then(|chosen| chosen(random, targets));
    actions.into_iter().flatten().chain([pause]).collect()
}

fn scale(random: &mut Rng, targets: &Targets) -> Option<Vec<Action>> {
    let set = random.choice(&targets.sets)?;
    // The replicas may exceed the number of hosts by one, so that a Machine sometimes finds no free host.
    let most = set.replicas.saturating_add(MAX_SCALE_STEP).min(u32::try_from(targets.hosts.len() + 1).ok()?);
    let replicas = random.u32(set.replicas.saturating_sub(MAX_SCALE_STEP).min(most)..=most);
    resize(random, targets, set, replicas)
}

/// Returns the actions that scale MachineSets back to their sizes in `sizes`, and removes those sets from `sizes`. A
/// set that cannot be scaled yet stays in `sizes` for another call.
///
/// Without restoring the sizes, `chaos` could leave a Machine with no host to go to, or a drain with no Node for its
/// pods.
pub fn restore(random: &mut Rng, targets: &Targets, sizes: &mut BTreeMap<String, u32>) -> Vec<Action> {
    let mut actions = Vec::new();
    sizes.retain(|name, size| {
        let Some(set) = targets.set(name).filter(|set| set.replicas != *size) else { return false };
        resize(random, targets, set, *size).map(|resizing| actions.extend(resizing)).is_none()
    });
    actions
}

/// Scales a set to `replicas`, or as near as it can without losing a local volume. A set that is autoscaled or has
/// local volumes is scaled down by annotating the Machines to delete. That needs the set to have exactly as many
/// Machines as replicas, so the result is `None` until it does.
fn resize(random: &mut Rng, targets: &Targets, set: &Set, replicas: u32) -> Option<Vec<Action>> {
    let members = targets.members_of(set);
    let needs_named_victims = set.is_autoscaled || members.iter().any(|member| member.has_local_volume);
    if replicas >= set.replicas || !needs_named_victims {
        return Some(vec![Action::Scale { set: set.name.clone(), replicas }]);
    }
    let mut victims = members.into_iter().filter(|member| !member.has_local_volume).collect_vec();
    random.shuffle(&mut victims);
    victims.truncate((set.replicas - replicas) as usize);
    scale_away(random, targets, set, &victims)
}

/// Annotates the victims for deletion, and lowers the replicas by their number. Returns `None` unless the set has as
/// many Machines as replicas, since only then does the set delete exactly the victims.
fn scale_away(random: &mut Rng, targets: &Targets, set: &Set, victims: &[&Member]) -> Option<Vec<Action>> {
    (targets.members_of(set).len() == set.replicas as usize).then_some(())?;
    let replicas = set.replicas.checked_sub(victims.len().try_into().ok()?)?;
    let key = random.choice(keys::DELETE_MACHINE)?;
    let marks = victims.iter().map(|victim| Action::Mark { machine: victim.name.clone(), key });
    Some(marks.chain([Action::Scale { set: set.name.clone(), replicas }]).collect())
}

fn annotated_scale_down(random: &mut Rng, targets: &Targets) -> Option<Vec<Action>> {
    let machine = any_dispensable(random, targets)?;
    scale_away(random, targets, targets.set(&machine.set)?, &[machine])
}

/// Deletes a Machine, unless its MachineSet is scaling down. During a scale-down, `check` could mistake this deletion
/// for one that the set has made, and report that the set chose the wrong Machine.
fn delete_machine(random: &mut Rng, targets: &Targets) -> Option<Vec<Action>> {
    let machine = any_dispensable(random, targets)?;
    let set = targets.set(&machine.set)?;
    (targets.members_of(set).len() <= set.replicas as usize).then(|| vec![Action::DeleteMachine(machine.name.clone())])
}

/// Deletes a Node. Nodes with an attached volume are skipped, since the volume would stay attached to the deleted Node.
fn delete_node(random: &mut Rng, targets: &Targets) -> Option<Vec<Action>> {
    let machine = any_dispensable(random, targets).filter(|machine| !machine.has_attachment)?;
    Some(vec![Action::DeleteNode(machine.node.clone()?)])
}

/// Injects a random fault that ends by itself after a few seconds, so that it neither holds up a deletion until its
/// deadline nor outlives an interrupted run.
fn inject_fault(random: &mut Rng, targets: &Targets) -> Option<Vec<Action>> {
    let (type_, duration) = (random.choice(fault_types(targets))?, Duration::from_secs(random.u64(1..=5)));
    let kind = random.choice([TargetKind::Host, TargetKind::Node, TargetKind::Machine, TargetKind::MachineSet])?;
    let name = match kind {
        TargetKind::Host => random.choice(&targets.hosts)?.clone(),
        TargetKind::Node => any_node(random, targets)?,
        TargetKind::Machine => random.choice(&targets.machines)?.name.clone(),
        TargetKind::MachineSet => random.choice(&targets.sets)?.name.clone(),
        TargetKind::Claim | TargetKind::Pod | TargetKind::ServiceAccount => return None,
    };
    Some(vec![Action::Inject { type_, target: FaultTarget::new(kind, name), duration }])
}

/// Changes the workers' MachineConfig. There are only a few variants, so that the pool sometimes returns to an earlier
/// config.
fn reconfigure(random: &mut Rng, targets: &Targets) -> Option<Vec<Action>> {
    any_node(random, targets).filter(|_| targets.has_worker_pool)?;
    random.choice([Action::Reconfigure(0), Action::Reconfigure(1), Action::Unconfigure]).map(|action| vec![action])
}

fn fault_types(targets: &Targets) -> Vec<FaultType> {
    if targets.has_short_deadline {
        // These are the only faults that cannot hold up a deletion.
        return vec![FaultType::NeverJoins, FaultType::InspectionError, FaultType::ProvisionError];
    }
    FaultType::VARIANTS.iter().copied().filter(|type_| !type_.is_of_volumes() && !type_.is_of_pods()).collect()
}

/// Picks a Machine that can be deleted without losing data.
fn any_dispensable<'a>(random: &mut Rng, targets: &'a Targets) -> Option<&'a Member> {
    random.choice(targets.machines.iter().filter(|machine| !machine.has_local_volume).collect_vec())
}

fn any_node(random: &mut Rng, targets: &Targets) -> Option<String> {
    random.choice(targets.machines.iter().filter_map(|machine| machine.node.as_ref()).collect_vec()).cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(seed: u64, targets: &Targets) -> Vec<String> {
        let mut random = Rng::with_seed(seed);
        (0..500)
            .flat_map(|_| next_actions(&mut random, targets))
            .map(|action| action.command_line("fauxmetal"))
            .collect()
    }

    fn one_worker() -> Targets {
        Targets {
            sets: vec![Set { name: "worker".into(), replicas: 1, is_autoscaled: false }],
            machines: vec![Member {
                node: Some("worker-0".into()),
                name: "worker-a".into(),
                set: "worker".into(),
                ..Member::default()
            }],
            hosts: vec!["worker-0".into(), "worker-1".into()],
            has_worker_pool: true,
            ..Targets::default()
        }
    }

    #[test]
    fn the_seed_and_the_targets_decide_everything() {
        assert_eq!(script(1, &one_worker()), script(1, &one_worker()));
        assert_ne!(script(1, &one_worker()), script(2, &one_worker()));
    }

    #[test]
    fn every_action_and_every_fault_comes() {
        let script = script(1, &one_worker()).join("\n");
        let faults = fault_types(&one_worker()).into_iter().map(|type_| type_.to_string());
        let actions = [
            "--replicas=0",
            "--replicas=3",
            "annotate machine worker-a",
            "delete machine",
            "delete node",
            "chaos=1",
            "delete machineconfig",
        ];
        for expected in faults.chain(actions.map(String::from)) {
            assert!(script.contains(&expected), "{expected}");
        }
        assert!(!script.contains("--replicas=4"));
    }

    #[test]
    fn an_autoscaled_set_shrinks_only_by_annotated_machines() {
        let mut targets = one_worker();
        targets.sets[0].is_autoscaled = true;
        let lines = script(1, &targets);
        let decreases = lines.array_windows().filter(|[_, line]| line.ends_with("--replicas=0"));
        let preceded = decreases.map(|[before, _]| before.contains("annotate machine worker-a"));
        assert_eq!(preceded.unique().collect_vec(), [true]);
    }

    #[test]
    fn nothing_is_chosen_that_would_lose_a_volume_force_a_deletion_or_reach_no_pool() {
        let mut targets = Targets { has_worker_pool: false, has_short_deadline: true, ..one_worker() };
        targets.machines[0].has_local_volume = true;
        let script = script(1, &targets).join("\n");
        for harmful in ["--replicas=0", "annotate", "delete", "deprovision-hang", "chaos="] {
            assert!(!script.contains(harmful), "{harmful}");
        }
    }

    #[test]
    fn a_set_whose_victims_must_be_named_is_restored_once_it_has_them() {
        let (mut targets, mut sizes) = (one_worker(), BTreeMap::from([("worker".to_owned(), 0)]));
        targets.sets[0] = Set { name: "worker".into(), replicas: 2, is_autoscaled: true };
        assert_eq!((restore(&mut Rng::with_seed(1), &targets, &mut sizes).len(), sizes.len()), (0, 1));
        targets.sets[0].replicas = 1;
        let actions = restore(&mut Rng::with_seed(1), &targets, &mut sizes);
        assert!(matches!(actions[..], [Action::Mark { .. }, Action::Scale { replicas: 0, .. }]) && sizes.is_empty());
    }

    #[test]
    fn an_empty_cluster_gets_only_pauses() {
        assert!(script(1, &Targets::default()).iter().all(|line| line.starts_with("sleep ")));
    }
}
