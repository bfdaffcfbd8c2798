//! Finds the containers that crash, and the last lines of their logs.

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Node, Pod};
use kube::{Api, Client, api::LogParams};
use tokio::time::timeout;

use super::{local::Cluster, log};
use crate::{
    api::{keys, meta::Meta},
    diagnose::check::{self, Finding},
    engine::{Snapshot, Source, Watch},
    model::{container_id, pod::PodExt},
};

/// How many lines of a log are read. They are enough to include the panic message that comes before a Go stack dump.
const LOG_LINES: i64 = 2000;
/// How long to wait for a log, since a Node that is down does not answer.
const LOG_TIMEOUT: Duration = Duration::from_secs(5);
const LOGS_AT_ONCE: usize = 16;
/// `why` reads no more logs than this, so that it stays quick in a cluster where everything crashes.
const MOST_LOGS: usize = 64;

/// Finds the containers that `check` would report as crashing right now, without waiting for the cluster to settle.
pub async fn read(source: &Source, ours: Option<&Cluster>) -> Result<Vec<Finding>> {
    let mut findings = check::crashing_containers(source, ours.map(Cluster::journal).as_deref()).await?;
    add_last_lines(source, findings.iter_mut().collect()).await?;
    Ok(findings)
}

/// Gives each finding about a container the end of its log, or else its termination message.
pub async fn add_last_lines(source: &Source, mut findings: Vec<&mut Finding>) -> Result<()> {
    findings.retain(|finding| finding.container.is_some());
    if findings.is_empty() {
        return Ok(());
    }
    let pods = source.list(&Watch::of::<Pod>()).await?.items;
    let mut reads = Vec::new();
    for finding in findings {
        let pod = pods.iter().find(|pod| finding.objects.iter().any(|it| it.uid == pod.id()));
        let Some(pod) = pod.and_then(|pod| pod.decode::<Pod>().ok()) else { continue };
        reads.push(async move {
            let said = last_words(source, &pod, finding.container.as_deref().unwrap_or_default()).await;
            finding.last_lines = said.iter().flat_map(|text| log::last_lines(text)).map(String::from).collect();
        });
    }
    stream::iter(reads).buffer_unordered(LOGS_AT_ONCE).count().await;
    Ok(())
}

/// Fills in missing termination messages in the snapshot of a live cluster, so that `why` can tell why a container
/// failed. In each pod, the first failed container without a message gets the last line of its log.
pub async fn add_last_words(source: &Source, snapshot: &mut Snapshot) {
    let Source::Cluster(client) = source else { return };
    let view = snapshot.view(source.now());
    let is_on_stub = |pod: &Pod| {
        pod.node_name()
            .and_then(|name| view.named::<Node>(name))
            .is_some_and(|it| it.label(keys::BACKEND) == Some("stub"))
    };
    let mut silent = Vec::new();
    for pod in view.all::<Pod>() {
        let ran = pod.container_statuses().filter(|it| !is_on_stub(pod) || container_id::of_process(it).is_some());
        let mut failed =
            ran.filter(|it| !it.ready && end_of(it).is_some_and(|end| end.exit_code != 0 && end.message.is_none()));
        silent.extend(failed.next().map(|container| (pod.clone(), container.name.clone())));
    }
    let completed = silent.into_iter().take(MOST_LOGS).map(async |(mut pod, name)| {
        let is_previous = status_of(&pod, &name)?.state.as_ref()?.terminated.is_none();
        let log = read_log(client, &pod, &name, is_previous).await?;
        let status = pod.status.as_mut()?;
        let mut containers = status.init_container_statuses.iter_mut().chain(&mut status.container_statuses).flatten();
        let container = containers.find(|it| it.name == name)?;
        let state = if is_previous { &mut container.last_state } else { &mut container.state };
        state.as_mut()?.terminated.as_mut()?.message = log::last_lines(&log).last().map(str::to_owned);
        Some(pod)
    });
    let completed: Vec<_> = stream::iter(completed).buffer_unordered(LOGS_AT_ONCE).collect().await;
    completed.into_iter().flatten().for_each(|pod| _ = snapshot.put(pod));
}

/// Returns how a container has ended, or else how its previous run did.
fn end_of(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    [&container.state, &container.last_state].into_iter().find_map(|state| state.as_ref()?.terminated.as_ref())
}

fn status_of<'a>(pod: &'a Pod, name: &str) -> Option<&'a ContainerStatus> {
    pod.container_statuses().find(|container| container.name == name)
}

async fn last_words(source: &Source, pod: &Pod, name: &str) -> Option<String> {
    let ContainerStatus { state, last_state, .. } = status_of(pod, name)?;
    let [present, earlier] = [state, last_state].map(|state| state.as_ref()?.terminated.as_ref());
    let logged = match source {
        Source::Cluster(client) => read_log(client, pod, name, present.is_none()).await,
        Source::Dump(_) => None,
    };
    logged.filter(|log| !log.trim().is_empty()).or_else(|| present.or(earlier)?.message.clone())
}

async fn read_log(client: &Client, pod: &Pod, container: &str, previous: bool) -> Option<String> {
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.key().namespace);
    let container = Some(container.to_owned());
    let params = LogParams { container, previous, tail_lines: Some(LOG_LINES), ..LogParams::default() };
    // The log is read as a stream, because it need not be UTF-8, which `Api::logs` requires.
    let read = async {
        let mut bytes = Vec::new();
        let log = pods.log_stream(pod.short_name(), &params).await.ok()?;
        futures::io::copy_buf(log, &mut bytes).await.ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    };
    timeout(LOG_TIMEOUT, read).await.ok()?
}
