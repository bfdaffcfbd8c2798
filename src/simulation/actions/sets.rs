//! Users create, scale and delete MachineSets, annotate Machines for deletion, and make Machines that have no owner.

use std::rc::Rc;

use fastrand::Rng;
use serde_json::{Value, json};

use super::hosts::USER_DATA;
use crate::{
    api::{BareMetalMachineProviderSpec, DeletePolicy, Machine, MachineSet, NAMESPACE, keys, meta::Meta},
    engine::Effect,
    simulation::{
        action::{Action, ActionGroup, InitialCluster, any},
        objects::{from_json, is_alive, is_member},
        random::{Nth, RngExt},
        world::World,
    },
};

pub const GROUP: ActionGroup = ActionGroup { set_up, ..ActionGroup::new(generate) };

pub const SET_NAMES: [&str; 2] = ["worker", "infra"];

#[derive(Debug)]
enum Set {
    Scale(Nth, i32),
    /// Annotates a Machine for deletion and scales its set down, with no time in between.
    AnnotateAndScaleDown(Nth, &'static str),
    Annotate(Nth, &'static str),
    Create(&'static str, DeletePolicy, usize),
    Delete(Nth),
    /// Creates an ownerless Machine that a set of this name would adopt.
    CreateOrphan(&'static str),
    Disown(Nth),
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    let policy = rng.one_of([DeletePolicy::Random, DeletePolicy::Newest, DeletePolicy::Oldest]);
    Rc::new(match rng.u8(0..16) {
        0..6 => Set::Scale(rng.nth(), rng.i32(0..=4)),
        6..10 => Set::AnnotateAndScaleDown(rng.nth(), rng.one_of(keys::DELETE_MACHINE)),
        10 => Set::Annotate(rng.nth(), rng.one_of(keys::DELETE_MACHINE)),
        11..13 => Set::Create(rng.one_of(SET_NAMES), policy, rng.usize(0..3)),
        13 => Set::Delete(rng.nth()),
        14 => Set::CreateOrphan(rng.one_of(SET_NAMES)),
        _ => Set::Disown(rng.nth()),
    })
}

impl Action for Set {
    fn perform(&self, world: &mut World) {
        let is_owned = |machine: &Machine| is_alive(machine) && machine.controller().is_some();
        match *self {
            Self::Scale(nth, replicas) => world.edit(nth, any, |set: &mut MachineSet| set.spec.replicas = replicas),
            Self::AnnotateAndScaleDown(nth, key) => {
                let Some(machine) = world.select(nth, is_owned) else { return };
                world.write(Effect::patch(&machine, |machine| machine.annotate(key, "yes")));
                let can_shrink = |set: &MachineSet| is_member(&machine, set) && set.spec.replicas > 0;
                world.edit(Nth(0), can_shrink, |set| set.spec.replicas -= 1);
            }
            Self::Annotate(nth, key) => world.edit(nth, is_owned, |machine| machine.annotate(key, "yes")),
            Self::Create(name, policy, replicas) => world.write(Effect::create(&new_set(name, policy, replicas))),
            Self::Delete(nth) => world.delete::<MachineSet>(nth, any),
            Self::CreateOrphan(set) => {
                let name = format!("orphan-{}", world.cluster().version);
                world.write(Effect::create(&new_machine(&name, "worker", Some(set))));
            }
            Self::Disown(nth) => world.edit(nth, is_owned, |machine| machine.metadata.owner_references = None),
        }
    }
}

fn set_up(world: &mut World, initial: &InitialCluster) {
    world.write(Effect::create(&new_set(SET_NAMES[0], initial.policy, initial.workers)));
    for number in 0..initial.masters {
        world.write(Effect::create(&new_machine(&format!("master-{number}"), "master", None)));
    }
}

fn template(role: &str, set: Option<&str>) -> Value {
    let mut labels = json!({keys::CLUSTER: "simulated", keys::MACHINE_ROLE: role});
    if let Some(set) = set {
        labels[keys::MACHINE_SET] = json!(set);
    }
    let provider_spec = BareMetalMachineProviderSpec::install_coreos(USER_DATA);
    json!({"metadata": {"labels": labels}, "spec": {"providerSpec": {"value": provider_spec}}})
}

/// Creates a Machine that is in no set, and returns its name.
pub fn add_machine(world: &mut World) -> String {
    let name = format!("single-{}", world.cluster().version);
    world.write(Effect::create(&new_machine(&name, "worker", None)));
    name
}

pub fn new_machine(name: &str, role: &str, set: Option<&str>) -> Machine {
    let mut machine: Machine = from_json(template(role, set));
    (machine.metadata.namespace, machine.metadata.name) = (Some(NAMESPACE.into()), Some(name.into()));
    machine
}

pub fn new_set(name: &str, policy: DeletePolicy, replicas: usize) -> MachineSet {
    from_json(json!({
        "metadata": {"namespace": NAMESPACE, "name": name},
        "spec": {
            "replicas": replicas,
            "deletePolicy": policy,
            "selector": {"matchLabels": {keys::MACHINE_SET: name}},
            "template": template("worker", Some(name)),
        },
    }))
}
