//! What guards the masters: a Deployment of guard pods, or under `--strict` the emulated etcd operator.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        core::v1::{
            Affinity, ConfigMap, Container, Pod, PodAffinityTerm, PodAntiAffinity, PodSpec, PodTemplateSpec,
            ServiceAccount, Toleration,
        },
        policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams},
};
use serde_json::json;

use super::{
    create::{Object, create, create_namespace, named},
    identity,
};
use crate::{
    api::{
        ClusterOperator, Machine, NAMESPACE,
        etcd::{ETCD_NAMESPACE, ETCD_OPERATOR, GUARD, GUARD_BUDGET, GUARD_IMAGE, GUARD_LABEL, Membership, hook},
        keys,
        settings::SETTINGS_NAMESPACE,
        storage::HOSTNAME_LABEL,
    },
    cluster::wait,
};

pub async fn create_all(client: &Client, masters: u16, is_strict: bool) -> Result<()> {
    create_namespace(client, ETCD_NAMESPACE).await?;
    if masters == 0 {
        return Ok(());
    }
    // The controller manager would make it too, but perhaps only after the first pods were refused.
    let account = ServiceAccount { metadata: named("default"), ..ServiceAccount::default() };
    create(&Api::namespaced(client.clone(), ETCD_NAMESPACE), &account).await?;
    create(&Api::namespaced(client.clone(), ETCD_NAMESPACE), &guard_budget(masters)).await?;
    if !is_strict {
        return create(&Api::namespaced(client.clone(), ETCD_NAMESPACE), &guards(masters)).await.map(drop);
    }
    identity::create_operator(client, ETCD_OPERATOR).await?;
    create_namespace(client, SETTINGS_NAMESPACE).await?;
    create(&maps(client), &Membership::new(masters.into()).to_config_map()).await.map(drop)
}

/// Changes from one way of guarding to the other, if `--strict` has changed. The emulator is not running then.
pub async fn follow(client: &Client, masters: u16, is_strict: bool) -> Result<()> {
    if masters == 0 || is_strict == membership(client).await?.is_some() {
        return Ok(());
    }
    if is_strict {
        delete(&Api::<Deployment>::namespaced(client.clone(), ETCD_NAMESPACE), GUARD).await?;
        return create_all(client, masters, is_strict).await;
    }
    let machines = Api::<Machine>::namespaced(client.clone(), NAMESPACE);
    for machine in machines.list(&ListParams::default().labels(&format!("{}=master", keys::MACHINE_ROLE))).await? {
        let others = Vec::from_iter(machine.spec.lifecycle_hooks.pre_drain.iter().filter(|it| **it != hook()));
        let patch = Patch::Merge(json!({"spec": {"lifecycleHooks": {"preDrain": others}}}));
        machines.patch(&machine.name_any(), &PatchParams::default(), &patch).await?;
    }
    let guarding = ListParams::default().labels(&format!("{}={}", GUARD_LABEL.0, GUARD_LABEL.1));
    Api::<Pod>::namespaced(client.clone(), ETCD_NAMESPACE)
        .delete_collection(&DeleteParams::default(), &guarding)
        .await?;
    delete(&Api::<PodDisruptionBudget>::namespaced(client.clone(), ETCD_NAMESPACE), GUARD_BUDGET).await?;
    delete(&Api::<ClusterOperator>::all(client.clone()), ETCD_OPERATOR).await?;
    create_all(client, masters, is_strict).await?;
    // Last, so that an interrupted change is made again.
    delete(&maps(client), &Membership::key().name).await
}

