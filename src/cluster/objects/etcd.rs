//! The objects that the emulated etcd operator begins with: its namespace, an empty list of members, and the
//! PodDisruptionBudget of the guard pods.

use anyhow::{Context, Result, ensure};
use k8s_openapi::{
    api::{
        core::v1::{ConfigMap, ServiceAccount},
        policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    },
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::{Api, Client};
use semver::Version;

use super::{
    create::{create, create_if_missing, create_namespace},
    identity,
};
use crate::{
    cluster::connection::wait,
    model::{
        etcd::{ETCD_NAMESPACE, ETCD_OPERATOR, GUARD_BUDGET, GUARD_LABEL, Membership},
        settings::SETTINGS_NAMESPACE,
        shorthand::{named_in, selecting, string_map},
    },
};

/// Creates the etcd operator's objects. The ConfigMap that lists the members is written last, so if it exists, the
/// other objects were created too, and nothing is done.
pub async fn create_missing(client: &Client, masters: u16, release: &Version) -> Result<()> {
    if membership(client).await?.is_some() {
        return Ok(());
    }
    create_namespace(client, ETCD_NAMESPACE).await?;
    if masters == 0 {
        return Ok(());
    }
    // The controller manager would create the `default` ServiceAccount too, but perhaps too late. The API server
    // refuses the namespace's pods until that account exists.
    let account = ServiceAccount { metadata: named_in(ETCD_NAMESPACE, "default"), ..ServiceAccount::default() };
    create_if_missing(client, &account).await?;
    create_if_missing(client, &guard_budget(masters)).await?;
    identity::create_operator(client, ETCD_OPERATOR, release).await?;
    create_namespace(client, SETTINGS_NAMESPACE).await?;
    create(client, &Membership::new(masters.into()).to_config_map()).await.map(drop)
}

/// Waits until every master is an etcd member, and the PodDisruptionBudget has counted every master's guard pod. As in
/// OpenShift, those pods exist so that the budget blocks a drain that would cost etcd its quorum.
pub async fn until_guarded(client: &Client, masters: u16) -> Result<()> {
    if masters == 0 {
        return Ok(());
    }
    let budgets = Api::<PodDisruptionBudget>::namespaced(client.clone(), ETCD_NAMESPACE);
    let counted = async || {
        let budget = budgets.get(GUARD_BUDGET).await?.status.unwrap_or_default();
        let healthy = budget.current_healthy;
        ensure!(healthy >= masters.into() && budget.disruptions_allowed == 1, "{healthy} of {masters} are");
        Ok(())
    };
    wait::until("the etcd guard pods are ready", counted).await?;
    until_members_vote(client, masters.into()).await
}

/// Waits until at least this many masters are voting members.
pub async fn until_members_vote(client: &Client, masters: usize) -> Result<()> {
    let voting = async || {
        let voters = membership(client).await?.context("there is no list of members")?.voters().count();
        ensure!(voters >= masters, "{voters} of {masters} are");
        Ok(())
    };
    wait::until("the masters are members of etcd", voting).await
}

pub async fn membership(client: &Client) -> Result<Option<Membership>> {
    let maps = Api::<ConfigMap>::namespaced(client.clone(), SETTINGS_NAMESPACE);
    Ok(maps.get_opt(&Membership::key().name).await?.as_ref().and_then(Membership::read))
}

fn guard_budget(masters: u16) -> PodDisruptionBudget {
    let spec = PodDisruptionBudgetSpec {
        selector: Some(selecting(string_map(&[GUARD_LABEL]))),
        min_available: Some(IntOrString::Int(i32::from(masters) - 1)),
        ..PodDisruptionBudgetSpec::default()
    };
    PodDisruptionBudget { metadata: named_in(ETCD_NAMESPACE, GUARD_BUDGET), spec: Some(spec), status: None }
}
