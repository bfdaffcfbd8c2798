//! Reads from the engine's cache which version of each Secret and ConfigMap a pod should have. The cache lacks their
//! values, so the runtime fetches a Secret or ConfigMap whenever its version changes.

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::ResourceExt;

use super::{environment, sources::ValueSource, volumes};
use crate::{
    api::meta::Meta,
    engine::{Object, View},
    model::{pod::PodExt, sandbox::SourceVersions},
};

pub fn source_versions(view: &View, pod: &Pod) -> SourceVersions {
    let mut sources: Vec<_> = pod.containers().flat_map(environment::sources).collect();
    volumes::projections(pod).for_each(|(_, projection)| sources.extend(projection.sources()));
    let mut versions = SourceVersions::default();
    for source in sources {
        match source {
            ValueSource::Secret(name) => versions.secrets.extend(with_version::<Secret>(view, pod, name)),
            ValueSource::ConfigMap(name) => versions.config_maps.extend(with_version::<ConfigMap>(view, pod, name)),
            ValueSource::Token { .. } => {}
        }
    }
    versions
}

fn with_version<K: Object>(view: &View, pod: &Pod, name: String) -> Option<(String, String)> {
    let version = view.get::<K>(&pod.key().sibling(&name))?.resource_version()?;
    Some((name, version))
}
