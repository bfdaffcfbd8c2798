//! Lets a user replace a CRD that fauxmetal preinstalled with their own, by a plain `kubectl create`.
//!
//! The webhook deletes our CRD just in time, since admission runs before the API server checks that the name is free.

use anyhow::Result;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams},
    runtime::wait::delete::delete_and_finalize,
};

use crate::{
    api::{crds::owner, keys},
    engine::{FIELD_MANAGER, Kind, RawObject},
};

/// Deletes the CRD of this name that fauxmetal preinstalled. The CRD is kept if the user has changed it, or has created
/// objects of its kind.
pub async fn delete_unused_crd(client: &Client, name: &str) -> Result<()> {
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    let Some(CustomResourceDefinition { spec, .. }) = definitions.get_opt(name).await?.filter(owner::is_ours) else {
        return Ok(());
    };
    let version = spec.versions.first().map_or("", |version| &version.name);
    let kind = GroupVersionKind::gvk(&spec.group, version, &spec.names.kind);
    let objects =
        Api::<DynamicObject>::all_with(client.clone(), &ApiResource::from_gvk_with_plural(&kind, &spec.names.plural));
    let the_users = ListParams::default().labels(&format!("{}!={FIELD_MANAGER}", keys::MANAGED_BY));
    if objects.list_metadata(&the_users).await?.items.is_empty() {
        let definitions = Kind::of::<CustomResourceDefinition>().api::<RawObject>(client, "");
        delete_and_finalize(definitions, name, &DeleteParams::default()).await?;
    }
    Ok(())
}
