//! Finds the containers that crash, and the last lines of their logs.

use anyhow::Result;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Node, Pod};

use super::{local::Cluster, log};
use crate::{
    api::{keys, meta::Meta},
    diagnose::check::{self, Finding},
    engine::{Snapshot, Source, Watch},
    model::{artifacts::LogName, container_id, pod::PodExt},
};

/// How many lines of a log are read. They are enough to include the panic message that comes before a Go stack dump.
const LOG_LINES: i64 = 2000;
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

/// Fills in missing termination messages in the snapshot, so that `why` can tell why a container
/// failed. In each pod, the first failed container without a message gets the last line of its log.
pub async fn add_last_words(source: &Source, snapshot: &mut Snapshot) {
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
        let log = log_of_last_end(source, &pod, &name).await?;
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
    let logged = log_of_last_end(source, pod, name).await;
    logged.filter(|log| !log.trim().is_empty()).or_else(|| end_of(status_of(pod, name)?)?.message.clone())
}

/// Reads the end of the log of the container's last run that has ended.
async fn log_of_last_end(source: &Source, pod: &Pod, container: &str) -> Option<String> {
    let state = status_of(pod, container)?.state.as_ref()?;
    let name = |is_previous| LogName { pod: pod.key(), container: container.to_owned(), is_previous };
    match source {
        Source::Cluster(client) => {
            let log = log::of_container(client, &name(state.terminated.is_none()), Some(LOG_LINES)).await.ok()?;
            Some(String::from_utf8_lossy(&log).into_owned())
        }
        // The logs were saved a moment after the pod. If the container was started again in between, its latest log may
        // still be empty, and the one that we want has become the previous one.
        Source::Dump(dump) => {
            let logs = &dump.run.as_ref()?.logs;
            let latest = logs.get(&name(false)).filter(|log| state.running.is_none() && !log.is_empty());
            latest.or(logs.get(&name(true))).cloned()
        }
    }
}
