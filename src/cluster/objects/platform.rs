//! What an installed OpenShift has beside the Machine API, as far as `oc`, operators and drains meet it.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        core::v1::{
            Affinity, Container, PodAffinityTerm, PodAntiAffinity, PodSpec, PodTemplateSpec, ServiceAccount, Toleration,
        },
        policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
        scheduling::v1::PriorityClass,
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::{Api, Client, api::ObjectMeta};

use super::create::{create, create_namespace, named};
use crate::{api::keys, cluster::wait};

pub const OPERATORS_NAMESPACE: &str = "openshift-operators";
const ETCD_NAMESPACE: &str = "openshift-etcd";
const GUARD: &str = "etcd-guard";
const GUARD_BUDGET: &str = "etcd-guard-pdb";

pub async fn create_all(client: &Client, masters: u16) -> Result<()> {
    // `oc debug node` gives it to its pod.
    let priority =
        PriorityClass { metadata: named("openshift-user-critical"), value: 1_000_000_000, ..PriorityClass::default() };
    let priorities = Api::all(client.clone());
    tokio::try_join!(
        create(&priorities, &priority),
        create_namespace(client, OPERATORS_NAMESPACE),
        create_etcd_guard(client, masters),
    )?;
    Ok(())
}

/// Waits until every master has its guard pod, and the budget has counted them.
pub async fn until_guarded(client: &Client, masters: u16) -> Result<()> {
    if masters == 0 {
        return Ok(());
    }
    let budgets = Api::<PodDisruptionBudget>::namespaced(client.clone(), ETCD_NAMESPACE);
    let counted = async || {
        let healthy = budgets.get(GUARD_BUDGET).await?.status.unwrap_or_default().current_healthy;
        ensure!(healthy >= masters.into(), "{healthy} of {masters} are");
        Ok(())
    };
    wait::until("the etcd guard pods are ready", counted).await
}

async fn create_etcd_guard(client: &Client, masters: u16) -> Result<()> {
    create_namespace(client, ETCD_NAMESPACE).await?;
    if masters > 0 {
        // The controller manager would make it too, but perhaps only after the first pods were refused.
        let account = ServiceAccount { metadata: named("default"), ..ServiceAccount::default() };
        create(&Api::namespaced(client.clone(), ETCD_NAMESPACE), &account).await?;
        create(&Api::namespaced(client.clone(), ETCD_NAMESPACE), &guard_budget(masters)).await?;
        create(&Api::namespaced(client.clone(), ETCD_NAMESPACE), &guards(masters)).await?;
    }
    Ok(())
}

fn guard_labels() -> BTreeMap<String, String> {
    [("app".into(), "guard".into())].into()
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
        topology_key: "kubernetes.io/hostname".into(),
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
    let guard = Container { name: "guard".into(), image: Some("fauxmetal.test/guard".into()), ..Container::default() };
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
