//! Installs and upgrades the CRDs, and finds those that a user has deleted or replaced.

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use jiff::SignedDuration;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionCondition, ValidationRule,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::{
    Api, Client, ResourceExt,
    api::{GroupVersionKind, ListParams, Patch, PatchParams, PostParams},
    discovery,
};
use serde_json::json;

use super::create::create;
use crate::{api::crds::owner, cluster::connection::wait, controllers::registry};

/// Returns the names of the CRDs that the emulator needs and the cluster lacks.
pub async fn missing(client: &Client) -> Result<Vec<String>> {
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    let present = definitions.list_metadata(&ListParams::default()).await.context("cannot list the cluster's CRDs")?;
    let names = registry::crds().into_iter().map(|ours| ours.name_any());
    Ok(names.filter(|name| present.iter().all(|it| it.name_any() != *name)).collect())
}

/// All the CRDs that [`install`] installs.
pub fn all() -> Vec<CustomResourceDefinition> {
    [registry::crds(), registry::own_cluster_crds()].concat()
}

/// Creates the CRDs that are missing, and upgrades those that another release installed. A CRD that the user has
/// replaced or edited stays as it is.
pub async fn install(client: &Client) -> Result<()> {
    let essential = registry::crds().into_iter().map(|ours| install_one(client, ours));
    tokio::try_join!(try_join_all(essential), install_replaceable(client, registry::own_cluster_crds())).map(drop)
}

pub async fn install_cert_manager(client: &Client) -> Result<()> {
    install_replaceable(client, registry::cert_manager_crds()).await
}

/// Installs CRDs that the user may replace with the real ones.
async fn install_replaceable(client: &Client, crds: Vec<CustomResourceDefinition>) -> Result<()> {
    let installs = crds.into_iter().map(async |ours| {
        let name = ours.name_any();
        if install_one(client, ours).await? { disown_spec(client, &name).await } else { Ok(()) }
    });
    try_join_all(installs).await.map(drop)
}

/// Rewrites a CRD's `managedFields` so that fauxmetal no longer owns its spec. The user can then apply their own
/// version of the CRD server-side without a conflict.
///
/// fauxmetal keeps owning one annotation, so that the CRD still has a field manager. Without one, the API server would
/// assign the CRD's fields to the manager `before-first-apply`, and the user's apply would conflict with that manager
/// instead.
async fn disown_spec(client: &Client, name: &str) -> Result<()> {
    let fields = json!({"f:metadata": {"f:annotations": {format!("f:{}", owner::DIGEST_ANNOTATION): {}}}});
    let manager = ManagedFieldsEntry {
        manager: Some("fauxmetal".into()),
        operation: Some("Update".into()),
        api_version: Some("apiextensions.k8s.io/v1".into()),
        fields_type: Some("FieldsV1".into()),
        fields_v1: Some(FieldsV1(fields)),
        ..ManagedFieldsEntry::default()
    };
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    let patch = Patch::Merge(json!({"metadata": {"managedFields": [manager]}}));
    let patched = definitions.patch_metadata(name, &PatchParams::default(), &patch).await;
    patched.map(drop).with_context(|| format!("cannot set up the CRD {name}"))
}

/// Creates or upgrades one CRD, and returns whether it wrote anything.
async fn install_one(client: &Client, ours: CustomResourceDefinition) -> Result<bool> {
    let (definitions, name) = (Api::<CustomResourceDefinition>::all(client.clone()), ours.name_any());
    loop {
        let Some(stored) = definitions.get_opt(&name).await.with_context(|| format!("cannot read the CRD {name}"))?
        else {
            create(client, &owner::annotated(ours.clone())).await?;
            return until_served(client, &ours).await.map(|()| true);
        };
        let Some(upgraded) = owner::upgrade(&stored, &ours) else { return Ok(false) };
        match definitions.replace(&name, &PostParams::default(), &upgraded).await {
            // The CRD has changed since we read it and may be the user's now, so we read it again.
            Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => {}
            result => return result.map(|_| true).with_context(|| format!("cannot upgrade the CRD {name}")),
        }
    }
}

/// Waits until objects of a new CRD can be created, and clients can discover their kind.
pub async fn until_served(client: &Client, crd: &CustomResourceDefinition) -> Result<()> {
    let (definitions, name) = (Api::<CustomResourceDefinition>::all(client.clone()), crd.name_any());
    let what = format!("{name} is served");
    let decided = async || {
        let current = definitions.get(&name).await?;
        let mut conditions = current.status.and_then(|status| status.conditions).unwrap_or_default();
        if let Some(refusal) = conditions.iter().find(|it| it.type_ == "NamesAccepted" && it.status == "False") {
            return Ok(Some(refusal.message.clone().unwrap_or_default()));
        }
        let established = conditions.iter_mut().find(|it| it.type_ == "Established" && it.status == "True");
        backdate(established.context("it is not established")?);
        let version = current.metadata.resource_version;
        let patch = json!({"metadata": {"resourceVersion": version}, "status": {"conditions": conditions}});
        definitions.patch_status(&name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(None)
    };
    if let Some(refusal) = wait::until(&what, decided).await? {
        bail!("its names are not accepted: {refusal}");
    }
    for version in crd.spec.versions.iter().filter(|version| version.served) {
        let kind = GroupVersionKind::gvk(&crd.spec.group, &version.name, &crd.spec.names.kind);
        wait::until(&what, async || Ok(discovery::pinned_kind(client, &kind).await?)).await?;
    }
    Ok(())
}

/// Backdates a CRD's condition `Established` by five seconds. For five seconds after a CRD is established, the API
/// server delays every create of its kind by two seconds, so that other API servers can catch up. This cluster has no
/// others.
fn backdate(established: &mut CustomResourceDefinitionCondition) {
    if let Some(time) = &mut established.last_transition_time {
        time.0 -= SignedDuration::from_secs(5);
    }
}

/// Lists the CRDs that were replaced by versions without our validation rules, each with the messages of its lost
/// rules.
pub async fn without_our_rules(client: &Client) -> Result<Vec<(String, Vec<String>)>> {
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    let lost_rules = async |ours: CustomResourceDefinition| {
        let Some(stored) = definitions.get_opt(&ours.name_any()).await? else { return Ok(None) };
        let lost = root_rules(&ours).filter(|rule| !root_rules(&stored).any(|held| held == *rule));
        let lost: Vec<_> = lost.map(|rule| rule.message.as_ref().unwrap_or(&rule.rule).clone()).collect();
        Ok::<_, kube::Error>((!lost.is_empty()).then(|| (ours.name_any(), lost)))
    };
    let with_rules = registry::crds().into_iter().filter(|ours| root_rules(ours).next().is_some());
    let found = try_join_all(with_rules.map(lost_rules)).await.context("cannot read the cluster's CRDs")?;
    Ok(found.into_iter().flatten().collect())
}

fn root_rules(crd: &CustomResourceDefinition) -> impl Iterator<Item = &ValidationRule> {
    let schemas = crd.spec.versions.iter().filter_map(|version| version.schema.as_ref()?.open_api_v3_schema.as_ref());
    schemas.flat_map(|schema| schema.x_kubernetes_validations.iter().flatten())
}
