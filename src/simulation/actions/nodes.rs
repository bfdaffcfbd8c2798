//! Users delete Nodes, put finalizers on them, and clear nodeRefs.

use std::rc::Rc;

use fastrand::Rng;
use k8s_openapi::api::core::v1::Node;

use super::{hosts, sets};
use crate::{
    api::{Machine, Phase, keys, meta::Meta},
    engine::Effect,
    simulation::{
        action::{Action, ActionGroup, any},
        objects::{FOREIGN_FINALIZER, hosts_of, is_alive, node_of},
        random::{Nth, RngExt},
        world::World,
    },
};

pub const GROUP: ActionGroup = ActionGroup {
    release_holds: |world| world.edit_all(|node: &mut Node| node.remove_finalizer(FOREIGN_FINALIZER)),
    ..ActionGroup::new(generate)
};

#[derive(Debug)]
enum NodeChange {
    DeleteNode(Nth),
    AddNodeFinalizer(Nth, &'static str),
    RemoveNodeFinalizer(Nth),
    /// Clears a Machine's nodeRef, which upstream's CRD allows.
    ClearNodeRef(Nth),
    /// A new Machine gets a new host, and then the host's BMC Secret or the Machine's Node is deleted as the Machine
    /// goes from `Provisioned` to `Running`.
    DisturbStart(Disturbance),
}

#[derive(Clone, Copy, Debug)]
enum Disturbance {
    LoseSecret,
    DeleteNodeBeforeLink,
    DeleteNodeAfterLink,
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    use Disturbance::*;
    Rc::new(match rng.u8(0..9) {
        0..2 => NodeChange::DeleteNode(rng.nth()),
        2..5 => NodeChange::AddNodeFinalizer(rng.nth(), rng.one_of([FOREIGN_FINALIZER, keys::LEGACY_NODE_FINALIZER])),
        5 => NodeChange::RemoveNodeFinalizer(rng.nth()),
        6 => NodeChange::DisturbStart(rng.one_of([LoseSecret, DeleteNodeBeforeLink, DeleteNodeAfterLink])),
        _ => NodeChange::ClearNodeRef(rng.nth()),
    })
}

impl Action for NodeChange {
    fn perform(&self, world: &mut World) {
        match *self {
            Self::DeleteNode(nth) => world.delete::<Node>(nth, any),
            Self::AddNodeFinalizer(nth, name) => world.edit(nth, is_alive, |node: &mut Node| node.add_finalizer(name)),
            Self::RemoveNodeFinalizer(nth) => world.edit(
                nth,
                |node: &Node| node.has_finalizer(FOREIGN_FINALIZER),
                |node| node.remove_finalizer(FOREIGN_FINALIZER),
            ),
            Self::DisturbStart(disturbance) => disturb_start(world, disturbance),
            Self::ClearNodeRef(nth) => {
                let Some(machine) = world.select(nth, |machine: &Machine| machine.node_ref().is_some()) else { return };
                world.write(Effect::patch_status(&machine, |machine| machine.status.as_mut().unwrap().node_ref = None));
            }
        }
    }
}

fn disturb_start(world: &mut World, disturbance: Disturbance) {
    hosts::add_worker(world);
    let name = sets::add_machine(world);
    world.run_until_true(|cluster| {
        cluster.local::<Machine>(&name).is_none_or(|machine| match disturbance {
            Disturbance::LoseSecret => machine.phase() == Some(Phase::Provisioned),
            Disturbance::DeleteNodeBeforeLink => node_of(cluster, machine).is_some(),
            Disturbance::DeleteNodeAfterLink => machine.node_ref().is_some(),
        })
    });
    let cluster = world.cluster();
    let Some(machine) = cluster.local::<Machine>(&name) else { return };
    match disturbance {
        Disturbance::LoseSecret => {
            let Some(host) = hosts_of(cluster, machine).next().cloned() else { return };
            hosts::lose_secret(world, &host.spec.bmc.credentials_name);
        }
        Disturbance::DeleteNodeBeforeLink | Disturbance::DeleteNodeAfterLink => {
            world.write(node_of(cluster, machine).map(Effect::delete));
        }
    }
}
