//! The events that a kubelet sends about a pod's containers, in the order in which they happen.

use itertools::chain;
use k8s_openapi::api::core::v1::Pod;

use super::{
    containers::{ContainerExt, State},
    obstacle::Obstacle,
    outcome::Ending,
    processes::Processes,
};
use crate::{
    api::meta::Meta,
    engine::{Event, View},
    model::{ignored_fields, pod::PodExt, sandbox::PodEvent},
};

/// Lists the events that describe the pod now. The engine sends each only when it first appears.
pub fn of(view: &View, pod: &Pod, processes: &Processes) -> Vec<Event> {
    let mut waiting =
        pod.containers().zip(pod.container_statuses()).filter(|(_, status)| status.current() == State::Waiting);
    let obstacle = waiting.find_map(|(spec, _)| match processes.binding(spec) {
        Some(_) => Obstacle::in_image_name(spec),
        None => Obstacle::of(view, pod, spec),
    });
    let held = obstacle.into_iter().flat_map(|obstacle| obstacle.events(pod));
    chain!(held, of_processes(pod, processes)).collect()
}

fn of_processes(pod: &Pod, processes: &Processes) -> Vec<Event> {
    let Some(status) = processes.status() else { return Vec::new() };
    let ignored = ignored_fields::of(pod, |container| processes.binding(container).is_some());
    let ignored = ignored.map(|field| Event::warning(pod, ignored_fields::EVENT_REASON, field));
    let event = |PodEvent { reason, message }: &PodEvent| Event {
        is_warning: reason.is_warning(),
        ..Event::normal(pod, reason.into(), message)
    };
    let ending = Ending::of(pod.status.as_ref()).map(|ending| Event {
        is_warning: matches!(ending, Ending::Evicted { .. }),
        ..Event::normal(pod, ending.reason(), ending.message())
    });
    // A real kubelet finds a container's configuration error only after pulling its image, so a `Pulled` event comes
    // before each error.
    let misconfigured = pod.containers().zip(pod.container_statuses()).filter(|(_, status)| status.is_misconfigured());
    let misconfigured = misconfigured.filter_map(|(spec, _)| Some((spec, status.config_errors.get(&spec.name)?)));
    let misconfigured = misconfigured.flat_map(|(spec, error)| {
        [event(&PodEvent::pulled(spec)), Event::warning(pod, "Failed", format!("Error: {error}"))]
    });
    // A container's first crash sends no `BackOff` event, because a real kubelet restarts the container at once.
    let crashing = pod.container_statuses().filter(|it| matches!(it.current(), State::BackingOff { .. }));
    let crashing = crashing.filter(|it| it.generation().is_some() && it.earlier_crashes() > 0).map(|it| {
        Event::warning(
            pod,
            "BackOff",
            format!("Back-off restarting failed container {} in pod {}", it.name, title(pod)),
        )
    });
    let happened = status.obstacle.iter().chain(&status.events).map(event);
    chain!(ignored, ending, happened, misconfigured, crashing).collect()
}

/// Names a pod as the real kubelet's messages do.
pub fn title(pod: &Pod) -> String {
    format!("{}_{}({})", pod.short_name(), pod.key().namespace, pod.id())
}
