//! Finds which of a pod's containers have a real process, and what has become of each process.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Container, ContainerStatus, Pod};

use super::{
    containers::{ContainerExt, Generation, State},
    ephemeral,
};
use crate::{
    api::{identity::Digest, meta::Meta},
    controllers::kubelet::config::Config,
    engine::View,
    model::{
        image::{Binding, Bindings},
        pod::PodExt,
        sandbox::{ProcessStatus, Sandbox, SandboxStatus},
    },
};

pub struct Processes<'a> {
    pub bindings: Bindings,
    runtime_started: Timestamp,
    pub sandbox: Option<&'a Sandbox>,
}

impl<'a> Processes<'a> {
    pub fn of(view: &View<'a>, pod: &Pod, config: Config) -> Self {
        let stored = config.runtime.and_then(|_| view.get::<ConfigMap>(&Bindings::key()));
        Self {
            bindings: stored.and_then(|map| Bindings::read(map).ok()).unwrap_or_default(),
            runtime_started: config.runtime.map(|runtime| runtime.started).unwrap_or_default(),
            sandbox: view.named(pod.id()),
        }
    }

    pub fn binding(&self, container: &Container) -> Option<&Binding> {
        self.bindings.find(container.image.as_deref()?)
    }

    /// Identifies the current binding of the container's image to a program. Returns `None` if the image is not bound.
    pub fn generation(&self, container: &Container) -> Option<Generation> {
        let bound_at = self.binding(container)?.bound_at;
        Some(Generation(Digest::of(&[&self.runtime_started, &bound_at, &container.image.as_deref()?]).0 as u64))
    }

    pub fn is_any_bound(&self, pod: &Pod) -> bool {
        pod.containers().chain(&ephemeral::specs(pod)).any(|container| self.binding(container).is_some())
    }

    pub fn status(&self) -> Option<&'a SandboxStatus> {
        self.sandbox?.status.as_ref()
    }

    /// Returns the status of a container's process, or `None` until the container runtime has reported on that process.
    pub fn process(&self, container: &ContainerStatus) -> Option<&'a ProcessStatus> {
        self.status()?.processes.get(container.container_id.as_ref()?)
    }

    /// Whether a container's process is being started, or its postStart hook still runs.
    pub fn is_launching(&self, container: &ContainerStatus) -> bool {
        let is_running = container.generation().is_some() && matches!(container.current(), State::Running { .. });
        is_running && self.process(container).is_none_or(|process| !process.is_launched)
    }

    /// Whether the sandbox's spec asks the runtime to run this container's process. A container is first marked as
    /// started, and then added to that spec. If its image is rebound or the emulator restarts between those two steps,
    /// the container is never added, so its process never starts.
    pub fn is_asked_for(&self, container: &ContainerStatus) -> bool {
        self.sandbox
            .zip(container.container_id.as_ref())
            .is_some_and(|(sandbox, id)| sandbox.spec.processes.contains_key(id))
    }
}

pub fn has_real_container(pod: &Pod) -> bool {
    pod.container_statuses().chain(ephemeral::statuses(pod)).any(|container| container.generation().is_some())
}
