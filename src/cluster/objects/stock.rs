//! The objects that OpenShift comes with, and that a cluster from `up` has too: `stock.yaml`, `platform.yaml`,
//! `policies.yaml`, and the SCCs with their roles.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{TryStreamExt, future::try_join_all, stream};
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

use super::create::{CONCURRENCY, create_namespace};
use crate::{
    api::{
        NAMESPACE,
        crds::owner,
        keys,
        meta::Meta,
        olm::{MARKETPLACE_NAMESPACE, OPERATORS_NAMESPACE},
        security::Scc,
    },
    cluster::connection::wait,
    controllers::security::stock,
    engine::FIELD_MANAGER,
    model::shorthand::{cluster_role, cluster_role_binding, rule, strings, subject},
    system::yaml,
};

/// How long `up` waits for OpenShift's project API before it goes on without it. The cluster is still usable then, and
/// the emulator's log says what is wrong.
const PROJECTS_TIMEOUT: Duration = Duration::from_secs(15);

const NAMESPACES: [&str; 6] = [
    NAMESPACE,
    OPERATORS_NAMESPACE,
    MARKETPLACE_NAMESPACE,
    "openshift-config",
    "openshift-config-managed",
    "openshift-machine-config-operator",
];

/// How many of OpenShift's default objects the cluster is expected to have already.
#[derive(Clone, Copy, PartialEq)]
pub enum Expected {
    /// The cluster is new, so each object is created without first checking whether it exists.
    None,
    Most,
}

/// Creates the objects that OpenShift comes with, leaving alone those that exist.
pub async fn create_missing(client: &Client, expected: Expected) -> Result<()> {
    try_join_all(NAMESPACES.map(|name| create_namespace(client, name))).await?;
    let files = [include_str!("policies.yaml"), include_str!("stock.yaml"), include_str!("platform.yaml")];
    let listed = yaml::documents(&files.join("---\n"))?;
    let objects = stream::iter(
        chain(listed, stock::all().iter().flat_map(with_its_role)).map(serde_json::from_value).collect::<Vec<_>>(),
    );
    let create = objects.map_err(Into::into).try_for_each_concurrent(CONCURRENCY, async |object: DynamicObject| {
        let name = object.name_any();
        create_one(client, object, expected).await.with_context(|| format!("cannot create the stock object {name}"))
    });
    create.await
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

async fn create_one(client: &Client, mut object: DynamicObject, expected: Expected) -> Result<()> {
    let kind = GroupVersionKind::try_from(object.types.clone().unwrap_or_default())?;
    let is_scc = kind.kind == Scc::KIND;
    let resource = if is_scc { ApiResource::erase::<Scc>(&()) } else { ApiResource::from_gvk(&kind) };
    let api = match object.namespace() {
        Some(namespace) => Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    // An object is skipped if the user has installed their own CRD for its kind, since they then bring their own
    // objects too. SCCs are the exception, since no pod is admitted without an SCC.
    if expected == Expected::Most
        && (api.get_metadata(object.short_name()).await.is_ok() || !is_scc && has_users_crd(client, &resource).await?)
    {
        return Ok(());
    }
    object.labels_mut().insert(keys::MANAGED_BY.into(), FIELD_MANAGER.into());
    match api.create(&PostParams::default(), &object).await {
        // The user is deleting the object's namespace. A later `up` creates the namespace and the object again.
        Err(kube::Error::Api(status))
            if status.details.iter().flat_map(|it| &it.causes).any(|it| it.reason == "NamespaceTerminating") =>
        {
            return Ok(());
        }
        created => created?,
    };
    if let Some(status) = object.data.get("status") {
        api.patch_status(object.short_name(), &PatchParams::default(), &Patch::Merge(json!({"status": status})))
            .await?;
    }
    Ok(())
}

async fn has_users_crd(client: &Client, ApiResource { group, plural, .. }: &ApiResource) -> Result<bool> {
    let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    Ok(!is_built_in && !owner::is_ours(&definitions.get(&format!("{plural}.{group}")).await?))
}
