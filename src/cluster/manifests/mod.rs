//! The user's own objects, which `up --apply` adds to a cluster.

mod kinds;
mod manifest;
pub(super) mod read;

use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::Itertools;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
};

use self::kinds::Kinds;
pub use self::kinds::MissingKinds;
pub(super) use self::manifest::{Manifest, Stage};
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

impl Manifests {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let manifests: Vec<_> = paths.iter().map(|path| read::path(path)).flatten_ok().try_collect()?;
        Ok(Self { sources: paths.iter().map(std::path::absolute).try_collect()?, ..Self::of(manifests) })
    }

    pub(super) fn of(manifests: Vec<Manifest>) -> Self {
        Self { sources: Vec::new(), manifests: manifests.into_iter().sorted_by_key(Manifest::stage).collect() }
    }

    /// Applies nothing if a kind is missing, unless those are to be skipped.
    pub(super) async fn apply(&self, client: &Client, missing: MissingKinds) -> Result<()> {
        if self.manifests.is_empty() {
            return Ok(());
        }
        let mut kinds = Kinds::new(client);
        let applicable = kinds.sift(&self.manifests, missing).await?;
        let bar = progress::count("Applying the manifests", applicable.len());
        for manifest in applicable {
            manifest.apply(client, &mut kinds).await.with_context(|| format!("cannot apply {manifest}"))?;
            bar.inc(1);
        }
        Ok(())
    }

    /// In the reverse order of applying. What is gone already is no error.
    pub(super) async fn delete(&self, client: &Client) -> Result<()> {
        let mut kinds = Kinds::new(client);
        for manifest in self.manifests.iter().rev() {
            let Some(api) = kinds.api_for(manifest).await? else { continue };
            match api.delete(&manifest.object.name_any(), &DeleteParams::background()).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => {}
                deleted => drop(deleted.with_context(|| format!("cannot delete {manifest}"))?),
            }
        }
        Ok(())
    }
}

impl Manifest {
    /// Returns once later objects can depend on this one.
    async fn apply(&self, client: &Client, kinds: &mut Kinds) -> Result<()> {
        let api = kinds.api_for(self).await?.context("its CRD does not serve it")?;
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

#[cfg(test)]
mod tests;
