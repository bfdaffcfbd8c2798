//! The ClusterOperator `cluster-autoscaler` is degraded while the Machine API is not available.

use std::convert::Infallible;

use crate::{
    api::{ClusterOperator, Condition, autoscaler::AUTOSCALER},
    engine::{Effect, Plan, View},
};

const DEGRADED: &str = "Degraded";

pub fn plan(view: &View) -> Plan<Infallible> {
    let Some(operator) = view.named::<ClusterOperator>(AUTOSCALER) else { return Plan::idle() };
    let machine_api = view.named::<ClusterOperator>("machine-api").and_then(|it| it.status.as_ref());
    let condition =
        if machine_api.is_some_and(|it| it.conditions.is_true("Available") && !it.conditions.is_true(DEGRADED)) {
            Condition::new(DEGRADED, false).with_reason("AsExpected")
        } else {
            Condition::new(DEGRADED, true).with_reason("MissingDependency").with_message("machine-api not ready")
        };
    Plan::of(Effect::patch_status(operator, |operator| {
        if let Some(status) = &mut operator.status {
            status.conditions.set_keeping_time(condition, view.now());
        }
    }))
}
