//! Waits until a cluster has come to rest, so that it is worth saving.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::Client;
use tokio::time::{Instant, sleep};

use super::registry;
use crate::{
    api::{duration, meta::Meta},
    cluster::progress,
    diagnose::check,
    emulator::control::Remote,
    engine::{Source, Watch},
    model::{pod::PodExt, text},
    system::etcd::Etcd,
};

/// A cluster is at rest only if nobody has written an object for this long.
const QUIET: Duration = Duration::from_millis(300);

/// Waits until no work is in progress and no object is being written. After `limit`, it only warns about the work that
/// is still under way, since a stuck cluster may be just what the user wants to save.
pub async fn until_settled(client: &Client, etcd: &Etcd, emulator: &mut Remote, limit: Duration) -> Result<()> {
    let (started, mut has_told) = (Instant::now(), false);
    while !limit.is_zero() {
        let before = etcd.revision().await?;
        let work = unfinished_work(client).await?;
        sleep(QUIET).await;
        // The emulator is asked too, since a debounced planner can wait for longer than `QUIET` before it writes.
        let deferred = (!emulator.is_at_rest().await?).then(|| "the emulator has yet to act on a change".to_owned());
        let written = etcd.keys_written(&registry::everything(), before, etcd.revision().await?).await?;
        let written = written.into_iter().find(|key| !registry::is_background(key));
        let Some(work) = work.or(written.map(|key| format!("{key} is being written"))).or(deferred) else { break };
        if started.elapsed() >= limit {
            progress::note(&format!("warning: the cluster is saved with work in flight: {}", text::one_line(work)));
            break;
        }
        if !std::mem::replace(&mut has_told, true) {
            progress::note(&format!("Waiting up to {}: {}", duration::format(limit), text::one_line(work)));
        }
    }
    Ok(())
}

async fn unfinished_work(client: &Client) -> Result<Option<String>> {
    let source = Source::Cluster(client.clone());
    if let Some(work) = check::unblocked_work(&source).await?.into_iter().next() {
        return Ok(Some(work));
    }
    let pods = source.list(&Watch::of::<Pod>()).await?.items;
    let starting = pods.iter().flat_map(|pod| pod.decode::<Pod>()).find(is_starting);
    Ok(starting.map(|pod| format!("pod {} is starting", pod.key())))
}

/// Whether a scheduled pod has containers that are not ready yet. The pod's condition `Ready` is not used, since it is
/// also false for a running pod whose Node is lost.
fn is_starting(pod: &Pod) -> bool {
    let containers = pod.status.as_ref().and_then(|status| status.container_statuses.as_ref());
    let are_ready = containers.is_some_and(|containers| containers.iter().all(|container| container.ready));
    pod.node_name().is_some() && !pod.is_finished() && !pod.is_deleting() && !are_ready
}
