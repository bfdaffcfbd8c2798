//! Marks the Node of a silent kubelet, and its pods. The controller manager then adds the taints.
//!
//! Upstream's monitor watches leases. Knowing the cause instead lets leases be rare and the delay short.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;

use super::{conditions, pod};
use crate::{
    api::{Machine, meta::Meta, node::NodeExt, settings::Step, stored::Drained},
    engine::{Effect, Event, Plan, View},
    hardware::{self, Silence},
    links,
};

/// How long a Node is left unmarked because its deletion seems to be next. Whatever holds that up, it is marked then.
const DELETION_PATIENCE: Duration = Duration::from_secs(10);

pub fn plan(view: &View, node: &Node) -> Plan<Silence> {
    let Some(silence) = hardware::of_node(node).and_then(|it| it.silence(view, node)) else { return Plan::idle() };
    // One silence can go from one cause to the next, as in a reboot.
    let noticed = view.first_seen(node.id());
    let since = match silence {
        Silence::PoweredOff { since } | Silence::Booting { since } => since.min(noticed),
        Silence::InstanceGone
            if is_about_to_be_deleted(view, node) && !view.has_elapsed(noticed, DELETION_PATIENCE) =>
        {
            return Plan::wait(silence);
        }
        _ => noticed,
    };
    if !node.is_unreachable() && !view.has_elapsed(since, view.settings().delay(Step::NodeLost, node.id())) {
        return Plan::wait(silence);
    }
    let event = Event::normal(node, "NodeNotReady", format!("Node {} status is now: NodeNotReady", node.short_name()));
    let mark = Effect::patch_status(node, |node| conditions::mark_lost(node, view.now()));
    Plan::wait(silence).and(mark.map(|mark| mark.announcing(event))).and_all(view.batch(pod::mark_unready(view, node)))
}

/// Once it is drained, its Machine's deletion removes such a Node next, so marking it would waste a write.
fn is_about_to_be_deleted(view: &View, node: &Node) -> bool {
    let is_past_all_holds =
        |machine: &Machine| Drained::of(machine).is_some() && machine.spec.lifecycle_hooks.pre_terminate.is_empty();
    !node.is_deleting() && links::machine_of_node(view, node).is_some_and(is_past_all_holds)
}
