//! Sets `Upgradeable` to false on the ClusterOperator `machine-config` while any pool is degraded.

use std::convert::Infallible;

use crate::{
    api::{ClusterOperator, Condition, MachineConfigPool, UPGRADEABLE},
    controllers::links::release::MACHINE_CONFIG_OPERATOR,
    engine::{Effect, Plan, View},
};

pub fn plan(view: &View) -> Plan<Infallible> {
    let Some(operator) = view.named::<ClusterOperator>(MACHINE_CONFIG_OPERATOR) else { return Plan::idle() };
    let degraded = view.all::<MachineConfigPool>().into_iter().find(|pool| pool.is_degraded());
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
