//! The CRDs and namespaces that the emulator cannot do without: finding those that a user has deleted, and restoring
//! them.

use std::{fmt, time::Duration};

use anyhow::{Context, Result};
use itertools::Itertools;
use k8s_openapi::{
    api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{Api, Client, ResourceExt, api::ListParams};
use tokio::time::{Instant, sleep};

use super::{
    crds,
    create::{Object, create_namespace},
    etcd, health_check, identity, install_config, inventory, pools,
    stock::{self, Expected},
};
use crate::{
    api::{NAMESPACE, TUNING_NAMESPACE},
    cluster::{
        folder::{name::ClusterName, record::ClusterRecord},
        progress,
    },
    controllers::registry,
    model::settings::SETTINGS_NAMESPACE,
};

const NAMESPACES: [&str; 3] = [NAMESPACE, SETTINGS_NAMESPACE, TUNING_NAMESPACE];
/// How long to wait for a CRD or namespace to be deleted. A deletion that takes longer is probably held up by
/// something, such as a Machine's blocked drain.
const DELETION_TIMEOUT: Duration = Duration::from_secs(30);

/// A CRD or namespace that is missing, or soon will be.
#[derive(Debug)]
pub struct Deleted {
    kind: &'static str,
    name: String,
    /// Whether the CRD or namespace still exists, and is waiting for its objects to be deleted.
    pub is_terminating: bool,
}

impl fmt::Display for Deleted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the {} {} is {}",
            self.kind,
            self.name,
            if self.is_terminating { "being deleted" } else { "missing" }
        )
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{}, and can be restored only once it is gone", .0.iter().join("; "))]
pub struct StillTerminating(Vec<Deleted>);

pub async fn deleted_crds(client: &Client) -> Result<Vec<Deleted>> {
    deleted_among::<CustomResourceDefinition>(
        client,
        "CRD",
        registry::crds().iter().map(ResourceExt::name_any).collect(),
    )
    .await
}

/// Lists the essential CRDs and namespaces that have been deleted. Use this only on a cluster that `up` has created,
/// since other clusters need not have all of the namespaces.
pub async fn deleted(client: &Client) -> Result<Vec<Deleted>> {
    let namespaces = deleted_among::<Namespace>(client, "namespace", NAMESPACES.map(String::from).into());
    let (crds, namespaces) = tokio::try_join!(deleted_crds(client), namespaces)?;
    Ok(crds.into_iter().chain(namespaces).collect())
}

async fn deleted_among<K: Object>(client: &Client, kind: &'static str, names: Vec<String>) -> Result<Vec<Deleted>> {
    let present = Api::<K>::all(client.clone()).list_metadata(&ListParams::default()).await;
    let present = present.with_context(|| format!("cannot list the cluster's {kind}s"))?;
    let deleted = names.into_iter().filter_map(|name| match present.iter().find(|it| it.name_any() == name) {
        Some(object) => {
            object.metadata.deletion_timestamp.is_some().then_some(Deleted { kind, name, is_terminating: true })
        }
        None => Some(Deleted { kind, name, is_terminating: false }),
    });
    Ok(deleted.collect())
}

/// Waits until no essential CRD or namespace is being deleted. The emulator must be running, since its finalizers hold
/// up those deletions.
pub async fn until_none_is_terminating(client: &Client) -> Result<()> {
    let _step = progress::step("Waiting until a deleted namespace or CRD is gone, to restore it");
    let deadline = Instant::now() + DELETION_TIMEOUT;
    loop {
        let terminating = deleted(client).await?.into_iter().filter(|it| it.is_terminating).collect_vec();
        if terminating.is_empty() {
            return Ok(());
        }
        if Instant::now() > deadline {
            return Err(StillTerminating(terminating).into());
        }
        sleep(Duration::from_millis(200)).await;
    }
}

/// Creates each CRD or namespace that is missing, with the objects that it holds in a new cluster. Machines and hosts
/// stay deleted.
pub async fn restore(client: &Client, cluster: &ClusterName, record: &ClusterRecord) -> Result<()> {
    let deleted = deleted(client).await?;
    if !deleted.is_empty() {
        crds::install(client).await?;
    }
    let release = identity::completed_release(client).await?.unwrap_or_else(|| record.openshift.first_release());
    tokio::try_join!(
        identity::create_missing(client, cluster, record.ports.api_url(), &release),
        identity::create_own_operators(client, &release),
        install_config::create_missing(client, cluster, record.shape),
        pools::create_missing(client),
        create_namespace(client, SETTINGS_NAMESPACE),
        stock::create_missing(client, Expected::Most),
    )?;
    if deleted.iter().any(|it| it.name == NAMESPACE) {
        tokio::try_join!(inventory::create_user_data(client), health_check::create_default(client))?;
    }
    etcd::create_missing(client, record.shape.masters, &release).await
}