/// Waits until every master is a member, if there are members, and the budget has counted every master's guard.
pub async fn until_guarded(client: &Client, masters: u16) -> Result<()> {
    if masters == 0 {
        return Ok(());
    }
    let budgets = Api::<PodDisruptionBudget>::namespaced(client.clone(), ETCD_NAMESPACE);
    let counted = async || {
        let budget = budgets.get(GUARD_BUDGET).await?.status.unwrap_or_default();
        let healthy = budget.current_healthy;
        ensure!(healthy >= masters.into() && budget.disruptions_allowed == 1, "{healthy} of {masters} are");
        let voters = membership(client).await?.map_or(masters.into(), |it| it.voters().count());
        ensure!(voters == usize::from(masters), "{voters} of {masters} masters are members");
        Ok(())
    };
    wait::until("the etcd guard pods are ready", counted).await
}

fn maps(client: &Client) -> Api<ConfigMap> {
    Api::namespaced(client.clone(), SETTINGS_NAMESPACE)
}

async fn membership(client: &Client) -> Result<Option<Membership>> {
    Ok(maps(client).get_opt(&Membership::key().name).await?.as_ref().and_then(Membership::read))
}

async fn delete<K: Object>(api: &Api<K>, name: &str) -> Result<()> {
    match api.delete(name, &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        deleted => deleted.map(drop).with_context(|| format!("cannot delete {} {name}", K::kind(&()))),
    }
}

fn guard_labels() -> BTreeMap<String, String> {
    [(GUARD_LABEL.0.into(), GUARD_LABEL.1.into())].into()
}

fn guard_selector() -> LabelSelector {
    LabelSelector { match_labels: Some(guard_labels()), match_expressions: None }
}

fn guard_budget(masters: u16) -> PodDisruptionBudget {
    let spec = PodDisruptionBudgetSpec {
        selector: Some(guard_selector()),
        min_available: Some(IntOrString::Int(i32::from(masters) - 1)),
        unhealthy_pod_eviction_policy: Some("AlwaysAllow".into()),
        max_unavailable: None,
    };
    PodDisruptionBudget { metadata: named(GUARD_BUDGET), spec: Some(spec), status: None }
}

/// No two guards share a master, so an evicted one's successor is Pending until a master is free for it:
/// the same one uncordoned, or its replacement. Drains would pass over a DaemonSet's pods.
fn guards(masters: u16) -> Deployment {
    let apart = PodAffinityTerm {
        label_selector: Some(guard_selector()),
        topology_key: HOSTNAME_LABEL.into(),
        ..PodAffinityTerm::default()
    };
    let tolerate = |(key, effect): (&str, &str)| Toleration {
        key: Some(key.into()),
        operator: Some("Exists".into()),
        effect: Some(effect.into()),
        ..Toleration::default()
    };
    let tolerated = [
        (keys::ROLE_MASTER, "NoSchedule"),
        (keys::ROLE_CONTROL_PLANE, "NoSchedule"),
        ("node.kubernetes.io/not-ready", "NoExecute"),
        ("node.kubernetes.io/unreachable", "NoExecute"),
    ];
    let guard = Container { name: "guard".into(), image: Some(GUARD_IMAGE.into()), ..Container::default() };
    let pod = PodSpec {
        containers: vec![guard],
        node_selector: Some([(keys::ROLE_MASTER.into(), String::new())].into()),
        tolerations: Some(tolerated.map(tolerate).into()),
        affinity: Some(Affinity {
            pod_anti_affinity: Some(PodAntiAffinity {
                required_during_scheduling_ignored_during_execution: Some(vec![apart]),
                ..PodAntiAffinity::default()
            }),
            ..Affinity::default()
        }),
        priority_class_name: Some("system-cluster-critical".into()),
        termination_grace_period_seconds: Some(3),
        ..PodSpec::default()
    };
    let labelled = ObjectMeta { labels: Some(guard_labels()), ..ObjectMeta::default() };
    let spec = DeploymentSpec {
        replicas: Some(masters.into()),
        selector: guard_selector(),
        template: PodTemplateSpec { metadata: Some(labelled), spec: Some(pod) },
        ..DeploymentSpec::default()
    };
    Deployment { metadata: named(GUARD), spec: Some(spec), status: None }
}
