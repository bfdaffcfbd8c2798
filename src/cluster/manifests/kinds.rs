//! Uses API discovery to find whether a cluster serves a manifest's kind, and at which endpoint.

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

use super::{
    manifest::{Identity, Manifest, Stage},
    read,
};
use crate::cluster::progress;

/// What to do about objects of kinds that the cluster lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MissingKinds {
    #[default]
    Refuse,
    Skip,
}

/// A cache of the kinds that API discovery has found so far.
pub struct Kinds {
    client: Client,
    found: HashMap<GroupVersionKind, (ApiResource, ApiCapabilities)>,
    /// The kinds that were looked up without a version, keyed by group and kind.
    found_in_any_version: HashMap<(String, String), (ApiResource, ApiCapabilities)>,
}

impl Kinds {
    pub fn new(client: &Client) -> Self {
        Self { client: client.clone(), found: HashMap::new(), found_in_any_version: HashMap::new() }
    }

    /// The API for a manifest's object, or `None` if the cluster lacks its kind.
    pub async fn api_for(&mut self, Manifest { kind, object, .. }: &Manifest) -> Result<Option<Api<DynamicObject>>> {
        if !self.found.contains_key(kind) {
            match discovery::pinned_kind(&self.client, kind).await {
                Err(kube::Error::Discovery(DiscoveryError::MissingKind(_))) => return Ok(None),
                Err(kube::Error::Api(status)) if status.code == 404 => return Ok(None),
                found => self.found.insert(kind.clone(), found?),
            };
        }
        Ok(Some(self.api(&self.found[kind], object.namespace().as_deref())))
    }

    /// The API for an object, in the most stable version of its kind, or `None` if the cluster serves no version.
    pub async fn api_in_any_version(&mut self, object: &Identity) -> Result<Option<Api<DynamicObject>>> {
        let key = (object.group.clone(), object.kind.clone());
        if !self.found_in_any_version.contains_key(&key) {
            let kinds = match discovery::group(&self.client, &object.group).await {
                Err(kube::Error::Discovery(DiscoveryError::MissingApiGroup(_))) => return Ok(None),
                group => group?.resources_by_stability(),
            };
            self.found_in_any_version.extend(kinds.into_iter().map(|it| ((it.0.group.clone(), it.0.kind.clone()), it)));
        }
        Ok(self.found_in_any_version.get(&key).map(|kind| self.api(kind, object.namespace.as_deref())))
    }

    fn api(
        &self,
        (resource, capabilities): &(ApiResource, ApiCapabilities),
        namespace: Option<&str>,
    ) -> Api<DynamicObject> {
        let namespace = namespace.filter(|namespace| !namespace.is_empty()).unwrap_or("default");
        match capabilities.scope {
            Scope::Cluster => Api::all_with(self.client.clone(), resource),
            Scope::Namespaced => Api::namespaced_with(self.client.clone(), namespace, resource),
        }
    }

    /// Picks the manifests whose kind the cluster has, or will get from a CRD among them. `policy` says whether the
    /// others are skipped or are an error.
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
            MissingKinds::Refuse if missing.iter().any(|it| it.kind.group == "cert-manager.io") => bail!(
                "nothing was applied, because the cluster has{list}\n\
                 As on OpenShift, there is no cert-manager until it is installed; add it with `fauxmetal up --cert-manager`"
            ),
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

/// Returns the kinds that a manifest defines, if it is a CRD. A malformed CRD gives no kinds, and is left for the API
/// server to refuse.
pub fn kinds_defined_by(manifest: &Manifest) -> Vec<GroupVersionKind> {
    let crd = (manifest.stage() == Stage::Definition).then(|| read::crd(&manifest.object).ok());
    let Some(CustomResourceDefinition { spec, .. }) = crd.flatten() else { return Vec::new() };
    spec.versions.iter().map(|version| GroupVersionKind::gvk(&spec.group, &version.name, &spec.names.kind)).collect()
}
