//! Sets `Upgradeable` to false on the ClusterOperator `machine-config` while any pool is degraded.

use std::convert::Infallible;

use crate::{
    api::{ClusterOperator, Condition, MachineConfigPool, pool_condition::DEGRADED},
    engine::{Effect, Plan, View},
};

const UPGRADEABLE: &str = "Upgradeable";

pub fn plan(view: &View) -> Plan<Infallible> {
    let Some(operator) = view.named::<ClusterOperator>("machine-config") else { return Plan::idle() };
    let is_degraded = |pool: &&MachineConfigPool| pool.condition(DEGRADED).is_some_and(Condition::is_true);
    let degraded = view.all().into_iter().find(is_degraded);
    let condition = if degraded.is_some() {
        let message = "One or more machine config pools are degraded; see `oc get mcp`";
        Condition::new(UPGRADEABLE, false).with_reason("DegradedPool").with_message(message)
    } else {
        Condition::new(UPGRADEABLE, true)
    };
    let write = Effect::patch_status(operator, |operator| {
        if let Some(status) = &mut operator.status {
            status.conditions.set_keeping_time(condition, view.now());
        }
    });
    Plan::of(write.map(|write| degraded.into_iter().fold(write, Effect::on_behalf_of)))
}
