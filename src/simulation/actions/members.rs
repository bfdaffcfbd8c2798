//! Users replace masters that are members of etcd.

use std::rc::Rc;

use fastrand::Rng;

use super::{hosts, sets};
use crate::{
    api::{Fault, FaultSpec, FaultTarget, FaultType, Machine, TargetKind, etcd::Membership, keys, meta::Meta},
    engine::Effect,
    simulation::{
        action::{Action, ActionGroup, InitialCluster},
        objects::is_alive,
        random::{Nth, RngExt},
        world::World,
    },
};

pub const GROUP: ActionGroup = ActionGroup { set_up, ..ActionGroup::new(generate) };

#[derive(Debug)]
enum Master {
    Add,
    Delete(Nth),
    LosePower(Nth),
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    Rc::new(match rng.u8(0..5) {
        0..2 => Master::Add,
        2..4 => Master::Delete(rng.nth()),
        _ => Master::LosePower(rng.nth()),
    })
}

impl Action for Master {
    fn perform(&self, world: &mut World) {
        let is_master = |machine: &Machine| is_alive(machine) && machine.label(keys::MACHINE_ROLE) == Some("master");
        let name = format!("master-of-{}", world.cluster().version);
        match *self {
            Self::Add if world.select(Nth(0), is_master).is_none() => {}
            Self::Add => {
                hosts::add_worker(world);
                world.write(Effect::create(&sets::new_machine(&name, "master", None)));
            }
            Self::Delete(nth) => world.delete(nth, is_master),
            Self::LosePower(nth) => {
                let target =
                    world.select(nth, is_master).map(|it| FaultTarget::new(TargetKind::Machine, it.short_name()));
                world
                    .write(target.map(|target| {
                        Effect::create(&Fault::new(&name, FaultSpec::new(FaultType::PowerLoss, target)))
                    }));
            }
        }
    }
}

fn set_up(world: &mut World, initial: &InitialCluster) {
    if initial.has_members && initial.masters > 0 {
        world.write(Effect::create(&Membership::new(initial.masters).to_config_map()));
    }
}
