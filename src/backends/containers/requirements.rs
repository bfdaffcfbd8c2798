//! Finds the Secrets, ConfigMaps and keys that a pod needs but that do not exist. The engine's cache is enough for
//! that: it has the keys of Secrets and ConfigMaps, though not their values.

use k8s_openapi::api::core::v1::{ConfigMap, Container, Pod, Secret};

use super::{
    environment::{self, Environment},
    sources::{Sources, ValueSource},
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
    let keys = |source: &ValueSource| -> Option<Vec<&str>> {
        Some(match source {
            ValueSource::Secret(name) => view
                .get::<Secret>(&pod.key().sibling(name))?
                .data
                .iter()
                .flatten()
                .map(|(key, _)| key.as_str())
                .collect(),
            ValueSource::ConfigMap(name) => {
                let map = view.get::<ConfigMap>(&pod.key().sibling(name))?;
                let binary = map.binary_data.iter().flat_map(|data| data.keys());
                map.data.iter().flat_map(|data| data.keys()).chain(binary).map(String::as_str).collect()
            }
            ValueSource::Token { .. } => vec![ValueSource::TOKEN_KEY],
        })
    };
    let found = wanted.filter_map(|source| Some((keys(&source)?, source)));
    found.fold(Sources::default(), |sources, (keys, source)| {
        sources.with(source, &Vec::from_iter(keys.into_iter().map(|key| (key, ""))))
    })
}
