//! Marks a Node as `Unknown`, and its pods as not ready, when its kubelet falls silent (stops sending heartbeats). The
//! controller manager adds the taints.
//!
//! Upstream's monitor waits for a lease to expire. This monitor looks up the cause of the silence directly, so leases
//! can be renewed rarely while a dead kubelet is still noticed quickly.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;

use super::{conditions, pod};
use crate::{
    api::{Machine, meta::Meta},
    controllers::{
        hardware::{self, Silence},
        links,
    },
    engine::{Effect, Event, Plan, View},
    model::{node::NodeExt, settings::Step, stored::Drained},
};

/// If a Node's instance is gone and the Node is about to be deleted, the monitor waits at least this long before it
/// marks the Node `Unknown`.
const DELETION_TIMEOUT: Duration = Duration::from_secs(10);

pub fn plan(view: &View, node: &Node) -> Plan<Silence> {
    let Some(silence) = hardware::of_node(node).and_then(|it| it.silence(view, node)) else { return Plan::idle() };
    // The timer is keyed by the Node, not by the reason why its heartbeats have stopped, so it keeps running when that
    // reason changes. In a reboot, for example, `PoweredOff` becomes `Booting`.
    let noticed = view.first_seen(node.id());
    let since = match silence {
        Silence::PoweredOff { since } | Silence::Booting { since } => since.min(noticed),
        Silence::InstanceGone if is_about_to_be_deleted(view, node) && !view.has_elapsed(noticed, DELETION_TIMEOUT) => {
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

/// Whether the Node's Machine has finished its drain and has no preTerminate hook, so that it will soon delete the
/// Node. Marking such a Node `Unknown` would waste a write.
fn is_about_to_be_deleted(view: &View, node: &Node) -> bool {
    let is_past_all_holds =
        |machine: &Machine| Drained::of(machine).is_some() && machine.spec.lifecycle_hooks.pre_terminate.is_empty();
    !node.is_deleting() && links::machine_of_node(view, node).is_some_and(is_past_all_holds)
}
