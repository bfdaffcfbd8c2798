//! Migrates the objects of a cluster that an earlier release created. Each step can be repeated.
//!
//! Every cluster now refuses writes and holds up deletions as OpenShift does. In version 1 of the cluster's record
//! (`fauxmetal.json`), only a cluster with the flag `strict` did. The other clusters differed in two ways:
//!
//! - Their masters were not emulated etcd members. A Deployment ran the guard pods, whose PodDisruptionBudget protects
//!   etcd's quorum. This module deletes that Deployment, and waits for the masters to become members.
//! - Their CRDs had open schemas. That needs no step here, since every `up` upgrades the CRDs.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Node};
use kube::{
    Api, Client,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;
use tokio::time::timeout;

use crate::{
    api::{ClusterOperator, autoscaler::AUTOSCALER, keys},
    cluster::objects::{
        create::{delete, unless_gone},
        etcd,
        identity::{OPERATORS, PART_OF_RELEASE, RELATED_OBJECTS, related_objects},
        settings,
    },
    model::{
        etcd::{ETCD_NAMESPACE, ETCD_OPERATOR, GUARD},
        node::NodeExt,
        object::untyped_api,
    },
};

/// How long to wait for the masters to become etcd members. `up` then goes on without failing, since the user may have
/// done something that keeps a master from joining.
const JOINING_TIMEOUT: Duration = Duration::from_secs(30);

/// Updates the objects that an earlier release of fauxmetal created. This is the first half of their migration, and
/// `finish` is the second. It runs while the emulator is stopped, and before the emulated etcd operator's objects are
/// created.
pub async fn begin(client: &Client) -> Result<()> {
    if etcd::membership(client).await?.is_none() {
        delete::<Deployment>(client, ETCD_NAMESPACE, GUARD).await?;
    }
    add_related_objects(client).await?;
    mark_as_part_of_release(client).await?;
    // Reading the settings and writing them back drops the obsolete key `strict`, which the emulator would otherwise
    // report as unknown.
    match settings::read(client).await? {
        Some(stored) => settings::write(client, &stored).await,
        None => Ok(()),
    }
}

/// Adds `status.relatedObjects` to each ClusterOperator that lacks it. fauxmetal's first release created them without
/// that field, which lists the objects that `oc adm inspect` collects.
async fn add_related_objects(client: &Client) -> Result<()> {
    let operators = untyped_api::<ClusterOperator>(client, "");
    for name in OPERATORS {
        let Ok(operator) = operators.get(name).await else { continue };
        if operator.data["status"].as_object().is_some_and(|status| !status.contains_key(RELATED_OBJECTS)) {
            let patch = Patch::Merge(json!({"status": {RELATED_OBJECTS: related_objects(name)}}));
            let patched = operators.patch_status(name, &PatchParams::default(), &patch).await;
            patched.with_context(|| format!("cannot set up ClusterOperator {name}"))?;
        }
    }
    Ok(())
}

/// Gives the emulated ClusterOperators the annotation without which `oc adm upgrade status` does not count them.
async fn mark_as_part_of_release(client: &Client) -> Result<()> {
    let api = untyped_api::<ClusterOperator>(client, "");
    let patch = Patch::Merge(json!({"metadata": {"annotations": {PART_OF_RELEASE: "true"}}}));
    for name in OPERATORS.into_iter().chain([AUTOSCALER, ETCD_OPERATOR]) {
        let patched = unless_gone(api.patch_metadata(name, &PatchParams::default(), &patch).await);
        patched.with_context(|| format!("cannot set up ClusterOperator {name}"))?;
    }
    Ok(())
}

/// The second half of the migration. It runs after the emulator has started, since it waits for the emulated etcd
/// operator to make the masters etcd members.
pub async fn finish(client: &Client) -> Result<()> {
    until_masters_have_joined(client).await
}

/// Waits for the ready masters to become etcd members, so that etcd's lifecycle hook already protects the first master
/// that the user deletes.
async fn until_masters_have_joined(client: &Client) -> Result<()> {
    let masters = Api::<Node>::all(client.clone()).list(&ListParams::default().labels(keys::ROLE_MASTER)).await?;
    let joining = masters.iter().filter(|node| node.is_ready() && !node.is_cordoned()).count();
    if joining > 0 {
        let _ = timeout(JOINING_TIMEOUT, etcd::until_members_vote(client, joining)).await;
    }
    Ok(())
}
