//! The user's own objects, which `up --apply` adds to a cluster.
//!
//! They are applied in stages, so that an object's namespace, CRD and ServiceAccount exist before the object, whatever
//! the order of the files.

mod kinds;
mod manifest;
pub(super) mod read;

use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::Itertools;
use kube::{
    Client, ResourceExt,
    api::{Patch, PatchParams},
};

pub use self::kinds::MissingKinds;
pub(super) use self::{
    kinds::{Kinds, kinds_defined_by},
    manifest::{Identity, Manifest, Stage},
};
use super::{
    objects::{crds, create},
    progress,
};

pub(super) const FIELD_MANAGER: &str = "fauxmetal-up";

/// The objects that have been read from the user's files, in the order in which they will be applied.
#[derive(Clone, Debug, Default)]
pub struct Manifests {
    /// The files and folders that were named, as absolute paths.
    pub(super) sources: Vec<PathBuf>,
    manifests: Vec<Manifest>,
}

impl Manifests {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let manifests: Vec<_> = paths.iter().map(|path| read::path(path)).flatten_ok().try_collect()?;
        let sources = paths.iter().map(std::path::absolute).try_collect()?;
        Ok(Self { sources, manifests: manifests.into_iter().sorted_by_key(Manifest::stage).collect() })
    }

    /// Applies the objects. If the cluster lacks a kind, nothing is applied, unless `missing` says to skip such
    /// objects.
    pub(super) async fn apply(&self, client: &Client, missing: MissingKinds) -> Result<()> {
        if self.manifests.is_empty() {
            return Ok(());
        }
        let mut kinds = Kinds::new(client);
        let applicable = kinds.sift(&self.manifests, missing).await?;
        let bar = progress::count("Applying the manifests", applicable.len());
        for manifest in applicable {
            manifest.apply(client, &mut kinds, FIELD_MANAGER).await?;
            bar.inc(1);
        }
        Ok(())
    }
}

/// Returns the parameters for a server-side apply that takes over conflicting fields from other field managers, and
/// that fails on an unknown field.
pub(super) fn apply_params(manager: &str) -> PatchParams {
    PatchParams::apply(manager).force().validation_strict()
}

impl Manifest {
    /// Applies the object, and returns once later objects can depend on it.
    pub(super) async fn apply(&self, client: &Client, kinds: &mut Kinds, manager: &str) -> Result<()> {
        let apply = async {
            let api = kinds.api_for(self).await?.context("its CRD does not serve it")?;
            let name = self.object.name_any();
            let applied = api.patch(&name, &apply_params(manager), &Patch::Apply(&self.object)).await?;
            match self.stage() {
                Stage::Namespace => create::until_pods_are_admitted(client, &name).await,
                Stage::Definition => crds::until_served(client, &read::crd(&applied)?).await,
                Stage::Prerequisite | Stage::Ordinary | Stage::Webhook => Ok(()),
            }
        };
        apply.await.with_context(|| format!("cannot apply {self}"))
    }
}

#[cfg(test)]
mod tests;
