//! Finds what keeps a simulated container, which has no real process, from starting.

use k8s_openapi::api::core::v1::{Container, Pod};

use crate::{
    api::meta::Meta,
    backends::containers,
    engine::{Event, View},
};

pub enum Obstacle {
    Volume(String),
    Environment(String),
    /// The pod belongs to `oc adm must-gather`, which would wait ten minutes unless it sees the image pull fail.
    MustGather,
}

impl Obstacle {
    pub fn of(view: &View, pod: &Pod, container: &Container) -> Option<Self> {
        if pod.label("app") == Some("must-gather") && container.name == "gather" {
            return Some(Self::MustGather);
        }
        let in_volumes = containers::missing_for_volumes(view, pod).map(Self::Volume);
        in_volumes.or_else(|| containers::missing_for_environment(view, pod, container).map(Self::Environment))
    }

    /// Returns the reason and the message for the container's `waiting` state.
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
