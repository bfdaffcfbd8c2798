//! Users add and remove MachineConfigs and ContainerRuntimeConfigs, move Nodes between pools, and pause pools.

use std::rc::Rc;

use fastrand::Rng;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    api::{MachineConfig, MachineConfigPool, container_runtime_config::ContainerRuntimeConfig, keys},
    controllers::machine_config::base,
    engine::Effect,
    simulation::{
        action::{Action, ActionGroup, InitialCluster, any},
        objects::{ROLE_INFRA, from_json},
        random::{Nth, RngExt},
        world::World,
    },
};

pub const GROUP: ActionGroup = ActionGroup {
    set_up,
    release_holds: |world| world.edit_all(|pool: &mut MachineConfigPool| pool.spec.paused = false),
    ..ActionGroup::new(generate)
};

#[derive(Debug)]
enum Toggle {
    /// Adds a MachineConfig for this pool, or takes it away again.
    Config(&'static str),
    /// Adds a ContainerRuntimeConfig of this name for the workers, or takes it away again.
    RuntimeConfig(&'static str),
    Infra(Nth),
    Pause(Nth),
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    Rc::new(match rng.u8(0..10) {
        0..5 => Toggle::Config(rng.one_of(["worker", "worker", "master", "infra"])),
        5..7 => Toggle::Infra(rng.nth()),
        7..9 => Toggle::RuntimeConfig(rng.one_of(["debug", "debug", "trace"])),
        _ => Toggle::Pause(rng.nth()),
    })
}

impl Action for Toggle {
    fn perform(&self, world: &mut World) {
        match *self {
            Self::Config(pool) => {
                let name = format!("50-{pool}");
                let metadata = json!({"name": name, "labels": {keys::CONFIG_ROLE: pool}});
                world.toggle::<MachineConfig>(&from_json(
                    json!({"metadata": metadata, "spec": {"kernelArguments": [pool]}}),
                ));
            }
            Self::RuntimeConfig(name) => {
                let workers = json!({"matchLabels": {"pools.operator.machineconfiguration.openshift.io/worker": ""}});
                let spec = json!({"machineConfigPoolSelector": workers, "containerRuntimeConfig": {"logLevel": name}});
                world.toggle::<ContainerRuntimeConfig>(&from_json(json!({"metadata": {"name": name}, "spec": spec})));
            }
            Self::Infra(nth) => world.edit(nth, any, |node: &mut Node| {
                if node.labels_mut().remove(ROLE_INFRA).is_none() {
                    node.labels_mut().insert(ROLE_INFRA.into(), String::new());
                }
            }),
            Self::Pause(nth) => world.edit(nth, any, |pool: &mut MachineConfigPool| pool.spec.paused ^= true),
        }
    }
}

fn set_up(world: &mut World, _: &InitialCluster) {
    world.add_operator("machine-config");
    for name in ["master", "worker"] {
        base::configs(name).iter().for_each(|config| world.write(Effect::create(config)));
        world.write(Effect::create(&base::pool(name)));
    }
    let mut infra = base::pool("infra");
    let roles = json!({"key": keys::CONFIG_ROLE, "operator": "In", "values": ["worker", "infra"]});
    infra.spec.machine_config_selector = serde_json::from_value(json!({"matchExpressions": [roles]})).unwrap();
    world.write(Effect::create(&infra));
}
