//! Derives a pod's conditions from its containers. Other conditions, such as readiness gates, are left as they are.

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod, PodCondition};

use super::containers::{ContainerExt, State};
use crate::{
    api::meta::whole_seconds,
    model::pod::{PodExt, PodPhase, is_sidecar},
};

const COMPLETED: &str = "PodCompleted";

/// Why a condition is false.
#[derive(Clone, Default)]
struct Cause {
    reason: Option<&'static str>,
    message: Option<String>,
}

impl Cause {
    fn check(reason: &'static str, message: Option<String>) -> Result<(), Self> {
        message.map_or(Ok(()), |message| Err(Self { reason: Some(reason), message: Some(message) }))
    }
}

pub fn derive(pod: &mut Pod, has_sandbox: bool, now: Timestamp) {
    let containers_ready = containers_ready(pod);
    let conditions = [
        ("PodReadyToStartContainers", if has_sandbox { Ok(()) } else { Err(Cause::default()) }),
        ("Initialized", initialized(pod)),
        ("Ready", containers_ready.clone().and_then(|()| gates_open(pod))),
        ("ContainersReady", containers_ready),
        ("PodScheduled", Ok(())),
    ];
    for (type_, verdict) in conditions {
        let has_completed = type_ == "Initialized" && pod.phase() == PodPhase::Succeeded;
        let condition = set(pod, type_, verdict, now);
        if has_completed {
            condition.reason = Some(COMPLETED.to_owned());
        }
    }
}

pub fn mark_unready(pod: &mut Pod, now: Timestamp) {
    set(pod, "Ready", Err(Cause::default()), now);
}

fn init_containers(pod: &Pod) -> impl Iterator<Item = (&Container, &ContainerStatus)> {
    let specs = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    specs.zip(pod.status.iter().flat_map(|status| status.init_container_statuses.iter().flatten()))
}

fn main_containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten())
}

fn initialized(pod: &Pod) -> Result<(), Cause> {
    if main_containers(pod).any(ContainerExt::has_run) {
        return Ok(());
    }
    let incomplete = init_containers(pod).filter(|(spec, status)| match status.current() {
        State::Running { .. } => !is_sidecar(spec),
        state => state != State::Exited { succeeded: true },
    });
    Cause::check("ContainersNotInitialized", listing("incomplete", incomplete.map(|(_, status)| status)))
}

fn containers_ready(pod: &Pod) -> Result<(), Cause> {
    match pod.phase() {
        PodPhase::Succeeded => Err(Cause { reason: Some(COMPLETED), message: None }),
        PodPhase::Failed => Err(Cause { reason: Some("PodFailed"), message: None }),
        PodPhase::Pending | PodPhase::Running => {
            let sidecars = init_containers(pod).filter(|(spec, _)| is_sidecar(spec)).map(|(_, status)| status);
            let unready = sidecars.chain(main_containers(pod)).filter(|status| !status.ready);
            Cause::check("ContainersNotReady", listing("unready", unready))
        }
    }
}

fn gates_open(pod: &Pod) -> Result<(), Cause> {
    let gates = pod.spec.iter().flat_map(|spec| spec.readiness_gates.iter().flatten());
    let mut closed = gates.map(|gate| &gate.condition_type).filter_map(|gate| match pod.condition(gate) {
        None => Some(format!("corresponding condition of pod readiness gate {gate:?} does not exist.")),
        Some(condition) if condition.status == "True" => None,
        Some(condition) => {
            Some(format!("the status of pod readiness gate {gate:?} is not \"True\", but {}", condition.status))
        }
    });
    Cause::check("ReadinessGatesNotReady", Some(closed.join(", ")).filter(|message| !message.is_empty()))
}

fn listing<'a>(what: &str, containers: impl Iterator<Item = &'a ContainerStatus>) -> Option<String> {
    let names = containers.map(|container| &container.name).join(" ");
    (!names.is_empty()).then(|| format!("containers with {what} status: [{names}]"))
}

fn set<'a>(pod: &'a mut Pod, type_: &str, verdict: Result<(), Cause>, now: Timestamp) -> &'a mut PodCondition {
    let status = if verdict.is_ok() { "True" } else { "False" };
    let cause = verdict.err().unwrap_or_default();
    let conditions = pod.status.get_or_insert_default().conditions.get_or_insert_default();
    let place = conditions.iter().position(|condition| condition.type_ == type_).unwrap_or_else(|| {
        conditions.push(PodCondition { type_: type_.to_owned(), ..PodCondition::default() });
        conditions.len() - 1
    });
    let condition = &mut conditions[place];
    if condition.status != status {
        condition.status = status.to_owned();
        condition.last_transition_time = Some(whole_seconds(now).into());
    }
    (condition.reason, condition.message) = (cause.reason.map(str::to_owned), cause.message);
    condition
}
