//! What `chaos` does next: a pure function of its random numbers and the targets.

use std::time::Duration;

use fastrand::Rng;
use itertools::Itertools;
use strum::VariantArray;

use super::{action::Action, targets::Targets};
use crate::api::{FaultTarget, FaultType, TargetKind, keys};

/// Makes a few actions that belong together, or none if the cluster has nothing to do them to.
type Generator = fn(&mut Rng, &Targets) -> Option<Vec<Action>>;

/// Each with how often it comes, relative to the others.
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

/// One generator's actions, and the pause after them. Short pauses make work overlap; long ones let it finish.
pub fn next_actions(random: &mut Rng, targets: &Targets) -> Vec<Action> {
    let pause = Action::Pause(Duration::from_millis(10 << random.u32(..7)));
    let weighted = GENERATORS.iter().flat_map(|(weight, chosen)| std::iter::repeat_n(chosen, *weight)).collect_vec();
    let actions = random.choice(weighted).and_then(|chosen| chosen(random, targets));
    actions.into_iter().flatten().chain([pause]).collect()
}

fn scale(random: &mut Rng, targets: &Targets) -> Option<Vec<Action>> {
    let set = random.choice(&targets.sets)?;
    // One more than there are hosts, so that a Machine sometimes finds no host.
    let most = set.replicas.saturating_add(MAX_SCALE_STEP).min(u32::try_from(targets.hosts.len() + 1).ok()?);
    let replicas = random.u32(set.replicas.saturating_sub(MAX_SCALE_STEP).min(most)..=most);
    Some(vec![Action::Scale { set: set.name.clone(), replicas }])
}

fn annotated_scale_down(random: &mut Rng, targets: &Targets) -> Option<Vec<Action>> {
    let machine = random.choice(&targets.machines)?;
    let replicas = targets.sets.iter().find(|set| set.name == machine.set)?.replicas.checked_sub(1)?;
    let key = random.choice(keys::DELETE_MACHINE)?;
    Some(vec![
        Action::Mark { machine: machine.name.clone(), key },
        Action::Scale { set: machine.set.clone(), replicas },
    ])
}

fn delete_machine(random: &mut Rng, targets: &Targets) -> Option<Vec<Action>> {
    Some(vec![Action::DeleteMachine(random.choice(&targets.machines)?.name.clone())])
}

fn delete_node(random: &mut Rng, targets: &Targets) -> Option<Vec<Action>> {
    Some(vec![Action::DeleteNode(any_node(random, targets)?)])
}

/// Every fault ends by itself, so that none holds a deletion until its deadline, or outlives an interrupted run.
fn inject_fault(random: &mut Rng, targets: &Targets) -> Option<Vec<Action>> {
    let (type_, duration) = (random.choice(of_hosts())?, Duration::from_secs(random.u64(1..=5)));
    let kind = random.choice([TargetKind::Host, TargetKind::Node, TargetKind::Machine, TargetKind::MachineSet])?;
    let name = match kind {
        TargetKind::Host => random.choice(&targets.hosts)?.clone(),
        TargetKind::Node => any_node(random, targets)?,
        TargetKind::Machine => random.choice(&targets.machines)?.name.clone(),
        TargetKind::MachineSet => random.choice(&targets.sets)?.name.clone(),
        TargetKind::Claim => return None,
    };
    Some(vec![Action::Inject { type_, target: FaultTarget::new(kind, name), duration }])
}

/// Few values, so that the pool also returns to configs that it has had.
fn reconfigure(random: &mut Rng, targets: &Targets) -> Option<Vec<Action>> {
    any_node(random, targets)?;
    random.choice([Action::Reconfigure(0), Action::Reconfigure(1), Action::Unconfigure]).map(|action| vec![action])
}

fn of_hosts() -> Vec<FaultType> {
    FaultType::VARIANTS.iter().copied().filter(|type_| !type_.is_of_volumes()).collect()
}

fn any_node(random: &mut Rng, targets: &Targets) -> Option<String> {
    random.choice(targets.machines.iter().filter_map(|machine| machine.node.as_ref()).collect_vec()).cloned()
}

#[cfg(test)]
mod tests {
    use super::{
        super::targets::{Member, Set},
        *,
    };

    fn script(seed: u64, targets: &Targets) -> Vec<String> {
        let mut random = Rng::with_seed(seed);
        (0..500)
            .flat_map(|_| next_actions(&mut random, targets))
            .map(|action| action.command_line("fauxmetal"))
            .collect()
    }

    fn one_worker() -> Targets {
        Targets {
            sets: vec![Set { name: "worker".into(), replicas: 1 }],
            machines: vec![Member { node: Some("worker-0".into()), name: "worker-a".into(), set: "worker".into() }],
            hosts: vec!["worker-0".into(), "worker-1".into()],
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
        let faults = of_hosts().into_iter().map(|type_| type_.to_string());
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
    fn an_empty_cluster_gets_only_pauses() {
        assert!(script(1, &Targets::default()).iter().all(|line| line.starts_with("sleep ")));
    }
}
