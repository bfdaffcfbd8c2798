//! Finds the Secrets, ConfigMaps and keys that a pod needs but that do not exist. The engine's cache is enough for
//! that: it has the keys of Secrets and ConfigMaps, though not their values.

use k8s_openapi::api::core::v1::{ConfigMap, Container, Pod, Secret};

use super::{
    environment::{self, Environment},
    sources::{Data, Sources, ValueSource},
    volumes,
};
use crate::{api::meta::Meta, engine::View, model::sandbox::Allocatable};

/// Returns the real kubelet's message for the first volume whose Secret, ConfigMap or key is missing.
pub fn missing_for_volumes(view: &View, pod: &Pod) -> Option<String> {
    volumes::projections(pod).find_map(|(volume, projection)| {
        let cause = projection.files(pod, &Allocatable::new(), &cached(view, pod, projection.sources())).err()?;
        Some(volumes::failure(volume, &cause))
    })
}

/// Returns the real kubelet's message if a Secret, ConfigMap or key that a container's variables need is missing.
pub fn missing_for_environment(view: &View, pod: &Pod, container: &Container) -> Option<String> {
    let sources = cached(view, pod, environment::sources(container));
    environment::of(pod, container, &Allocatable::new(), &sources, Environment::new()).err()
}

fn cached(view: &View, pod: &Pod, wanted: impl Iterator<Item = ValueSource>) -> Sources {
    let data = |source: &ValueSource| match source {
        ValueSource::Secret(name) => view.get::<Secret>(&pod.key().sibling(name)).map(Data::from),
        ValueSource::ConfigMap(name) => view.get::<ConfigMap>(&pod.key().sibling(name)).map(Data::from),
        ValueSource::Token { .. } => Some(Data::of([(ValueSource::TOKEN_KEY.to_owned(), Vec::new())])),
    };
    wanted.filter_map(|source| data(&source).map(|data| (source, data))).collect()
}
