//! Why a pod is not running and ready. The answer comes from the pod's status, so it works under any kubelet.

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Node, Pod};
use kube::ResourceExt;

use super::{crashes, explanation::Explanation, holds, isolation, reasons, storage, unknown};
use crate::{
    api::meta::Meta,
    engine::{ObjectId, View},
    model::{
        node::NodeExt,
        pod::PodExt,
        reason::{Code, Reason, Remedy},
    },
};

pub fn pod(view: &View, pod: &Pod) -> Explanation {
    let id = ObjectId::of(pod);
    let state = match (pod.is_deleting(), pod.is_ready() || pod.is_finished()) {
        (true, _) => "is terminating".to_owned(),
        (false, true) => format!("is {}", pod.phase()),
        (false, false) => format!("is {} and not ready", pod.phase()),
    };
    let place = pod.node_name().map(|node| format!(", on Node {node}")).unwrap_or_default();
    let mut explanation = Explanation::new(id.clone(), state + &place);
    let changed = pod.condition("Ready").and_then(|ready| Some(ready.last_transition_time.as_ref()?.0));
    explanation.since = changed.or(Some(pod.created_at()));
    let (planned, mut unplanned) = reasons::traced(view, &id);
    explanation.add_waits(planned);

    // If a volume is not ready, only that is reported. The scheduler and the kubelet would say the same less clearly.
    let (of_volumes, unknown_volumes) = view.trace(|| storage::of_pod(view, pod));
    if !of_volumes.is_empty() {
        explanation.add_waits(of_volumes);
        return explanation;
    }
    if pod.awaits_finalizers() {
        explanation.add_waits(holds::finalizers(pod, Code::PodFinalizer, pod.finalizers()));
    }
    let node = pod.node_name().and_then(|name| view.among_known(|| view.named::<Node>(name)));
    let silent = node.filter(|node| !node.is_ready() && !pod.is_finished());
    if let Some(node) = silent.filter(|_| explanation.waits().next().is_none()) {
        unplanned.add(unknown_volumes.clone());
        let reason = Reason::new(Code::NodeSilent, format!("its Node {} is not Ready", node.short_name()));
        explanation.add_waits([unknown::qualified(view, reason.naming([ObjectId::of(node)]), &unplanned)]);
    }
    let unscheduled = pod.condition("PodScheduled").filter(|scheduled| scheduled.status != "True");
    let unscheduled =
        unscheduled.map(|it| Reason::new(Code::Unschedulable, it.message.as_deref().unwrap_or("it has no Node yet")));
    let containers = pod.container_statuses().filter(|_| !pod.is_deleting());
    let of_status = unscheduled.into_iter().chain(containers.filter_map(|container| container_reason(pod, container)));
    explanation.add_waits(of_status.map(|reason| unknown::qualified(view, reason, &unknown_volumes)));
    explanation.add_waits(isolation::of_pod(view, pod));
    explanation
}

fn container_reason(pod: &Pod, container: &ContainerStatus) -> Option<Reason> {
    let (name, state) = (&container.name, container.state.as_ref()?);
    let last_end = container.last_state.as_ref().and_then(|last| last.terminated.as_ref());
    let ended = |code, what: String, end: &ContainerStateTerminated| {
        let said = end.message.iter().map(|message| format!(": {}", message.trim_end())).collect::<String>();
        let reason = end.reason.as_deref().unwrap_or("Error");
        Reason::new(code, format!("container {name} {what} with exit code {} ({reason}){said}", end.exit_code))
            .since(end.finished_at.as_ref().map(|time| time.0))
            .with_remedy(Remedy::ReadLog { pod: ObjectId::of(pod), container: name.clone() })
            .rooted_in(crashes::cause(pod, name, end))
    };
    let crashing = |end| {
        ended(
            Code::ContainerCrashing,
            format!("has been restarted {} times, and last ended", container.restart_count),
            end,
        )
    };
    match (&state.waiting, &state.terminated, last_end) {
        (_, Some(end), _) => (end.exit_code != 0).then(|| ended(Code::ContainerFailed, "has ended".to_owned(), end)),
        (Some(waiting), _, Some(end)) if waiting.reason.as_deref() == Some("CrashLoopBackOff") => Some(crashing(end)),
        // This container only waits for an init container, which is reported separately.
        (Some(waiting), ..) if waiting.reason.as_deref() == Some("PodInitializing") && waiting.message.is_none() => {
            None
        }
        (Some(waiting), ..) => {
            let cause = waiting.message.as_deref().or(waiting.reason.as_deref()).unwrap_or_default();
            Some(Reason::new(Code::ContainerWaiting, format!("container {name} cannot start yet: {cause}")))
        }
        _ if container.ready => None,
        (.., Some(end)) if end.exit_code != 0 => Some(crashing(end)),
        _ => Some(Reason::new(
            Code::ContainerNotReady,
            format!("container {name} runs, and is not ready; the pod's events tell of failed probes"),
        )),
    }
}
