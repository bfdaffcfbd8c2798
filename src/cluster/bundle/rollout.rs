//! Waits until an operator's Deployments are available, and says what they wait for or why they crash.

use std::time::Duration;

use anyhow::{Result, bail};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::{Deployment, ReplicaSet},
    core::v1::{Pod, Service},
    discovery::v1::EndpointSlice,
};
use kube::{Api, Client, api::ListParams};
use tokio::time::{Instant, sleep};

use crate::{
    api::{
        duration,
        meta::{Meta, ObjectKey},
    },
    cluster::{crashes, local::Cluster, progress},
    controllers::olm::components::service_name,
    diagnose::{check::Finding, why},
    engine::Source,
    model::{container_id, object::untyped_api, pod::PodExt},
};

/// If a rollout takes longer than this, the user is told what it waits for.
const QUIET_TIME: Duration = Duration::from_secs(15);
/// The wait for a Deployment fails once a container has been restarted this many times and has crashed again.
const MOST_RESTARTS: i32 = 2;
/// Crashes do not end the wait before this time has passed. When the cluster's simulated delays are short (see
/// `--pace`), an operator's first restarts take only a moment, and an object that it needs may still be on its way.
const CRASH_TIME: Duration = Duration::from_secs(5);
/// A container without a readiness probe is ready as soon as it starts, so it must run this long to show that it does
/// not crash at once. Its start time is rounded down to whole seconds, so the wait may be up to a second shorter.
const UNPROBED_TIME: Duration = Duration::from_secs(2);
/// The annotation by which a Deployment and its newest ReplicaSet are matched.
const REVISION: &str = "deployment.kubernetes.io/revision";

/// A Deployment will not become available, because one of its containers keeps crashing.
#[derive(Debug, thiserror::Error)]
#[error("Deployment {deployment} does not start: {}\n{}", finding.message, finding.details().to_string().trim_end())]
pub struct CrashLoop {
    deployment: ObjectKey,
    finding: Finding,
}

pub async fn until_available(
    cluster: &Cluster,
    client: &Client,
    namespace: &str,
    name: &str,
    timeout: Duration,
) -> Result<()> {
    let _step = progress::step(format!("Waiting until Deployment {namespace}/{name} is available"));
    let (started, mut has_spoken) = (Instant::now(), false);
    loop {
        let deployment = Api::<Deployment>::namespaced(client.clone(), namespace).get(name).await?;
        if is_rolled_out(&deployment)
            && newest_pods(client, &deployment).await?.iter().all(has_lasted)
            && is_reachable(client, namespace, &service_name(name)).await?
        {
            return Ok(());
        }
        if started.elapsed() >= CRASH_TIME.min(timeout)
            && let Some(finding) = crash_loop(cluster, client, &deployment).await?
        {
            bail!(CrashLoop { deployment: deployment.key(), finding });
        }
        if started.elapsed() >= timeout {
            let (waited, waits) = (duration::format(timeout), waits(client, &deployment).await?);
            bail!("Deployment {namespace}/{name} is not available after {waited}:{waits}");
        }
        if started.elapsed() >= QUIET_TIME && !has_spoken {
            progress::note(&format!(
                "Deployment {} is still waiting:{}",
                deployment.key(),
                waits(client, &deployment).await?
            ));
            has_spoken = true;
        }
        sleep(Duration::from_millis(100)).await;
    }
}

/// Whether a rollout is complete, as `oc rollout status` judges it.
fn is_rolled_out(Deployment { metadata, spec, status }: &Deployment) -> bool {
    let (wanted, status) =
        (spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1), status.clone().unwrap_or_default());
    let counts = [status.replicas, status.updated_replicas, status.available_replicas];
    status.observed_generation >= metadata.generation && counts.iter().all(|count| count.unwrap_or_default() == wanted)
}

/// Lists the pods of the Deployment's current template. The pods of an earlier template are left out, since the upgrade
/// may be meant to fix their crashes.
async fn newest_pods(client: &Client, deployment: &Deployment) -> Result<Vec<Pod>> {
    let (namespace, all) = (deployment.key().namespace, ListParams::default());
    if deployment.status.as_ref().and_then(|status| status.observed_generation) < deployment.metadata.generation {
        return Ok(Vec::new());
    }
    let sets = untyped_api::<ReplicaSet>(client, &namespace).list(&all).await?.items;
    let Some(newest) = sets
        .iter()
        .find(|set| is_controlled_by(*set, deployment) && set.annotation(REVISION) == deployment.annotation(REVISION))
    else {
        return Ok(Vec::new());
    };
    let mut pods = Api::<Pod>::namespaced(client.clone(), &namespace).list(&all).await?.items;
    pods.retain(|pod| is_controlled_by(pod, newest) && !pod.is_deleting());
    Ok(pods)
}

fn is_controlled_by(object: &impl Meta, owner: &impl Meta) -> bool {
    object.controller().is_some_and(|controller| controller.uid == owner.id())
}

/// Whether each of the pod's containers that runs a real process either has a readiness probe, or has been running for
/// `UNPROBED_TIME`. Simulated containers always pass.
fn has_lasted(pod: &Pod) -> bool {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    containers.filter(|container| container.readiness_probe.is_none()).all(|container| {
        let status = pod.container_statuses().find(|status| status.name == container.name);
        status.filter(|status| container_id::of_process(status).is_some()).is_none_or(|status| {
            let since = status.state.as_ref().and_then(|state| state.running.as_ref()?.started_at.as_ref());
            since.is_some_and(|since| duration::between(since.0, Timestamp::now()) >= UNPROBED_TIME)
        })
    })
}

/// Finds a container of the Deployment that is in a crash loop, as `check` judges it, and has been restarted at least
/// `MOST_RESTARTS` times.
async fn crash_loop(cluster: &Cluster, client: &Client, deployment: &Deployment) -> Result<Option<Finding>> {
    let mut suspects = newest_pods(client, deployment).await?;
    suspects.retain(|pod| {
        pod.container_statuses()
            .any(|it| it.restart_count >= MOST_RESTARTS && it.state.iter().all(|it| it.running.is_none()))
    });
    if suspects.is_empty() {
        return Ok(None);
    }
    let findings = crashes::read(&Source::Cluster(client.clone()), Some(cluster)).await?;
    Ok(findings
        .into_iter()
        .find(|finding| finding.objects.iter().any(|it| suspects.iter().any(|pod| pod.id() == it.uid))))
}

/// Whether the Service has a ready endpoint. A Service that does not exist counts as reachable. Endpoints become ready
/// a moment after their pods, and until then a call to a webhook would still fail.
async fn is_reachable(client: &Client, namespace: &str, service: &str) -> Result<bool> {
    if untyped_api::<Service>(client, namespace).get_metadata_opt(service).await?.is_none() {
        return Ok(true);
    }
    let of_service = ListParams::default().labels(&format!("kubernetes.io/service-name={service}"));
    let slices = Api::<EndpointSlice>::namespaced(client.clone(), namespace).list(&of_service).await?;
    Ok(slices.iter().flat_map(|slice| &slice.endpoints).any(|it| it.conditions.iter().any(|it| it.ready == Some(true))))
}

async fn waits(client: &Client, deployment: &Deployment) -> Result<String> {
    let snapshot = why::snapshot(&Source::Cluster(client.clone())).await?;
    let waits = why::deployment_waits(&snapshot.view(Timestamp::now()), deployment);
    let lines = waits.iter().map(|reason| format!("\n  {}", reason.message)).join("");
    Ok(if lines.is_empty() { " its pods are being replaced".to_owned() } else { lines })
}
