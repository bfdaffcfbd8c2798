//! What a pod lacks of its Secrets and ConfigMaps, as far as the cache can tell: it has their keys, and not their values.

use k8s_openapi::api::core::v1::{ConfigMap, Container, Pod, Secret};

use super::{
    environment,
    sources::{Source, Sources},
    volumes,
};
use crate::{api::meta::Meta, engine::View};

/// In the kubelet's words.
pub fn missing_for_volumes(view: &View, pod: &Pod) -> Option<String> {
    volumes::projections(pod).find_map(|(volume, projection)| {
        let cause = projection.files(pod, &cached(view, pod, projection.sources())).err()?;
        Some(volumes::failure(volume, &cause))
    })
}

/// In the kubelet's words.
pub fn missing_for_environment(view: &View, pod: &Pod, container: &Container) -> Option<String> {
    environment::of(pod, container, &cached(view, pod, environment::sources(container))).err()
}

fn cached(view: &View, pod: &Pod, wanted: impl Iterator<Item = Source>) -> Sources {
    let keys = |source: &Source| -> Option<Vec<&str>> {
        Some(match source {
            Source::Secret(name) => view
                .get::<Secret>(&pod.key().sibling(name))?
                .data
                .iter()
                .flatten()
                .map(|(key, _)| key.as_str())
                .collect(),
            Source::ConfigMap(name) => {
                let map = view.get::<ConfigMap>(&pod.key().sibling(name))?;
                let binary = map.binary_data.iter().flat_map(|data| data.keys());
                map.data.iter().flat_map(|data| data.keys()).chain(binary).map(String::as_str).collect()
            }
            Source::Token { .. } => vec![Source::TOKEN_KEY],
        })
    };
    let found = wanted.filter_map(|source| Some((keys(&source)?, source)));
    found.fold(Sources::default(), |sources, (keys, source)| {
        sources.with(source, &Vec::from_iter(keys.into_iter().map(|key| (key, ""))))
    })
}
