//! Decides which pods a drain waits for.
//!
//! A cordon does not keep out a pod that tolerates it or that sets `nodeName`. Such a pod's replacement lands on the
//! same Node, so a drain that waited for an empty Node would never end. A drain therefore lists the pods once, and
//! waits only for the listed pods.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod, Taint};

use crate::{
    api::meta::{Meta, whole_seconds},
    engine::{Effect, View},
    model::{
        node::UNSCHEDULABLE_TAINT,
        pod::PodExt,
        stored::{DrainList, DrainPurpose},
    },
};

/// Upstream's Machine controller lists the pods again when a drain has not finished in this time.
const ATTEMPT: Duration = Duration::from_secs(20);

pub(super) fn cordon_taint() -> Taint {
    Taint { key: UNSCHEDULABLE_TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() }
}

/// The pods that a drain waits for.
pub(super) struct Listed<'a> {
    pub pods: Vec<&'a Pod>,
    /// The write that stores the list on the Node, if the stored list is missing or lacks a pod. It must
    /// come before any eviction.
    pub write: Option<Effect>,
}

/// Picks the pods to drain from those `present` on the Node. `is_awaited` says whether a drain waits for a pod now.
pub(super) fn of<'a>(
    view: &View,
    node: &Node,
    purpose: &DrainPurpose,
    present: Vec<&'a Pod>,
    is_awaited: impl Fn(&Pod) -> bool,
) -> Listed<'a> {
    let Some(list) = DrainList::of(node, purpose) else { return anew(view, node, purpose, present, is_awaited) };
    let (mut listed, mut latecomers): (Vec<_>, Vec<_>) =
        present.into_iter().partition(|pod| list.pods.contains(pod.id()));
    // A scheduler that had not yet seen the cordon may have bound a pod just after the list was made. That pod's
    // disruption budget must be respected too, so a drain that is still waiting after `ATTEMPT` adds the pod to the
    // list. Pods that tolerate the cordon are left out, since their replacements would come back to this Node.
    latecomers.retain(|pod| is_awaited(pod) && !pod.tolerates(&cordon_taint()));
    let is_held = listed.iter().any(|pod| is_awaited(pod));
    if is_held && !latecomers.is_empty() && view.has_elapsed(list.at, ATTEMPT) {
        listed.append(&mut latecomers);
        return anew(view, node, purpose, listed, is_awaited);
    }
    listed.retain(|pod| is_awaited(pod));
    Listed { pods: listed, write: None }
}

/// Makes a new list of the pods that the drain waits for, from `pods`. The stored list also includes pods for which
/// `is_awaited` is false now: a drain stops waiting for the pods of an unreachable Node, but must wait for them again
/// if the Node comes back. A Node with nothing to evict needs no list, and so costs no write.
fn anew<'a>(
    view: &View,
    node: &Node,
    purpose: &DrainPurpose,
    mut pods: Vec<&'a Pod>,
    is_awaited: impl Fn(&Pod) -> bool,
) -> Listed<'a> {
    let list = DrainList { at: whole_seconds(view.now()), pods: pods.iter().map(|pod| pod.id().to_owned()).collect() };
    pods.retain(|pod| is_awaited(pod));
    let write = if pods.is_empty() { None } else { Effect::patch(node, |node| list.write(node, purpose)) };
    Listed { pods, write }
}
