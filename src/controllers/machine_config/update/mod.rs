//! Takes one Node from its current config to its desired one: cordon, drain, reboot, uncordon.
//!
//! This does the work of upstream's machine-config daemon and drain controller. An update's progress is kept in the
//! Node's annotations. Each annotation is set in the same write as the change that it describes, such as the cordon.

pub mod disruption;
mod outcome;
mod reboot;
mod registries;
mod wait;

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;

pub use self::wait::Wait;
use self::{
    disruption::Disruption,
    outcome::{degrade, fail, finish, holds_cordon},
};
use super::render::reconcilable;
use crate::{
    api::{Infrastructure, Machine, MachineConfig, MachineConfigPool, Pools, keys, meta::Meta},
    controllers::{drain, links},
    engine::{Effect, Event, Plan, View},
    model::{
        node::NodeExt,
        node_config::{self, ConfigState, NodeConfig},
        stored::DrainPurpose,
    },
};

/// A drain that takes this long is reported as failed, but is not stopped.
const DRAIN_TIMEOUT: Duration = Duration::from_hours(1);

pub fn plan(view: &View, node: &Node) -> Plan<Wait> {
    let config = NodeConfig::of(node);
    let is_up_to_date = config.is_settled() && config.pending.is_none() && !holds_cordon(node);
    if is_up_to_date || node.instance().is_none() {
        return Plan::idle();
    }
    let Some(current) = config.current else { return Plan::of(adopt(view, node)) };
    // A Node that is being deleted is not updated. The update would drain it without waiting for the Machine's preDrain
    // hooks, and the deletion drains it anyway.
    if is_leaving(view, node) {
        return Plan::wait(Wait::Leaving);
    }
    match (config.pending, config.desired) {
        (Some(pending), _) => reboot::plan(view, node, pending),
        (None, None) => Plan::of(Effect::patch(node, |node| node.annotate(keys::DESIRED_CONFIG, current))),
        (None, Some(desired)) if desired == current => finish(view, node, current, None),
        (None, Some(desired)) => match disruption(view, current, desired) {
            Ok(disruption) => advance(view, node, desired, disruption),
            Err(wait) => fail(node, wait),
        },
    }
}

/// Whether a Node's Machine is being deleted or, if it has no Machine, the Node itself is. A deleted Node whose Machine
/// is not being deleted does not count, since a finalizer may keep such a Node in use.
pub fn is_leaving(view: &View, node: &Node) -> bool {
    links::machine_of_node(view, node).map_or(node.is_deleting(), Machine::is_deleting)
}

/// Adds the config annotations to a Node that registered without them. That happens to a VM's Node, and to a Node that
/// joined before its pool was first rendered.
fn adopt(view: &View, node: &Node) -> Option<Effect> {
    let config = Pools::new(view.all::<MachineConfigPool>()).owner(node)?.config_for_new_nodes()?;
    Effect::patch(node, |node| node_config::join(node, config, view.named::<Infrastructure>("cluster")))
}

fn disruption(view: &View, old: &str, new: &str) -> Result<Disruption, Wait> {
    let spec = |name: &str, skip_to: Option<&str>| {
        let missing = || Wait::MissingConfig { name: name.into(), skip_to: skip_to.map(Into::into) };
        view.named::<MachineConfig>(name).map(|config| &config.spec).ok_or_else(missing)
    };
    let (before, after) = (spec(old, Some(new))?, spec(new, None)?);
    reconcilable::check(before, after).map_err(|cause| Wait::Unreconcilable {
        old: old.into(),
        new: new.into(),
        cause,
    })?;
    Ok(Disruption::between(before, after))
}

fn advance(view: &View, node: &Node, config: &str, disruption: Disruption) -> Plan<Wait> {
    let state = NodeConfig::of(node);
    if state.state == Some(ConfigState::Done) && !node.is_ready() {
        return Plan::wait(Wait::NotReady);
    }
    let status = view.named::<Infrastructure>("cluster").and_then(|cluster| cluster.status.as_ref());
    let is_alone = status.is_some_and(|status| status.control_plane_topology == "SingleReplica");
    let drains = disruption.drains() && !is_alone;

    let begin = Effect::patch(node, |node| {
        // As in upstream, a degraded Node stays marked as degraded until its update is done.
        if !state.is_degraded() {
            node.annotate(keys::CONFIG_STATE, ConfigState::Working);
        }
        if drains {
            node.annotate(keys::DESIRED_DRAIN, format!("drain-{config}"));
            drain::cordon_for_update(node);
        }
    });
    if let Some(begin) = begin {
        let events = [("Cordon", "Cordoned node to apply update"), ("Drain", "Draining node to update config.")];
        let events =
            events.into_iter().filter(|_| drains).map(|(reason, message)| Event::normal(node, reason, message));
        return Plan::of(events.fold(begin, Effect::announcing));
    }
    match drains.then(|| evict(view, node, config)).filter(|eviction| !eviction.is_done()) {
        Some(eviction) => eviction,
        None if disruption == Disruption::Reboot => reboot::commit(view, node, config),
        None => finish(view, node, config, Some(Event::normal(node, "SkipReboot", disruption.in_place_of_reboot()))),
    }
}

fn evict(view: &View, node: &Node, config: &str) -> Plan<Wait> {
    let since = view.first_seen("drain");
    let plan = drain::evict(view, node, &DrainPurpose::Update(config.to_owned())).map_wait(Wait::Drain);
    if plan.waiting.is_none() || !view.has_elapsed(since, DRAIN_TIMEOUT) {
        return plan;
    }
    let reason = format!(
        "failed to drain node: {} after 1 hour. Please see machine-config-controller logs for more information",
        node.short_name()
    );
    let event = Event::warning(node, "FailedToDrain", &reason);
    plan.and(degrade(node, ConfigState::Degraded, &reason).map(|write| write.announcing(event)))
}
