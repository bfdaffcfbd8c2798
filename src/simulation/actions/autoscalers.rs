//! Users add, change and delete the ClusterAutoscaler and MachineAutoscalers.

use std::rc::Rc;

use fastrand::Rng;
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::json;

use super::sets::SET_NAMES;
use crate::{
    api::{
        NAMESPACE,
        autoscaler::{AUTOSCALER, CLUSTER_AUTOSCALER_NAME, ClusterAutoscaler, MachineAutoscaler},
    },
    simulation::{
        action::{Action, ActionGroup, any},
        objects::{from_json, is_alive},
        random::{Nth, RngExt},
        world::World,
    },
};

pub const GROUP: ActionGroup = ActionGroup {
    set_up: |world, _| ["machine-api", AUTOSCALER].into_iter().for_each(|name| world.add_operator(name)),
    weights: [0, 1, 1, 6],
    ..ActionGroup::new(generate)
};

#[derive(Debug)]
enum Autoscaling {
    ToggleCluster,
    SetVerbosity(i32),
    DeleteDeployment,
    /// Creates or deletes a MachineAutoscaler. Two of them may target the same set.
    ToggleLimits {
        name: &'static str,
        set: &'static str,
    },
    Retarget(Nth, &'static str),
    SetMaximum(Nth, i32),
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    let set = rng.one_of([SET_NAMES[0], SET_NAMES[0], SET_NAMES[1]]);
    Rc::new(match rng.u8(0..12) {
        0..2 => Autoscaling::ToggleCluster,
        2 => Autoscaling::SetVerbosity(rng.i32(2..5)),
        3 => Autoscaling::DeleteDeployment,
        4..9 => Autoscaling::ToggleLimits { name: rng.one_of(["a", "a", "b"]), set },
        9..11 => Autoscaling::Retarget(rng.nth(), set),
        _ => Autoscaling::SetMaximum(rng.nth(), rng.i32(2..9)),
    })
}

impl Action for Autoscaling {
    fn perform(&self, world: &mut World) {
        match *self {
            Self::ToggleCluster => world.toggle::<ClusterAutoscaler>(&from_json(
                json!({"metadata": {"name": CLUSTER_AUTOSCALER_NAME}, "spec": {"logVerbosity": 1}}),
            )),
            Self::SetVerbosity(level) => {
                world.edit_all(|it: &mut ClusterAutoscaler| it.spec.log_verbosity = Some(level))
            }
            Self::DeleteDeployment => world.delete::<Deployment>(Nth(0), any),
            Self::ToggleLimits { name, set } => {
                let target = json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "name": set});
                world.toggle::<MachineAutoscaler>(&from_json(json!({
                    "metadata": {"namespace": NAMESPACE, "name": name},
                    "spec": {"minReplicas": 0, "maxReplicas": 1, "scaleTargetRef": target},
                })));
            }
            Self::Retarget(nth, set) => {
                world.edit(nth, is_alive, |it: &mut MachineAutoscaler| it.spec.scale_target_ref.name = set.into());
            }
            Self::SetMaximum(nth, most) => {
                world.edit(nth, is_alive, |it: &mut MachineAutoscaler| it.spec.max_replicas = most);
            }
        }
    }
}
