//! The API requests of an install or an uninstall: reading the objects that its plan needs, and carrying out the steps.

use std::fmt::Debug;

use anyhow::{Context, Result};
use itertools::Itertools;
use kube::{
    Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
};
use serde::Serialize;

use super::plan::{DryRun, Listed, MetadataChange, Step, Wanted};
use crate::{
    cluster::{
        manifests::{Identity, Kinds, Manifest, MissingKinds, apply_params, kinds_defined_by},
        objects::create::unless_gone,
        progress,
    },
    model::settings::SETTINGS_NAMESPACE,
};

/// The resourceVersion that makes a server-side apply succeed only if the object does not exist yet. An apply ignores
/// the resourceVersion when it creates an object, and otherwise fails if it is not the object's current one. No object
/// has resourceVersion 1, since that is etcd's revision before its first write.
const VERSION_OF_NO_OBJECT: &str = "1";

/// Reads and writes the cluster's objects, of any kind.
pub struct Store {
    client: Client,
    kinds: Kinds,
}

impl Store {
    pub fn new(client: &Client) -> Self {
        Self { client: client.clone(), kinds: Kinds::new(client) }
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

    /// For each manifest, reads the existing object of the same name, and applies the manifest as a dry run. Nothing is
    /// written.
    pub async fn survey(
        &mut self,
        manifests: &[Manifest],
        missing: MissingKinds,
        manager: &str,
        new_namespace: Option<&str>,
    ) -> Result<Vec<Wanted>> {
        let defined: Vec<_> = manifests.iter().flat_map(kinds_defined_by).collect();
        let mut wanted = Vec::new();
        for manifest in self.kinds.sift(manifests, missing).await? {
            let identity = manifest.identity();
            let (existing, dry_run) = match self.kinds.api_for(manifest).await? {
                Some(api) if !defined.contains(&manifest.kind) => (
                    api.get_opt(&identity.name).await.with_context(|| format!("cannot read {identity}"))?,
                    self.dry_run(manifest.clone(), manager, new_namespace).await?,
                ),
                _ => (self.get(&identity).await?.map(|listed| listed.object), DryRun::Impossible),
            };
            wanted.push(Wanted { manifest: manifest.clone(), existing, dry_run });
        }
        Ok(wanted)
    }

    async fn dry_run(&mut self, mut manifest: Manifest, manager: &str, new_namespace: Option<&str>) -> Result<DryRun> {
        // Even a dry run needs its namespace to exist. If the namespace is yet to be created, the dry run uses
        // fauxmetal's own namespace instead.
        if new_namespace.is_some() && manifest.object.metadata.namespace.as_deref() == new_namespace {
            manifest.object.metadata.namespace = Some(SETTINGS_NAMESPACE.to_owned());
        }
        let Some(api) = self.kinds.api_for(&manifest).await? else { return Ok(DryRun::Impossible) };
        let (identity, params) = (manifest.identity(), apply_params(manager).dry_run());
        match api.patch(&identity.name, &params, &Patch::Apply(&manifest.object)).await {
            Ok(object) => Ok(DryRun::Accepted(Box::new(object))),
            Err(kube::Error::Api(status)) => Ok(DryRun::Refused(status.message)),
            Err(error) => Err(error).with_context(|| format!("cannot try out {manifest}")),
        }
    }

    pub async fn carry_out(&mut self, title: &str, steps: &[Step], manager: &str) -> Result<()> {
        let bar = progress::count(title, steps.len());
        for step in steps.iter().cloned() {
            match step {
                Step::Create(mut manifest) => {
                    // A create must fail if the object exists, except for the service account `default`, which the
                    // controller manager may have made in a new namespace by now.
                    if manifest.kind.kind != "ServiceAccount" || manifest.object.name_any() != "default" {
                        manifest.object.metadata.resource_version = Some(VERSION_OF_NO_OBJECT.to_owned());
                    }
                    manifest.apply(&self.client, &mut self.kinds, manager).await?;
                }
                Step::Update { mut manifest, uid } => {
                    manifest.object.metadata.uid = uid;
                    manifest.apply(&self.client, &mut self.kinds, manager).await?;
                }
                Step::Disown { object, metadata } => self.merge(&object, &MergePatch { metadata, spec: None }).await?,
                Step::StopConversion { crd, uid } => {
                    let metadata = MetadataChange { uid, ..MetadataChange::default() };
                    let spec = Some(CrdChange { conversion: None });
                    self.merge(&crd, &MergePatch { metadata, spec }).await?;
                }
                Step::Delete { object, uid } => self.delete(&object, uid).await?,
            }
            bar.inc(1);
        }
        Ok(())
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

/// A merge patch. The generated types would not do, since they cannot express the `null` that removes a field.
#[derive(Debug, Serialize)]
struct MergePatch {
    metadata: MetadataChange,
    #[serde(skip_serializing_if = "Option::is_none")]
    spec: Option<CrdChange>,
}

#[derive(Debug, Serialize)]
struct CrdChange {
    conversion: Option<()>,
}
