//! Finds what keeps a simulated container, which has no real process, from starting.

use k8s_openapi::api::core::v1::{Container, Pod};

use super::containers::{CREATING, MISCONFIGURED};
use crate::{
    api::meta::Meta,
    backends::containers,
    engine::{Event, View},
    model::image,
};

pub enum Obstacle {
    Volume(String),
    ImageName(String),
    Environment(String),
    /// The pod belongs to `oc adm must-gather`. It is reported as failing to pull its image, since `oc` would otherwise
    /// wait ten minutes for a pod that gathers nothing.
    MustGather,
}

impl Obstacle {
    pub fn of(view: &View, pod: &Pod, container: &Container) -> Option<Self> {
        if pod.label("app") == Some("must-gather") && container.name == "gather" {
            return Some(Self::MustGather);
        }
        let in_volumes = containers::missing_for_volumes(view, pod).map(Self::Volume);
        let in_variables = || containers::missing_for_environment(view, pod, container).map(Self::Environment);
        in_volumes.or_else(|| Self::in_image_name(container)).or_else(in_variables)
    }

    /// Checks the name of a container's image. This is the only check here that also applies to a container with a real
    /// process.
    pub fn in_image_name(container: &Container) -> Option<Self> {
        image::check_reference(container.image.as_deref()?).err().map(Self::ImageName)
    }

    /// Returns the reason and the message for the container's `waiting` state.
    pub fn wait(self) -> (&'static str, Option<String>) {
        const NO_GATHER: &str =
            "fauxmetal: a pod on a stub Node runs nothing, so it gathers nothing; use `oc adm inspect`";
        match self {
            Self::Volume(message) => (CREATING, Some(message)),
            Self::ImageName(message) => ("InvalidImageName", Some(message)),
            Self::Environment(message) => (MISCONFIGURED, Some(message)),
            Self::MustGather => ("ErrImagePull", Some(NO_GATHER.to_owned())),
        }
    }

    pub fn events(self, pod: &Pod) -> Vec<Event> {
        let failed = |cause: &str| Event::warning(pod, "Failed", format!("Error: {cause}"));
        match self {
            Self::Volume(message) => vec![Event::warning(pod, "FailedMount", message)],
            Self::ImageName(message) => vec![Event::warning(pod, "InspectFailed", message), failed("InvalidImageName")],
            Self::Environment(message) => vec![failed(&message)],
            Self::MustGather => Vec::new(),
        }
    }
}
