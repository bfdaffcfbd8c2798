//! Users delete Nodes, put finalizers on them, and clear nodeRefs.

use std::rc::Rc;

use fastrand::Rng;
use k8s_openapi::api::core::v1::Node;

use crate::{
    api::{Machine, keys, meta::Meta},
    engine::Effect,
    simulation::{
        action::{Action, ActionGroup, any},
        objects::{FOREIGN_FINALIZER, is_alive},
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
    /// Upstream's CRD allows it.
    ClearNodeRef(Nth),
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    Rc::new(match rng.u8(0..8) {
        0..2 => NodeChange::DeleteNode(rng.nth()),
        2..5 => NodeChange::AddNodeFinalizer(rng.nth(), rng.one_of([FOREIGN_FINALIZER, keys::LEGACY_NODE_FINALIZER])),
        5 => NodeChange::RemoveNodeFinalizer(rng.nth()),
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
            Self::ClearNodeRef(nth) => {
                let Some(machine) = world.select(nth, |machine: &Machine| machine.node_ref().is_some()) else { return };
                world.write(Effect::patch_status(&machine, |machine| machine.status.as_mut().unwrap().node_ref = None));
            }
        }
    }
}
