//! Reclassifies a cure (a safe command) as an override (a risky one) if, in this cluster, it endangers data or etcd's
//! quorum. A planner offers the same remedy for every Machine or Node, so each remedy passes through here before it is
//! shown.

use k8s_openapi::api::core::v1::{Node, PersistentVolume};

use super::{masters::is_master, upstream};
use crate::{
    api::{BareMetalHost, Machine, keys, meta::Meta},
    controllers::links,
    engine::{Index, View},
    model::{
        node::NodeExt,
        node_config::NodeConfig,
        reason::{Reason, Remedy},
        storage::VolumeExt,
    },
};

pub const QUORUM: &str = "etcd's quorum";

const VOLUMES_BY_NODE: Index<PersistentVolume, String> = Index::new("bound at", |volume| {
    Vec::from_iter(volume.home().filter(|_| volume.phase() == "Bound").map(str::to_owned))
});

pub fn mark(view: &View, mut reason: Reason) -> Reason {
    for remedy in &mut reason.remedies {
        if let Some(risk) = risk(view, remedy) {
            *remedy = remedy.clone().risking(risk);
        }
    }
    reason.cause = reason.cause.map(|cause| Box::new(mark(view, *cause)));
    reason
}

fn risk(view: &View, remedy: &Remedy) -> Option<&'static str> {
    // If `harm` cannot be decided because some object was not read, the remedy counts as risky, to be on the safe side.
    let may = |harm: &dyn Fn() -> bool| view.known(harm).unwrap_or(true);
    match remedy {
        Remedy::Delete(object) if object.kind.is::<Machine>() => match view.get::<Machine>(&object.key)? {
            machine if is_master(machine) => Some(QUORUM),
            machine => may(&|| has_data(view, machine)).then_some("the data on its host's disks"),
        },
        Remedy::Annotate { object, key: keys::REBOOT, .. } => {
            let machine = || links::machine_of_host(view, view.get::<BareMetalHost>(&object.key)?);
            may(&|| machine().is_some_and(is_master)).then_some(QUORUM)
        }
        Remedy::Uncordon { node } => {
            let node = view.named::<Node>(node).filter(|node| node.is_control_plane())?;
            may(&|| is_going_down(view, node)).then_some(QUORUM)
        }
        _ => None,
    }
}

/// Whether deleting a Machine would wipe a local volume. In a real cluster, any Machine with a Node counts, since its
/// host may hold data in other ways too.
fn has_data(view: &View, machine: &Machine) -> bool {
    machine.node_ref().is_some_and(|node| !upstream::is_emulated(view) || view.count(&VOLUMES_BY_NODE, &node.name) > 0)
}

/// Whether a Node's config is being updated or its Machine is being deleted. Uncordoning such a master is risky: other
/// masters wait while it is cordoned, so a second one could then go down at the same time.
fn is_going_down(view: &View, node: &Node) -> bool {
    let config = NodeConfig::of(node);
    config.current != config.desired
        || links::last_machine_of_node(node).and_then(|key| view.get::<Machine>(&key)).is_some_and(Meta::is_deleting)
}
