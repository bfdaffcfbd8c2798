//! Users set up health checks, ask for power cycles, and interfere with remediations.

use std::rc::Rc;

use fastrand::Rng;
use serde_json::json;

use crate::{
    api::{
        Fault, FaultSpec, FaultTarget, FaultType, Machine, MachineHealthCheck, Metal3Remediation,
        Metal3RemediationTemplate, NAMESPACE, TargetKind, keys, meta::Meta,
    },
    engine::Effect,
    simulation::{
        action::{Action, ActionGroup, InitialCluster, any},
        objects::{asks_for_power_cycle, from_json, is_alive, is_being_remediated},
        random::{Nth, RngExt},
        world::World,
    },
};

pub const GROUP: ActionGroup = ActionGroup {
    set_up,
    // Health checks and remediations are deleted, or the cluster might never converge: a health check keeps replacing a
    // Machine that has no host, and a remediation is retried until it is deleted.
    release_holds: |world| {
        world.delete_all::<MachineHealthCheck>();
        world.delete_all::<Metal3Remediation>();
    },
    ..ActionGroup::new(generate)
};

/// How a health check remediates.
#[derive(Clone, Copy, Debug)]
enum Route {
    Delete,
    Annotation,
    Template,
}

#[derive(Debug)]
enum Health {
    /// Replaces any MachineHealthCheck with a new one, and injects a `KubeletDown` fault on the Machine `victim`.
    Check {
        route: Route,
        max_unhealthy: &'static str,
        victim: Nth,
        persistent: bool,
    },
    DeleteCheck,
    AskForPowerCycle(Nth),
    TakeBackRequest(Nth),
    DeleteRemediation(Nth),
    DeleteRemediatedMachine(Nth),
}

fn generate(rng: &mut Rng) -> Rc<dyn Action> {
    Rc::new(match rng.u8(0..12) {
        0..5 => Health::Check {
            route: rng.one_of([Route::Delete, Route::Annotation, Route::Template, Route::Template]),
            max_unhealthy: rng.one_of(["100%", "100%", "1"]),
            victim: rng.nth(),
            persistent: rng.one_of([false, false, true]),
        },
        5 => Health::DeleteCheck,
        6..9 => Health::AskForPowerCycle(rng.nth()),
        9 => Health::TakeBackRequest(rng.nth()),
        10 => Health::DeleteRemediation(rng.nth()),
        _ => Health::DeleteRemediatedMachine(rng.nth()),
    })
}

impl Action for Health {
    fn perform(&self, world: &mut World) {
        match *self {
            Self::Check { route, max_unhealthy, victim, persistent } => {
                world.delete_all::<MachineHealthCheck>();
                world.write(Effect::create(&new_check(route, max_unhealthy)));
                let Some(machine) = world.select::<Machine>(victim, is_alive) else { return };
                let target = FaultTarget::new(TargetKind::Machine, machine.short_name());
                let spec = FaultSpec { persistent, ..FaultSpec::new(FaultType::KubeletDown, target) };
                world.write(Effect::create(&Fault::new(&format!("kubelet-down-{}", world.cluster().version), spec)));
            }
            Self::DeleteCheck => world.delete_all::<MachineHealthCheck>(),
            Self::AskForPowerCycle(nth) => {
                world.edit(nth, is_alive, |machine: &mut Machine| machine.annotate(keys::EXTERNAL_REMEDIATION, ""))
            }
            Self::TakeBackRequest(nth) => {
                world.edit(nth, asks_for_power_cycle, |machine| machine.remove_annotation(keys::EXTERNAL_REMEDIATION))
            }
            Self::DeleteRemediation(nth) => world.delete::<Metal3Remediation>(nth, any),
            Self::DeleteRemediatedMachine(nth) => {
                let machine = world.select(nth, |machine| is_being_remediated(world.cluster(), machine));
                world.write(machine.as_ref().map(Effect::delete));
            }
        }
    }
}

fn set_up(world: &mut World, _: &InitialCluster) {
    world.write(Effect::create::<Metal3RemediationTemplate>(&from_json(json!({
        "metadata": {"namespace": NAMESPACE, "name": "reboot"},
        "spec": {"template": {"spec": {"strategy": {"timeout": "5m"}}}},
    }))));
}

fn new_check(route: Route, max_unhealthy: &str) -> MachineHealthCheck {
    let conditions = ["Unknown", "False"].map(|status| json!({"type": "Ready", "status": status, "timeout": "2s"}));
    let mut check = json!({
        "metadata": {"namespace": NAMESPACE, "name": "all"},
        "spec": {"maxUnhealthy": max_unhealthy, "unhealthyConditions": conditions},
    });
    match route {
        Route::Delete => {}
        Route::Annotation => {
            check["metadata"]["annotations"] = json!({keys::REMEDIATION_STRATEGY: "external-baremetal"})
        }
        Route::Template => {
            let api_version = "infrastructure.cluster.x-k8s.io/v1beta1";
            check["spec"]["remediationTemplate"] =
                json!({"apiVersion": api_version, "kind": "Metal3RemediationTemplate", "name": "reboot"});
        }
    }
    from_json(check)
}
