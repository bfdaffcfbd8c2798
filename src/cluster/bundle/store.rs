//! Reads, dry-runs, patches and deletes single objects of any kind.

use std::fmt::Debug;

use anyhow::{Context, Result};
use itertools::Itertools;
use kube::{
    Client, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions},
};
use serde::Serialize;

use super::obstacles::{DryRun, Wanted};
use crate::{
    cluster::{
        manifests::{Identity, Kinds, Manifest, apply_params, kinds_defined_by},
        objects::create::unless_gone,
    },
    controllers::olm::ownership,
    model::{
        olm::marks::{OLM_MANAGER, Owner},
        settings::SETTINGS_NAMESPACE,
    },
};

/// An object that exists in the cluster.
#[derive(Clone, Debug)]
pub struct Listed {
    /// The object's group, kind, namespace and name. The namespace is `None` if the kind is cluster-scoped.
    pub identity: Identity,
    pub object: DynamicObject,
}

/// Reads and writes the cluster's objects, of any kind.
pub struct Store {
    kinds: Kinds,
}

impl Store {
    pub fn new(client: &Client) -> Self {
        Self { kinds: Kinds::new(client) }
    }

    /// Reads an object. Returns `None` if the object or its kind is gone.
    pub async fn get(&mut self, identity: &Identity) -> Result<Option<Listed>> {
        let Some(api) = self.kinds.api_in_any_version(identity).await? else { return Ok(None) };
        let object = api.get_opt(&identity.name).await.with_context(|| format!("cannot read {identity}"))?;
        Ok(object
            .map(|object| Listed { identity: Identity { namespace: object.namespace(), ..identity.clone() }, object }))
    }

    pub async fn existing(&mut self, identities: impl IntoIterator<Item = &Identity>) -> Result<Vec<Listed>> {
        let mut existing = Vec::new();
        for identity in identities {
            existing.extend(self.get(identity).await?);
        }
        Ok(existing.into_iter().unique_by(|it| it.object.uid()).collect())
    }

    /// For each manifest, reads the existing object of the same name, and applies the manifest as OLM would, in a dry
    /// run. `is_namespace_new` says that the operator's namespace is yet to be created.
    pub async fn survey(
        &mut self,
        manifests: &[Manifest],
        owner: &Owner,
        is_namespace_new: bool,
    ) -> Result<Vec<Wanted>> {
        let defined = manifests.iter().flat_map(kinds_defined_by).collect_vec();
        let mut wanted = Vec::new();
        for manifest in manifests {
            let existing = self.get(&manifest.identity()).await?.map(|listed| listed.object);
            let metadata = existing.as_ref().map(|it| &it.metadata);
            let mut object = ownership::marked(&manifest.object, owner, metadata, false);
            // Even a dry run needs its namespace to exist, so fauxmetal's own namespace stands in for a new one.
            if is_namespace_new && object.metadata.namespace.as_ref() == Some(&owner.namespace) {
                object.metadata.namespace = Some(SETTINGS_NAMESPACE.to_owned());
            }
            let dry_run = match defined.contains(&manifest.kind) {
                true => DryRun::Impossible,
                false => self.dry_run(&Manifest { object, ..manifest.clone() }).await?,
            };
            wanted.push(Wanted { manifest: manifest.clone(), existing, dry_run });
        }
        Ok(wanted)
    }

    async fn dry_run(&mut self, manifest: &Manifest) -> Result<DryRun> {
        let Some(api) = self.kinds.api_for(manifest).await? else { return Ok(DryRun::Impossible) };
        let params = apply_params(OLM_MANAGER).dry_run();
        match api.patch(&manifest.object.name_any(), &params, &Patch::Apply(&manifest.object)).await {
            Ok(object) => Ok(DryRun::Accepted(Box::new(object))),
            Err(kube::Error::Api(status)) => Ok(DryRun::Refused(status.message)),
            Err(error) => Err(error).with_context(|| format!("cannot try out {manifest}")),
        }
    }

    /// Sends a merge patch. An object that is gone is no error.
    pub async fn merge(&mut self, object: &Identity, change: &(impl Serialize + Debug)) -> Result<()> {
        let Some(api) = self.kinds.api_in_any_version(object).await? else { return Ok(()) };
        let patched = api.patch(&object.name, &PatchParams::default(), &Patch::Merge(change)).await;
        unless_gone(patched).with_context(|| format!("cannot change {object}"))
    }

    /// Deletes an object. It is no error if the object is already gone.
    pub async fn delete(&mut self, object: &Identity, uid: Option<String>) -> Result<()> {
        let Some(api) = self.kinds.api_in_any_version(object).await? else { return Ok(()) };
        let params = DeleteParams::background().preconditions(Preconditions { uid, resource_version: None });
        unless_gone(api.delete(&object.name, &params).await).with_context(|| format!("cannot delete {object}"))
    }
}
