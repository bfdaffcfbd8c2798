//! Reboots a Node into its new config, once for each update.

use k8s_openapi::api::core::v1::Node;

use super::{
    outcome::{fail, finish, holds_cordon},
    wait::Wait,
};
use crate::{
    api::{keys, meta::Meta},
    controllers::{
        drain,
        hardware::{self, Progress},
    },
    engine::{Effect, Event, Plan, View},
    model::{node::NodeExt, node_config::PendingConfig},
};

/// Puts the config's name in the Node's annotation `fauxmetal.test/pending-config`, which emulates writing the config
/// to the Node's disk. From then on, any boot applies the config.
pub(super) fn commit(view: &View, node: &Node, config: &str) -> Plan<Wait> {
    let host_boot = hardware::of_node(node).and_then(|hardware| hardware.boot_of(view, node));
    let (Some(node_boot), Some(host_boot)) = (node.boot_id(), host_boot) else { return Plan::wait(Wait::NoHost) };
    let write = Effect::patch(node, |after| {
        after.annotate(keys::PENDING_CONFIG, PendingConfig { config, node_boot, host_boot });
        after.annotate(keys::POST_CONFIG_ACTION, "Rebooting");
        if let Some(request) = node.annotation(keys::DESIRED_DRAIN) {
            after.annotate(keys::LAST_APPLIED_DRAIN, request);
        }
    });
    let event = Event::normal(node, "Reboot", format!("Node will reboot into config {config}"));
    Plan::of(write.map(|write| write.announcing(event)))
}

pub(super) fn plan(view: &View, node: &Node, pending: PendingConfig) -> Plan<Wait> {
    if node.boot_id() != Some(pending.node_boot) {
        return if node.is_ready() { finish(view, node, pending.config, None) } else { Plan::wait(Wait::NotReady) };
    }
    if holds_cordon(node) && !node.is_cordoned() {
        return Plan::of(Effect::patch(node, drain::cordon_for_update));
    }
    let rebooting = Plan::wait(Wait::Rebooting(pending.config.to_owned()));
    let Some(hardware) = hardware::of_node(node) else { return Plan::wait(Wait::NoHost) };
    match hardware.boot_of(view, node) {
        None => Plan::wait(Wait::NoHost),
        Some(boot) if ![pending.node_boot, pending.host_boot].contains(&boot) => rebooting,
        Some(boot) => match hardware.reboot(view, node, view.first_seen(boot)) {
            Progress::Done => rebooting,
            Progress::UnderWay(effects) => rebooting.and_all(effects),
            Progress::Stalled { fault } => Plan::wait(Wait::RebootStalled(fault)),
            Progress::Failed(failure) => fail(node, Wait::RebootFailed(failure.message)),
        },
    }
}
