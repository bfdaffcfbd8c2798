//! Users run a workload, protect it with budgets and finalizers, and cordon Nodes.

use std::rc::Rc;

use fastrand::Rng;
use k8s_openapi::api::{
    apps::v1::ReplicaSet,
    core::v1::{Node, Pod},
    policy::v1::PodDisruptionBudget,
};
use kube::ResourceExt;
use serde_json::json;

use crate::{
    api::{Machine, keys, meta::Meta},
    engine::Effect,
    simulation::{
        action::{Action, ActionGroup, InitialCluster, any},
        objects::{FOREIGN_FINALIZER, SHOP, from_json, is_alive, machine_of},
        random::{Nth, RngExt},
        world::World,
    },
};

pub const GROUP: ActionGroup = ActionGroup { set_up, release_holds, ..ActionGroup::new(generate) };

const APP: &str = "web";
const STOP_AFTER: &str = "fauxmetal.test/stop-after";

#[derive(Debug)]
enum Workload {
    /// Creates a disruption budget. A second one with another name puts the pods under two budgets.
    Budget {
        name: &'static str,
        min_available: u8,
    },
    DeleteBudget(Nth),
    AddPodFinalizer(Nth),
    IgnoreSigterm(Nth),
    DeletePod(Nth),
    ExcludeFromDraining(Nth),
    Cordon(Nth),
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    Rc::new(match rng.u8(0..11) {
        0..4 => Workload::Budget { name: rng.one_of(["a", "a", "a", "b"]), min_available: rng.u8(1..=3) },
        4 => Workload::DeleteBudget(rng.nth()),
        5 => Workload::AddPodFinalizer(rng.nth()),
        6..8 => Workload::IgnoreSigterm(rng.nth()),
        8 => Workload::DeletePod(rng.nth()),
        9 => Workload::ExcludeFromDraining(rng.nth()),
        _ => Workload::Cordon(rng.nth()),
    })
}

impl Action for Workload {
    fn perform(&self, world: &mut World) {
        match *self {
            Self::Budget { name, min_available } => {
                world.write(Effect::create::<PodDisruptionBudget>(&from_json(json!({
                    "metadata": {"namespace": SHOP, "name": name},
                    "spec": {"minAvailable": min_available, "selector": {"matchLabels": {"app": APP}}},
                }))))
            }
            Self::DeleteBudget(nth) => world.delete(nth, |budget: &PodDisruptionBudget| budget.key().namespace == SHOP),
            Self::AddPodFinalizer(nth) => {
                world.edit(nth, is_alive, |pod: &mut Pod| pod.add_finalizer(FOREIGN_FINALIZER))
            }
            Self::IgnoreSigterm(nth) => world.edit(nth, is_alive, |pod: &mut Pod| pod.annotate(STOP_AFTER, "never")),
            Self::DeletePod(nth) => world.delete::<Pod>(nth, is_alive),
            Self::ExcludeFromDraining(nth) => {
                world.edit(nth, any, |machine: &mut Machine| machine.annotate(keys::EXCLUDE_NODE_DRAINING, ""));
            }
            Self::Cordon(nth) => {
                world.edit(nth, any, |node: &mut Node| node.spec.get_or_insert_default().unschedulable = Some(true));
            }
        }
    }
}

/// Creates two ReplicaSets. Their pods have the same label, so that a budget counts the pods of both.
fn set_up(world: &mut World, initial: &InitialCluster) {
    let sets = [
        (APP, initial.pods, json!({"key": keys::ROLE_MASTER})),
        ("tolerant", initial.tolerant_pods, json!({"operator": "Exists"})),
    ];
    for (name, replicas, toleration) in sets {
        let pod_spec = json!({"containers": [{"name": APP, "image": APP}], "tolerations": [toleration]});
        world.write(Effect::create::<ReplicaSet>(&from_json(json!({
            "metadata": {"namespace": SHOP, "name": name},
            "spec": {"replicas": replicas, "selector": {}, "template": {"metadata": {"labels": {"app": APP}}, "spec": pod_spec}},
        }))));
    }
}

fn release_holds(world: &mut World) {
    // The disruption budget of etcd's guard pods normally stays, since the cluster must converge in spite of it. It is
    // deleted only while the API server is set to refuse some of the emulator's writes: that may keep a guard pod from
    // running, and the budget would then block drains for ever.
    let is_hold =
        |budget: &&PodDisruptionBudget| budget.key().namespace == SHOP || !world.server.denials.standing.is_empty();
    let deletes: Vec<_> = world.cluster().all().filter(is_hold).map(Effect::delete).collect();
    deletes.into_iter().for_each(|delete| world.write(delete));
    world.edit_all(|pod: &mut Pod| pod.remove_finalizer(FOREIGN_FINALIZER));
    let cluster = world.cluster();
    let staying = cluster.all::<Node>().filter(|node| machine_of(cluster, node).is_some_and(is_alive));
    let staying: Vec<_> = staying.map(Node::name_any).collect();
    world.edit_all(|node: &mut Node| {
        if staying.contains(&node.name_any()) {
            node.spec.get_or_insert_default().unschedulable = None;
        }
    });
}
