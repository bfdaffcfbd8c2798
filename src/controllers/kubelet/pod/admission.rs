//! Admits or rejects new pods, as a kubelet does. One planner does so for a whole Node, so that the same resources are
//! never given to two pods.

use std::convert::Infallible;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Node, Pod};

use super::{
    bound::{is_left_over, unfinished_on},
    fit::{Rejection, Room, forbidden_sysctl},
    status::PodSync,
};
use crate::{
    api::meta::Meta,
    controllers::kubelet::{config::Config, state::Kubelet},
    engine::{Effect, Event, Index, Plan, View},
    model::pod::PodExt,
};

const NEW_ON_NODE: Index<Pod, String> = Index::new("new on node", |pod| {
    let is_new = pod.admitted_at().is_none() && !pod.is_finished() && !pod.is_deleting();
    pod.node_name().filter(|_| is_new).map(str::to_owned).into_iter().collect()
});

/// Admits or rejects each new pod on the Node. This planner reports no reason to wait, because the pod's lifecycle
/// planner reports why a pod waits.
pub fn plan(view: &View, node: &Node, config: Config) -> Plan<Infallible> {
    let new = view.find(&NEW_ON_NODE, &node.short_name().to_owned());
    if new.is_empty() {
        return Plan::idle();
    }
    let Some(Ok(kubelet @ Kubelet { is_healthy: true, .. })) = Kubelet::of(view, node) else { return Plan::idle() };

    let mut room = Room::of(node);
    let admitted = unfinished_on(view, node).into_iter().filter(|pod| pod.admitted_at().is_some());
    admitted.filter(|pod| !is_left_over(pod, &kubelet)).for_each(|pod| room.take(pod));

    let queue = new.into_iter().filter(|pod| !is_left_over(pod, &kubelet)).sorted_by_key(|pod| pod.created_at());
    let decide = |pod| {
        let sync = PodSync::new(view, kubelet, pod, config);
        match forbidden_sysctl(view, node, pod).or_else(|| room.objection_to(pod)) {
            // The scheduler may have seen a newer Node than the cache has, so the Node is read live before the pod is
            // rejected.
            Some(rejection) => view.confirm::<Node>(&node.key(), pod.id()).or_else(|| reject(&sync, pod, &rejection)),
            None => {
                room.take(pod);
                Effect::patch_status(pod, |pod| sync.run(pod))
            }
        }
    };
    Plan::from_iter(view.batch(queue.filter_map(decide)))
}

fn reject(sync: &PodSync, pod: &Pod, rejection: &Rejection) -> Option<Effect> {
    let message = format!("Pod was rejected: {rejection}");
    let write = Effect::patch_status(pod, |pod| sync.fail(pod, &rejection.reason(), &message))?;
    Some(write.announcing(Event::warning(pod, rejection.event_reason(), rejection)))
}
