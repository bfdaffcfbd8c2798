//! Makes the writes that end a Node's update, or that report its failure.

use k8s_openapi::api::core::v1::Node;

use super::wait::Wait;
use crate::{
    api::{Machine, keys, meta::Meta},
    controllers::{drain, links},
    engine::{Effect, Event, Plan, View},
    model::{
        node_config::{self, ConfigState},
        stored::DrainList,
    },
};

const LONGEST_REASON: usize = 2000;

pub(super) fn holds_cordon(node: &Node) -> bool {
    node.annotation(keys::CORDONED_FOR_UPDATE).is_some()
}

pub(super) fn finish(view: &View, node: &Node, config: &str, event: Option<Event>) -> Plan<Wait> {
    // The Machine is read live before the uncordon, since a stale cache may hide that the Machine is being deleted, and
    // then its Node must stay cordoned.
    let machine = links::machine_of_node(view, node).filter(|_| holds_cordon(node));
    if let Some(read) = machine.and_then(|it| view.confirm::<Machine>(&it.key(), &node.metadata.resource_version)) {
        return Plan::of(read);
    }
    let write = Effect::patch(node, |node| {
        drain::lift_update_cordon(node);
        DrainList::remove(node);
        node_config::settle(node, config);
    });
    let uncordon = format!("Update completed for config {config} and node has been uncordoned");
    let done = format!("Setting node {}, currentConfig {config} to Done", node.short_name());
    let uncordon = holds_cordon(node).then(|| Event::normal(node, "Uncordon", uncordon));
    let events = event.into_iter().chain(uncordon).chain([Event::normal(node, "NodeDone", done)]);
    Plan::of(write.map(|write| events.fold(write, Effect::announcing)))
}

pub(super) fn fail(node: &Node, wait: Wait) -> Plan<Wait> {
    let write = match wait {
        Wait::Unreconcilable { .. } => degrade(node, ConfigState::Unreconcilable, &wait.to_string())
            .map(|write| write.announcing(Event::warning(node, "FailedToReconcile", &wait))),
        _ => degrade(node, ConfigState::Degraded, &wait.to_string()),
    };
    Plan::wait(wait).and(write)
}

pub(super) fn degrade(node: &Node, state: ConfigState, reason: &str) -> Option<Effect> {
    Effect::patch(node, |node| {
        node.annotate(keys::CONFIG_STATE, state);
        node.annotate(keys::CONFIG_REASON, reason.chars().take(LONGEST_REASON).collect::<String>());
    })
}
