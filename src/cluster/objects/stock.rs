//! The objects that OpenShift comes with, and that a cluster from `up` has too: `stock.yaml`, `policies.yaml`, and
//! the SCCs with their roles.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{TryStreamExt, stream};
use itertools::chain;
use k8s_openapi::{
    Resource, api::rbac::v1::PolicyRule,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    create::{CONCURRENCY, create_namespace},
    identity,
};
use crate::{
    api::{NAMESPACE, autoscaler::AUTOSCALER, crds::owner, keys, meta::Meta, security::Scc},
    cluster::connection::wait,
    controllers::security::stock,
    engine::FIELD_MANAGER,
    model::shorthand::{cluster_role, cluster_role_binding, rule, strings, subject},
    system::yaml,
};

/// How long `up` waits for OpenShift's project API before it goes on without it. The cluster is still usable then, and
/// the emulator's log says what is wrong.
const PROJECTS_TIMEOUT: Duration = Duration::from_secs(15);

/// Creates the stock objects, leaving alone those that exist.
pub async fn create_missing(client: &Client) -> Result<()> {
    create_namespace(client, NAMESPACE).await?;
    let listed = yaml::documents(concat!(include_str!("policies.yaml"), "---\n", include_str!("stock.yaml")))?;
    let objects = stream::iter(
        chain(listed, stock::all().iter().flat_map(with_its_role)).map(serde_json::from_value).collect::<Vec<_>>(),
    );
    let create = objects.map_err(Into::into).try_for_each_concurrent(CONCURRENCY, async |object: DynamicObject| {
        let name = object.name_any();
        create_one(client, object).await.with_context(|| format!("cannot create the stock object {name}"))
    });
    tokio::try_join!(create, identity::create_operator(client, AUTOSCALER)).map(drop)
}

/// Waits until projects are served, so that `oc new-project` can be the first command after `up`.
pub async fn until_projects_are_served(client: &Client) {
    let is_discovered = async || {
        let groups = client.list_api_groups_aggregated().await?.items;
        let mut projects =
            groups.iter().filter(|it| it.metadata.iter().any(|it| it.name.as_deref() == Some("project.openshift.io")));
        projects
            .find(|group| group.versions.iter().any(|it| !it.resources.is_empty()))
            .context("they are not discovered")?;
        Ok(client.list_api_group_resources("project.openshift.io/v1").await?)
    };
    let _ = timeout(PROJECTS_TIMEOUT, wait::until("projects are served", is_discovered)).await;
}

/// Returns the SCC, the ClusterRole that allows its use and, if everyone may use the SCC, a ClusterRoleBinding of that
/// role. The role has the name that `oc adm policy add-scc-to-user` expects.
fn with_its_role(scc: &Scc) -> Vec<Value> {
    let (mut object, name) = (json!(scc), scc.short_name());
    (object["apiVersion"], object["kind"]) = (Scc::API_VERSION.into(), Scc::KIND.into());
    let role = format!("system:openshift:scc:{name}");
    let may_use =
        PolicyRule { resource_names: strings(&[name]), ..rule(Scc::GROUP, &[Scc::URL_PATH_SEGMENT], &["use"]) };
    let binding = json!(cluster_role_binding(&role, &role, subject("Group", "system:authenticated")));
    let role = json!(cluster_role(&role, vec![may_use]));
    [object, role].into_iter().chain(stock::FOR_EVERYONE.contains(&name).then_some(binding)).collect()
}

async fn create_one(client: &Client, mut object: DynamicObject) -> Result<()> {
    let kind = GroupVersionKind::try_from(object.types.clone().unwrap_or_default())?;
    let is_scc = kind.kind == Scc::KIND;
    let resource = if is_scc { ApiResource::erase::<Scc>(&()) } else { ApiResource::from_gvk(&kind) };
    let api = match object.namespace() {
        Some(namespace) => Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    if api.get_metadata(object.short_name()).await.is_ok() {
        return Ok(());
    }
    // An object is skipped if the user has installed their own CRD for its kind, since they then bring their own
    // objects too. SCCs are the exception, since no pod is admitted without an SCC.
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    let is_built_in = kind.group.is_empty() || kind.group.ends_with(".k8s.io");
    if !(is_built_in
        || is_scc
        || owner::is_ours(&definitions.get(&format!("{}.{}", resource.plural, kind.group)).await?))
    {
        return Ok(());
    }
    object.labels_mut().insert(keys::MANAGED_BY.into(), FIELD_MANAGER.into());
    api.create(&PostParams::default(), &object).await?;
    if let Some(status) = object.data.get("status") {
        api.patch_status(object.short_name(), &PatchParams::default(), &Patch::Merge(json!({"status": status})))
            .await?;
    }
    Ok(())
}
