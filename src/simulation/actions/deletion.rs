//! Users delete Machines, and put things in the way of their deletion.

use std::rc::Rc;

use fastrand::Rng;
use kube::ResourceExt;

use crate::{
    api::{LifecycleHook, LifecycleHooks, Machine, ProviderSpec, keys, meta::Meta},
    simulation::{
        action::{Action, ActionGroup, any},
        objects::{FOREIGN_FINALIZER, is_alive},
        random::{Nth, RngExt},
        world::World,
    },
};

pub const GROUP: ActionGroup =
    ActionGroup { release_holds: |world| world.edit_all(remove_holds), ..ActionGroup::new(generate) };

#[derive(Debug)]
enum Deletion {
    Delete(Nth),
    DeleteMasters,
    AddPreDrainHook(Nth),
    AddPreTerminateHook(Nth),
    AddFinalizer(Nth),
    RemoveHolds(Nth),
    SetDeadline(Nth, &'static str),
    /// Deletes the Machine, and takes away our finalizer.
    StripFinalizer(Nth),
    DropClusterLabel(Nth),
    DropProviderSpec(Nth),
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    let nth = rng.nth();
    Rc::new(match rng.u8(0..20) {
        0..7 => Deletion::Delete(nth),
        7 => Deletion::DeleteMasters,
        8..10 => Deletion::AddPreDrainHook(nth),
        10..12 => Deletion::AddPreTerminateHook(nth),
        12..14 => Deletion::AddFinalizer(nth),
        14 => Deletion::RemoveHolds(nth),
        15 => Deletion::SetDeadline(nth, rng.one_of(["never", "2s", "1m"])),
        16..18 => Deletion::StripFinalizer(nth),
        18 => Deletion::DropClusterLabel(nth),
        _ => Deletion::DropProviderSpec(nth),
    })
}

impl Action for Deletion {
    fn perform(&self, world: &mut World) {
        let hook = || vec![LifecycleHook { name: "backup".into(), owner: "operator".into() }];
        // Machines that are being deleted are not edited, since the webhook refuses a new hook on such a Machine.
        let mut edit = |nth, change: &dyn Fn(&mut Machine)| world.edit(nth, is_alive, change);
        match *self {
            Self::AddPreDrainHook(nth) => edit(nth, &|machine| machine.spec.lifecycle_hooks.pre_drain = hook()),
            Self::AddPreTerminateHook(nth) => edit(nth, &|machine| machine.spec.lifecycle_hooks.pre_terminate = hook()),
            Self::AddFinalizer(nth) => edit(nth, &|machine| machine.add_finalizer(FOREIGN_FINALIZER)),
            Self::SetDeadline(nth, limit) => edit(nth, &|machine| machine.annotate(keys::DELETION_DEADLINE, limit)),
            Self::DropClusterLabel(nth) => edit(nth, &|machine| drop(machine.labels_mut().remove(keys::CLUSTER))),
            Self::DropProviderSpec(nth) => edit(nth, &|machine| machine.spec.provider_spec = ProviderSpec::default()),
            Self::RemoveHolds(nth) => world.edit(nth, Machine::is_deleting, remove_holds),
            Self::Delete(nth) => world.delete::<Machine>(nth, is_alive),
            Self::DeleteMasters => {
                let is_master =
                    |machine: &Machine| is_alive(machine) && machine.label(keys::MACHINE_ROLE) == Some("master");
                (0..2).rev().for_each(|place| world.delete(Nth(place), is_master));
            }
            Self::StripFinalizer(nth) => {
                let Some(chosen) = world.select::<Machine>(nth, any) else { return };
                let is_chosen = |machine: &Machine| machine.id() == chosen.id();
                world.delete(nth, is_chosen);
                world.edit(nth, is_chosen, |machine| machine.remove_finalizer(keys::MACHINE_FINALIZER));
            }
        }
    }
}

fn remove_holds(machine: &mut Machine) {
    machine.spec.lifecycle_hooks = LifecycleHooks::default();
    machine.remove_finalizer(FOREIGN_FINALIZER);
}
