//! Takes a pod from its admission to its removal.

use k8s_openapi::api::core::v1::{Node, Pod};

use super::{
    bound::is_left_over, containers::ContainerExt, events, processes::has_real_container, sandbox, script::Script,
    status::PodSync,
};
use crate::{
    api::meta::Meta,
    controllers::{
        hardware::Silence,
        kubelet::{config::Config, state::Kubelet, volumes},
    },
    engine::{Effect, Event, Plan, View},
    model::{
        object::ObjectId,
        pod::PodExt,
        reason::{Code, Explain, Reason},
    },
};

/// What a pod waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Wait {
    #[error("its Node is silent: {0}")]
    Silent(Silence),
    #[error("its Node's kubelet is unhealthy")]
    Unhealthy,
    #[error("its containers are stopping")]
    Stopping,
    #[error("its volumes are being unmounted")]
    Unmounting,
}

impl Explain for Wait {
    fn explain(&self, pod: &ObjectId) -> Reason {
        match self {
            Self::Silent(silence) => Reason::new(Code::NodeSilent, self).caused_by(silence.explain(pod)),
            Self::Unhealthy => Reason::new(Code::KubeletUnhealthy, self),
            Self::Stopping | Self::Unmounting => Reason::new(Code::PodStopping, self),
        }
    }
}

pub fn plan(view: &View, pod: &Pod, config: Config) -> Plan<Wait> {
    // A finished pod with a real container still needs its sandbox, which holds its logs.
    if pod.is_finished() && !pod.is_deleting() && !has_real_container(pod) {
        return Plan::idle();
    }
    let node = pod.node_name().and_then(|name| view.named::<Node>(name));
    let kubelet = match node.and_then(|node| Kubelet::of(view, node)) {
        None => return Plan::idle(),
        Some(Err(silence)) => return Plan::wait(Wait::Silent(silence)),
        Some(Ok(Kubelet { is_healthy: false, .. })) => return Plan::wait(Wait::Unhealthy),
        Some(Ok(kubelet)) => kubelet,
    };
    let sync = PodSync::new(view, kubelet, pod, config);
    let create_sandbox = || sandbox::create(view, &kubelet, pod, config);
    if pod.is_finished() && pod.is_deleting() && holds_volumes(view, kubelet.node, pod) {
        Plan::wait(Wait::Unmounting)
    } else if pod.is_finished() {
        Plan::of(if pod.is_deleting() { remove(pod) } else { create_sandbox() })
    } else if is_left_over(pod, &kubelet) {
        Plan::of(remove(pod).or_else(|| abandon(&sync, pod)))
    } else if pod.admitted_at().is_none() && !pod.is_deleting() {
        Plan::idle()
    } else {
        let plan = if pod.is_deleting() { Plan::wait(Wait::Stopping) } else { Plan::idle() };
        let complaints = Script::read(pod).1.into_iter().map(|text| Event::warning(pod, "InvalidAnnotation", text));
        let plan = plan.and(Effect::patch_status(pod, |pod| sync.run(pod))).and(create_sandbox());
        complaints.chain(events::of(view, pod, &sync.processes)).fold(plan, Plan::reporting)
    }
}

fn holds_volumes(view: &View, node: &Node, pod: &Pod) -> bool {
    let has_run = pod.container_statuses().any(ContainerExt::has_run);
    volumes::is_unmounting(view, node, pod)
        || (!has_run && !pod.awaits_finalizers() && volumes::may_be_attaching(view, node, pod))
}

/// Deletes a pod with no further grace period. Any finalizers that still hold it are left for their owners to remove.
fn remove(pod: &Pod) -> Option<Effect> {
    (!pod.awaits_finalizers()).then(|| Effect::delete_now(pod))
}

fn abandon(sync: &PodSync, pod: &Pod) -> Option<Effect> {
    Effect::patch_status(pod, |pod| sync.fail(pod, "NodeLost", "The Node that the pod was bound to is gone"))
}
