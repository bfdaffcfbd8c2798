//! Finds the pods that are bound to a Node, and tells which were left over from an earlier Node of its name.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};

use super::{conditions, containers};
use crate::{
    api::meta::{Meta, whole_seconds},
    controllers::kubelet::state::Kubelet,
    engine::{Effect, Index, View},
    model::pod::PodExt,
};

const UNFINISHED_ON_NODE: Index<Pod, String> = Index::new("unfinished on node", |pod| {
    pod.node_name().filter(|_| !pod.is_finished()).map(str::to_owned).into_iter().collect()
});

pub(super) fn unfinished_on<'a>(view: &View<'a>, node: &Node) -> Vec<&'a Pod> {
    view.find(&UNFINISHED_ON_NODE, &node.short_name().to_owned())
}

/// Returns the writes that mark a Node's pods as not ready, after its kubelet has stopped sending heartbeats.
pub fn mark_unready(view: &View, node: &Node) -> impl Iterator<Item = Effect> {
    let ready = unfinished_on(view, node).into_iter().filter(|pod| pod.is_ready());
    ready.filter_map(|pod| Effect::patch_status(pod, |pod| conditions::mark_unready(pod, view.now())))
}

/// Whether a pod was scheduled to an earlier Node of this name, before the host was provisioned again.
pub(super) fn is_left_over(pod: &Pod, kubelet: &Kubelet) -> bool {
    // Stored times have whole seconds, and a host can be provisioned again within one second. So the instance ID that
    // is embedded in a container's ID decides, and times are compared only if no container has started.
    containers::ran_on(pod, kubelet.instance).map_or_else(|| bound_at(pod) < installed_at(kubelet), |ran| !ran)
}

fn bound_at(pod: &Pod) -> Timestamp {
    let scheduled = pod.condition("PodScheduled").filter(|scheduled| scheduled.status == "True");
    scheduled.and_then(|scheduled| scheduled.last_transition_time.as_ref()).map_or(pod.created_at(), |time| time.0)
}

/// Returns when the kubelet's instance was installed. If the host was never provisioned, its creation time is used.
fn installed_at(kubelet: &Kubelet) -> Timestamp {
    let provisioned = kubelet.host.status.as_ref().and_then(|status| status.operation_history.provision.start);
    whole_seconds(provisioned.unwrap_or(kubelet.host.created_at())).min(kubelet.node.created_at())
}
