//! The user's own objects, which `up --apply` adds to a cluster.

mod manifest;
mod read;

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, GroupVersionKind, Patch, PatchParams},
    discovery::{self, ApiCapabilities, ApiResource, Scope},
    error::DiscoveryError,
};

use self::manifest::{Manifest, Stage};
use super::{
    objects::{crds, create},
    progress,
};

/// Objects that have been read, in the order of applying.
#[derive(Clone, Debug, Default)]
pub struct Manifests {
    /// The files and folders that were named, as absolute paths.
    pub(super) sources: Vec<PathBuf>,
    manifests: Vec<Manifest>,
}

/// What discovery has said so far.
type Kinds = HashMap<GroupVersionKind, (ApiResource, ApiCapabilities)>;

impl Manifests {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let manifests: Vec<_> = paths.iter().map(|path| read::path(path)).flatten_ok().try_collect()?;
        Ok(Self {
            sources: paths.iter().map(std::path::absolute).try_collect()?,
            manifests: manifests.into_iter().sorted_by_key(Manifest::stage).collect(),
        })
    }

    pub(super) async fn apply(&self, client: &Client) -> Result<()> {
        if self.manifests.is_empty() {
            return Ok(());
        }
        let bar = progress::count("Applying the manifests", self.manifests.len());
        let mut kinds = Kinds::new();
        for manifest in &self.manifests {
            manifest.apply(client, &mut kinds).await.with_context(|| format!("cannot apply {manifest}"))?;
            bar.inc(1);
        }
        Ok(())
    }
}

impl Manifest {
    /// Returns once later objects can depend on this one.
    async fn apply(&self, client: &Client, kinds: &mut Kinds) -> Result<()> {
        if !kinds.contains_key(&self.kind) {
            kinds.insert(self.kind.clone(), discover(client, &self.kind).await?);
        }
        let (resource, capabilities) = &kinds[&self.kind];
        let api = match (&capabilities.scope, self.object.namespace().filter(|namespace| !namespace.is_empty())) {
            (Scope::Cluster, _) => Api::<DynamicObject>::all_with(client.clone(), resource),
            (Scope::Namespaced, Some(namespace)) => Api::namespaced_with(client.clone(), &namespace, resource),
            (Scope::Namespaced, None) => Api::namespaced_with(client.clone(), "default", resource),
        };
        let name = self.object.name_any();
        let params = PatchParams::apply("fauxmetal-up").force().validation_strict();
        let applied = api.patch(&name, &params, &Patch::Apply(&self.object)).await?;
        match self.stage() {
            Stage::Namespace => create::until_pods_are_admitted(client, &name).await,
            Stage::Definition => crds::until_served(client, &applied.try_parse::<CustomResourceDefinition>()?).await,
            Stage::Prerequisite | Stage::Ordinary | Stage::Webhook => Ok(()),
        }
    }
}

async fn discover(client: &Client, kind: &GroupVersionKind) -> Result<(ApiResource, ApiCapabilities)> {
    match discovery::pinned_kind(client, kind).await {
        Err(kube::Error::Discovery(DiscoveryError::MissingKind(_))) => {}
        Err(kube::Error::Api(status)) if status.code == 404 => {}
        other => return Ok(other?),
    }
    bail!("the cluster has no kind {} in {}; check the spelling, or apply its CRD too", kind.kind, kind.api_version())
}

#[cfg(test)]
mod tests;
