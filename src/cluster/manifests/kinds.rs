//! Which of the manifests' kinds a cluster serves, and where.

use std::collections::HashMap;

use anyhow::{Result, bail};
use itertools::Itertools;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, GroupVersionKind},
    discovery::{self, ApiCapabilities, ApiResource, Scope},
    error::DiscoveryError,
};

use super::manifest::{Manifest, Stage};
use crate::cluster::progress;

/// What to do about objects of kinds that the cluster lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MissingKinds {
    #[default]
    Refuse,
    Skip,
}

/// What discovery has found so far.
pub struct Kinds {
    client: Client,
    found: HashMap<GroupVersionKind, (ApiResource, ApiCapabilities)>,
}

impl Kinds {
    pub fn new(client: &Client) -> Self {
        Self { client: client.clone(), found: HashMap::new() }
    }

    /// None if the cluster lacks the kind.
    pub async fn api_for(&mut self, Manifest { kind, object, .. }: &Manifest) -> Result<Option<Api<DynamicObject>>> {
        if !self.found.contains_key(kind) {
            match discovery::pinned_kind(&self.client, kind).await {
                Err(kube::Error::Discovery(DiscoveryError::MissingKind(_))) => return Ok(None),
                Err(kube::Error::Api(status)) if status.code == 404 => return Ok(None),
                found => self.found.insert(kind.clone(), found?),
            };
        }
        let ((resource, capabilities), client) = (&self.found[kind], self.client.clone());
        let namespace = object.namespace().filter(|namespace| !namespace.is_empty());
        Ok(Some(match capabilities.scope {
            Scope::Cluster => Api::all_with(client, resource),
            Scope::Namespaced => Api::namespaced_with(client, namespace.as_deref().unwrap_or("default"), resource),
        }))
    }

    /// The manifests whose kind the cluster has, or gets from one of the others.
    pub async fn sift<'a>(&mut self, manifests: &'a [Manifest], policy: MissingKinds) -> Result<Vec<&'a Manifest>> {
        let defined = manifests.iter().flat_map(kinds_defined_by).collect_vec();
        let mut missing = Vec::new();
        for first in manifests.iter().unique_by(|manifest| &manifest.kind).filter(|it| !defined.contains(&it.kind)) {
            if self.api_for(first).await?.is_none() {
                missing.push(first);
            }
        }
        let list = missing
            .iter()
            .map(|it| format!("\n  no kind {} in {}, for {it}", it.kind.kind, it.kind.api_version()))
            .join("");
        match policy {
            _ if missing.is_empty() => {}
            MissingKinds::Refuse => bail!(
                "nothing was applied, because the cluster has{list}\n\
                 Check the spelling, apply their CRDs too, or go on without them by adding --skip-missing-kinds"
            ),
            MissingKinds::Skip => {
                progress::note(&format!("warning: some objects are skipped, because the cluster has{list}"))
            }
        }
        Ok(manifests.iter().filter(|manifest| missing.iter().all(|it| it.kind != manifest.kind)).collect())
    }
}

/// A CRD that cannot be read is left for the API server to refuse.
fn kinds_defined_by(manifest: &Manifest) -> Vec<GroupVersionKind> {
    let crd = (manifest.stage() == Stage::Definition)
        .then(|| manifest.object.clone().try_parse::<CustomResourceDefinition>().ok());
    let Some(CustomResourceDefinition { spec, .. }) = crd.flatten() else { return Vec::new() };
    spec.versions.iter().map(|version| GroupVersionKind::gvk(&spec.group, &version.name, &spec.names.kind)).collect()
}
