//! Waiting until an operator's Deployments are available, and saying what they wait for.

use std::time::Duration;

use anyhow::{Result, bail};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Pod, Service},
    discovery::v1::EndpointSlice,
};
use kube::{Api, Client, api::ListParams};
use tokio::time::{Instant, sleep};

use super::serving::service_name;
use crate::{
    api::{duration, meta::Meta},
    cluster::progress,
    diagnose::why,
    engine::{Snapshot, Source, Watch},
    model::object::untyped_api,
};

/// If a rollout takes longer than this, the user is told what it waits for.
const QUIET_TIME: Duration = Duration::from_secs(15);

pub async fn until_available(client: &Client, namespace: &str, name: &str, timeout: Duration) -> Result<()> {
    let _step = progress::step(format!("Waiting until Deployment {namespace}/{name} is available"));
    let (started, mut has_spoken) = (Instant::now(), false);
    loop {
        let deployment = Api::<Deployment>::namespaced(client.clone(), namespace).get(name).await?;
        if is_rolled_out(&deployment) && is_reachable(client, namespace, &service_name(name)).await? {
            return Ok(());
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

/// Whether the Service, if it exists, has a ready endpoint. Endpoints become ready a moment after their pods, and until
/// then a call to a webhook would still fail.
async fn is_reachable(client: &Client, namespace: &str, service: &str) -> Result<bool> {
    if untyped_api::<Service>(client, namespace).get_metadata_opt(service).await?.is_none() {
        return Ok(true);
    }
    let of_service = ListParams::default().labels(&format!("kubernetes.io/service-name={service}"));
    let slices = Api::<EndpointSlice>::namespaced(client.clone(), namespace).list(&of_service).await?;
    Ok(slices.iter().flat_map(|slice| &slice.endpoints).any(|it| it.conditions.iter().any(|it| it.ready == Some(true))))
}

async fn waits(client: &Client, deployment: &Deployment) -> Result<String> {
    let snapshot = Snapshot::take(&Source::Cluster(client.clone()), &[Watch::of::<Pod>()]).await?;
    let waits = why::deployment_waits(&snapshot.view(Timestamp::now()), deployment);
    let lines = waits.iter().map(|reason| format!("\n  {}", reason.message)).join("");
    Ok(if lines.is_empty() { " its pods are being replaced".to_owned() } else { lines })
}
