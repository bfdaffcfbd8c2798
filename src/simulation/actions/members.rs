//! Simulates what happens to the masters that are members of etcd: a master is added, is deleted or loses power, or its
//! etcd guard pod is deleted.

use std::rc::Rc;

use fastrand::Rng;
use k8s_openapi::api::{core::v1::Pod, policy::v1::PodDisruptionBudget};
use serde_json::json;

use super::{hosts, sets};
use crate::{
    api::{Fault, FaultSpec, FaultTarget, FaultType, Machine, TargetKind, keys, meta::Meta},
    engine::Effect,
    model::etcd::{ETCD_NAMESPACE, ETCD_OPERATOR, GUARD_BUDGET, GUARD_LABEL, Membership},
    simulation::{
        action::{Action, ActionGroup, InitialCluster},
        objects::{from_json, is_alive, is_guard},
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
    DeleteGuard(Nth),
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    Rc::new(match rng.u8(0..6) {
        0..2 => Master::Add,
        2..4 => Master::Delete(rng.nth()),
        4 => Master::DeleteGuard(rng.nth()),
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
            Self::DeleteGuard(nth) => world.delete(nth, |pod: &Pod| is_guard(pod) && is_alive(pod)),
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
        world.add_operator(ETCD_OPERATOR);
        world.write(Effect::create::<PodDisruptionBudget>(&from_json(json!({
            "metadata": {"namespace": ETCD_NAMESPACE, "name": GUARD_BUDGET},
            "spec": {"minAvailable": initial.masters - 1, "selector": {"matchLabels": {GUARD_LABEL.0: GUARD_LABEL.1}}},
        }))));
    }
}
