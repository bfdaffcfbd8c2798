//! Users inject and clear faults of every type, on every kind of target, except the faults on bound pods' requests.

use std::rc::Rc;

use fastrand::Rng;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim};
use strum::VariantArray;

use super::hosts;
use crate::{
    api::{BareMetalHost, Fault, FaultSpec, FaultTarget, FaultType, Machine, MachineSet, TargetKind, keys, meta::Meta},
    engine::{Effect, Object},
    simulation::{
        action::{Action, ActionGroup, any},
        objects::{consumer_of, is_alive},
        random::{Nth, RngExt},
        world::World,
    },
};

pub const GROUP: ActionGroup = ActionGroup { release_holds: World::delete_all::<Fault>, ..ActionGroup::new(generate) };

#[derive(Debug)]
enum Injection {
    Add {
        type_: FaultType,
        on: (TargetKind, Nth),
        duration: Option<&'static str>,
        persistent: bool,
    },
    /// Adds a fault and, once it is in force, triggers the operation that the fault blocks.
    AddAndProvoke(FaultType, Nth),
    Clear(Nth),
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    use TargetKind::*;
    let type_ = *rng.choice(Vec::from_iter(FaultType::VARIANTS.iter().filter(|it| !it.is_of_pods()))).unwrap();
    Rc::new(match rng.u8(0..6) {
        0 => Injection::Clear(rng.nth()),
        1..3 => Injection::AddAndProvoke(type_, rng.nth()),
        _ => Injection::Add {
            type_,
            on: (
                rng.one_of([Host, Host, Node, Machine, MachineSet, if type_.is_of_volumes() { Claim } else { Host }]),
                rng.nth(),
            ),
            duration: rng.one_of([None, None, Some("2s"), Some("90s")]),
            persistent: rng.bool(),
        },
    })
}

impl Action for Injection {
    fn perform(&self, world: &mut World) {
        fn name_of<K: Object>(world: &World, nth: Nth) -> Option<String> {
            world.select::<K>(nth, any).map(|object| object.short_name().to_owned())
        }
        match *self {
            Self::AddAndProvoke(type_, nth) => add_and_provoke(world, type_, nth),
            Self::Clear(nth) => world.delete::<Fault>(nth, any),
            Self::Add { type_, on: (kind, nth), duration, persistent } => {
                let name = match kind {
                    TargetKind::Host => name_of::<BareMetalHost>(world, nth),
                    TargetKind::Node => name_of::<Node>(world, nth),
                    TargetKind::Machine => name_of::<Machine>(world, nth),
                    TargetKind::MachineSet => name_of::<MachineSet>(world, nth),
                    TargetKind::Claim => world.select::<PersistentVolumeClaim>(nth, any).map(|it| it.key().to_string()),
                    TargetKind::Pod | TargetKind::ServiceAccount => None,
                };
                let Some(target) = name.map(|name| FaultTarget::new(kind, name)) else { return };
                let spec =
                    FaultSpec { duration: duration.map(str::to_owned), persistent, ..FaultSpec::new(type_, target) };
                add(world, spec);
            }
        }
    }
}

/// Creates a Fault, and returns its name.
fn add(world: &mut World, spec: FaultSpec) -> String {
    let name = format!("{}-{}", spec.type_, world.cluster().version);
    world.write(Effect::create(&Fault::new(&name, spec)));
    name
}

fn add_and_provoke(world: &mut World, type_: FaultType, nth: Nth) {
    use FaultType::*;
    let Some(host) = world.select(nth, |host: &BareMetalHost| host.consuming_machine().is_some()) else { return };
    let machine = consumer_of(world.cluster(), &host).cloned();
    let target = match type_ {
        InspectionError => FaultTarget::new(TargetKind::Host, hosts::next_name(world)),
        ProvisionError | NeverJoins => FaultTarget::new(TargetKind::MachineSet, "worker"),
        _ => FaultTarget::new(TargetKind::Host, host.short_name()),
    };
    let name = add(world, FaultSpec::new(type_, target));
    world.run_until_true(|cluster| cluster.named(&name).is_none_or(Fault::is_in_force));
    match type_ {
        InspectionError => hosts::add_worker(world),
        // Deleting the Machine has its host wiped and makes the set provision a replacement.
        ProvisionError | NeverJoins | DeprovisionError | DeprovisionHang | AttachError | DetachHang => {
            world.write(machine.filter(is_alive).as_ref().map(Effect::delete));
        }
        PowerLoss | KubeletDown | KubeletUnhealthy | NetworkPartition | BmcUnreachable | PowerOffIgnored => {
            world.edit(nth, |it: &BareMetalHost| it.id() == host.id(), |host| host.annotate(keys::REBOOT, ""));
        }
        ApiOutage | ApiErrors | StaleWatch => unreachable!("the simulation binds no image"),
    }
}
