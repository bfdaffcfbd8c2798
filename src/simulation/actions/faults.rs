//! Users inject and clear faults of every type, on every kind of target.

use std::rc::Rc;

use fastrand::Rng;
use k8s_openapi::api::core::v1::Node;
use strum::VariantArray;

use crate::{
    api::{BareMetalHost, Fault, FaultSpec, FaultTarget, FaultType, Machine, MachineSet, TargetKind, meta::Meta},
    engine::{Effect, Object},
    simulation::{
        action::{Action, ActionGroup, any},
        random::{Nth, RngExt},
        world::World,
    },
};

pub const GROUP: ActionGroup = ActionGroup { release_holds: World::delete_all::<Fault>, ..ActionGroup::new(generate) };

#[derive(Debug)]
enum Injection {
    Add { type_: FaultType, on: (TargetKind, Nth), duration: Option<&'static str>, persistent: bool },
    Clear(Nth),
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    use TargetKind::*;
    Rc::new(match rng.u8(0..5) {
        0 => Injection::Clear(rng.nth()),
        _ => Injection::Add {
            type_: *rng.choice(FaultType::VARIANTS).unwrap(),
            on: (rng.one_of([Host, Host, Node, Machine, MachineSet]), rng.nth()),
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
            Self::Clear(nth) => world.delete::<Fault>(nth, any),
            Self::Add { type_, on: (kind, nth), duration, persistent } => {
                let name = match kind {
                    TargetKind::Host => name_of::<BareMetalHost>(world, nth),
                    TargetKind::Node => name_of::<Node>(world, nth),
                    TargetKind::Machine => name_of::<Machine>(world, nth),
                    TargetKind::MachineSet => name_of::<MachineSet>(world, nth),
                };
                let Some(target) = name.map(|name| FaultTarget::new(kind, name)) else { return };
                let spec =
                    FaultSpec { duration: duration.map(str::to_owned), persistent, ..FaultSpec::new(type_, target) };
                world.write(Effect::create(&Fault::new(&format!("{type_}-{}", world.cluster().version), spec)));
            }
        }
    }
}
