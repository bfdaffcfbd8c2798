//! What keeps a container that runs nothing from starting.

use k8s_openapi::api::core::v1::{Container, Pod};

use crate::{
    api::meta::Meta,
    engine::{Event, View},
    runtime,
};

pub enum Obstacle {
    Volume(String),
    Environment(String),
    /// `oc adm must-gather` waits ten minutes for its pod's work, unless it sees that the image cannot be had.
    MustGather,
}

impl Obstacle {
    pub fn of(view: &View, pod: &Pod, container: &Container, needs_sources: bool) -> Option<Self> {
        if pod.label("app") == Some("must-gather") && container.name == "gather" {
            return Some(Self::MustGather);
        }
        let in_volumes = needs_sources.then(|| runtime::missing_for_volumes(view, pod))?.map(Self::Volume);
        in_volumes.or_else(|| runtime::missing_for_environment(view, pod, container).map(Self::Environment))
    }

    /// The reason and the message of the container's wait.
    pub fn wait(self) -> (&'static str, Option<String>) {
        const NO_GATHER: &str =
            "fauxmetal: a pod on a stub Node runs nothing, so it gathers nothing; use `oc adm inspect`";
        match self {
            Self::Volume(message) => ("ContainerCreating", Some(message)),
            Self::Environment(message) => ("CreateContainerConfigError", Some(message)),
            Self::MustGather => ("ErrImagePull", Some(NO_GATHER.to_owned())),
        }
    }

    pub fn event(self, pod: &Pod) -> Option<Event> {
        match self {
            Self::Volume(message) => Some(Event::warning(pod, "FailedMount", message)),
            Self::Environment(message) => Some(Event::warning(pod, "Failed", format!("Error: {message}"))),
            Self::MustGather => None,
        }
    }
}
