//! Writes a pool's counts and conditions.

use std::convert::Infallible;

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::{Member, members};
use crate::{
    api::{
        Condition, Conditions, MachineConfigPool, MachineConfigPoolStatus, keys,
        meta::Meta,
        pool_condition::{DEGRADED, NODE_DEGRADED, RENDER_DEGRADED, UPDATED, UPDATING},
        selector::Selector,
    },
    controllers::machine_config::render::RenderError,
    engine::{Effect, Event, Plan, View},
};

/// A message names no more Nodes than this, so that the pool stays small enough to be stored.
const MOST_NAMED: usize = 50;

pub fn plan(view: &View, pool: &MachineConfigPool) -> Plan<Infallible> {
    let selecting_all = pool.spec.node_selector.as_ref().is_some_and(is_empty).then(|| {
        let message = "This machineconfigpool is selecting all nodes. A non-empty selector is required.";
        Event::warning(pool, "SelectingAll", message)
    });
    Plan::of(pool.target().and_then(|target| count(view, pool, target))).reporting(selecting_all)
}

pub fn is_empty(selector: &LabelSelector) -> bool {
    Selector::parse(selector).is_ok_and(|selector| selector.is_empty())
}

fn count(view: &View, pool: &MachineConfigPool, target: &str) -> Option<Effect> {
    let (members, now) = (members(view, pool), view.now());
    let those = |holds: &dyn Fn(&Member) -> bool| members.iter().filter(|member| holds(member)).count().try_into().ok();
    let old = pool.status.clone().unwrap_or_default();
    let mut status = MachineConfigPoolStatus {
        observed_generation: pool.metadata.generation,
        machine_count: those(&|_| true),
        updated_machine_count: those(&|member| member.is_updated_to(target)),
        ready_machine_count: those(&|member| member.is_updated_to(target) && member.is_healthy()),
        unavailable_machine_count: those(&|member| member.is_unavailable()),
        degraded_machine_count: those(&|member| member.config.is_degraded()),
        ..old.clone()
    };
    let is_complete = status.ready_machine_count == status.machine_count;
    if is_complete {
        status.configuration = pool.spec.configuration.clone();
    }
    for condition in progress(pool, target, is_complete).into_iter().chain([node_degraded(&members)]) {
        status.conditions.set_keeping_time(condition, now);
    }
    sum_up_degraded(&mut status.conditions, now);

    let completed = (status.configuration.name != old.configuration.name).then(|| {
        let message = format!("Pool {} has completed update to MachineConfig {target}", pool.short_name());
        Event::normal(pool, "Completed", message)
    });
    let write = Effect::patch_status(pool, |pool| pool.status = Some(status))?;
    Some(completed.into_iter().fold(write, Effect::announcing))
}

/// Returns the status write that reports whether the pool's last render failed, and why.
pub fn report_render(pool: &MachineConfigPool, error: Option<&RenderError>, now: Timestamp) -> Option<Effect> {
    let message = error.map(|error| format!("Failed to render configuration for pool {}: {error}", pool.short_name()));
    Effect::patch_status(pool, |pool| {
        let conditions = &mut pool.status.get_or_insert_default().conditions;
        conditions.set_keeping_time(says(RENDER_DEGRADED, message), now);
        sum_up_degraded(conditions, now);
    })
}

fn progress(pool: &MachineConfigPool, target: &str, is_complete: bool) -> [Condition; 2] {
    let updating = match (is_complete, pool.spec.paused) {
        (true, _) => says(UPDATING, None),
        (false, true) => {
            says(UPDATING, None).with_message(format!("Pool is paused; will not update to MachineConfig {target}"))
        }
        (false, false) => says(UPDATING, Some(format!("All nodes are updating to MachineConfig {target}"))),
    };
    [says(UPDATED, is_complete.then(|| format!("All nodes are updated with MachineConfig {target}"))), updating]
}

fn node_degraded(members: &[Member]) -> Condition {
    let degraded = members.iter().filter(|member| member.config.is_degraded()).collect_vec();
    if degraded.is_empty() {
        return says(NODE_DEGRADED, None);
    }
    let mut reports = degraded.iter().take(MOST_NAMED).map(|Member { node, .. }| {
        let reason = node.annotation(keys::CONFIG_REASON).unwrap_or_default();
        format!("Node {} is reporting: {}", node.short_name(), serde_json::json!(reason))
    });
    says(NODE_DEGRADED, Some(reports.join(", ")))
        .with_reason(format!("{} nodes are reporting degraded status on sync", degraded.len()))
}

fn sum_up_degraded(conditions: &mut Conditions, now: Timestamp) {
    let of_nodes = conditions.get(NODE_DEGRADED).filter(|condition| condition.is_true());
    let message = of_nodes.map(|condition| condition.message.clone().unwrap_or_default());
    let message = message.or(conditions.is_true(RENDER_DEGRADED).then(String::new));
    conditions.set_keeping_time(says(DEGRADED, message), now);
}

/// Builds a condition that is true if there is a message. As in upstream, an unset reason or message is written as an
/// empty string, not left out.
fn says(type_: &str, message: Option<String>) -> Condition {
    Condition::new(type_, message.is_some()).with_reason("").with_message(message.unwrap_or_default())
}
