//! Reads what a container wrote before it ended.

use futures::{StreamExt, stream};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Node, Pod};

use crate::{
    api::{keys, meta::Meta},
    engine::{Snapshot, Source, View},
    model::{artifacts::LogName, container_id, pod::PodExt},
    system::log,
};

/// How many lines of a log are read. They are enough to include the panic message that comes before a Go stack dump.
const LOG_LINES: i64 = 2000;
const LOGS_AT_ONCE: usize = 16;
/// `why` reads no more logs than this, so that it stays quick in a cluster where everything crashes.
const MOST_LOGS: usize = 64;

/// Fills in missing termination messages in the snapshot, so that `why` can tell why a container
/// failed. In each pod, the first failed container without a message gets the last line of its log.
pub(super) async fn add(snapshot: &mut Snapshot, source: &Source) {
    let silent = silent_failures(&snapshot.view(source.now()));
    let reads = silent.into_iter().take(MOST_LOGS).map(|(pod, name)| with_last_line(source, pod, name)).collect_vec();
    let completed: Vec<_> = stream::iter(reads).buffer_unordered(LOGS_AT_ONCE).collect().await;
    completed.into_iter().flatten().for_each(|pod| _ = snapshot.put(pod));
}

/// Lists the pods with a container that ran a real process and failed without a termination message. Each pod comes
/// with that container's name.
fn silent_failures(view: &View) -> Vec<(Pod, String)> {
    let failure = |pod: &Pod| {
        let node = pod.node_name().and_then(|name| view.named::<Node>(name));
        let is_on_stub = node.is_some_and(|node| node.label(keys::BACKEND) == Some("stub"));
        let mut ran = pod.container_statuses().filter(|it| !is_on_stub || container_id::of_process(it).is_some());
        let failed =
            ran.find(|it| !it.ready && end_of(it).is_some_and(|end| end.exit_code != 0 && end.message.is_none()));
        failed.map(|container| (pod.clone(), container.name.clone()))
    };
    view.all().into_iter().filter_map(failure).collect()
}

async fn with_last_line(source: &Source, mut pod: Pod, name: String) -> Option<Pod> {
    let is_previous = status_of(&pod, &name)?.state.as_ref()?.terminated.is_none();
    let log = log_of_last_end(source, &pod, &name).await?;
    let status = pod.status.as_mut()?;
    let mut containers = status.init_container_statuses.iter_mut().chain(&mut status.container_statuses).flatten();
    let container = containers.find(|it| it.name == name)?;
    let state = if is_previous { &mut container.last_state } else { &mut container.state };
    state.as_mut()?.terminated.as_mut()?.message = log::last_lines(&log).last().map(str::to_owned);
    Some(pod)
}

/// Returns how a container has ended, or else how its previous run did.
fn end_of(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    [&container.state, &container.last_state].into_iter().find_map(|state| state.as_ref()?.terminated.as_ref())
}

fn status_of<'a>(pod: &'a Pod, name: &str) -> Option<&'a ContainerStatus> {
    pod.container_statuses().find(|container| container.name == name)
}

/// Returns the end of the log of a container's last run that has ended, or else its termination message.
pub async fn of(source: &Source, pod: &Pod, name: &str) -> Option<String> {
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
        // In a run's artifacts, the logs were saved a moment later than the Pod object. If the container was restarted
        // in between, its latest log may still be empty, and the log that we want was saved as the previous log.
        Source::Dump(dump) => {
            let logs = &dump.run.as_ref()?.logs;
            let latest = logs.get(&name(false)).filter(|log| state.running.is_none() && !log.is_empty());
            latest.or(logs.get(&name(true))).cloned()
        }
    }
}
