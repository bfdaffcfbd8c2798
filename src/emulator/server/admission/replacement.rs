//! Lets `kubectl create` put a user's CRD in the place of one that a cluster merely comes with.
//!
//! Admission runs before the API server finds the name taken, so ours is deleted just in time.

use anyhow::Result;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams},
    runtime::wait::delete::delete_and_finalize,
};

use super::webhook::{Handler, Webhook};
use crate::{
    api::{
        crds::{own_cluster_crds, owner},
        keys,
    },
    engine::FIELD_MANAGER,
};

pub fn webhook() -> Webhook {
    let webhook =
        Webhook::new::<CustomResourceDefinition>("fauxmetal", "replace-crd.fauxmetal.test", false, Handler::MakeWay);
    Webhook { only_names: own_cluster_crds().iter().map(ResourceExt::name_any).collect(), ..webhook.only_on_create() }
}

/// A CRD that the user has changed, or has made objects of, stays.
pub async fn make_way(client: &Client, name: &str) -> Result<()> {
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
        delete_and_finalize(definitions, name, &DeleteParams::default()).await?;
    }
    Ok(())
}
