//! Waits for a starting cluster's API server and objects to become ready, and gives up if there is no progress for too
//! long.

use std::{
    collections::{BTreeMap, HashSet},
    pin::pin,
    time::Duration,
};

use anyhow::Result;
use futures::StreamExt;
use itertools::Itertools;
use kube::{
    Client, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    cluster::progress,
    engine::{Kind, Object, RawObject},
};

/// How long to wait without any progress. It is long, because CI machines are overloaded.
pub const STALL_TIMEOUT: Duration = Duration::from_mins(3);

#[derive(Debug, thiserror::Error)]
#[error("gave up waiting until {what}: {state}")]
pub struct TimedOut {
    what: String,
    state: String,
}

/// Repeats `attempt` until it succeeds.
pub async fn until<T>(what: &str, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let mut state = "there is no answer".to_owned();
    let repeat = async {
        loop {
            let asked = Instant::now();
            match attempt().await {
                Ok(value) => return value,
                Err(error) => state = error.root_cause().to_string(),
            }
            // The slower the answer, the longer the pause. A slow answer means a busy machine, whose CPU time is better
            // left to the work that we are waiting for.
            sleep((asked.elapsed() * 2).clamp(Duration::from_millis(25), Duration::from_millis(200))).await;
        }
    };
    let outcome = timeout(STALL_TIMEOUT, repeat).await;
    Ok(outcome.map_err(|_| TimedOut { what: what.to_owned(), state })?)
}

/// Whether one object is as the caller wants it.
pub enum Readiness {
    Irrelevant,
    /// The object is not ready yet, and the text describes its state.
    Pending(String),
    Done,
}

/// Watches objects until `readiness` has reported `total` of them as done. An empty `namespace` means all namespaces.
/// Fails if no further object becomes done within `stall_timeout`.
pub async fn until_all<K: Object>(
    client: &Client,
    namespace: &str,
    what: &str,
    total: usize,
    stall_timeout: Duration,
    readiness: impl Fn(&K) -> Readiness,
) -> Result<()> {
    if total == 0 {
        return Ok(());
    }
    let bar = progress::count(format!("Waiting until {what}"), total);
    let api = Kind::of::<K>().api::<RawObject>(client, namespace);
    let mut objects = pin!(watcher(api, watcher::Config::default()).default_backoff().applied_objects());
    let (mut done, mut pending) = (HashSet::new(), BTreeMap::new());
    let mut deadline = Instant::now() + stall_timeout;
    while done.len() < total {
        let Ok(Some(next)) = timeout_at(deadline, objects.next()).await else {
            let examples = pending.iter().take(5).map(|(name, state)| format!("; {name} is {state}")).join("");
            let state = format!("{} of {total} are{examples}", done.len());
            return Err(TimedOut { what: what.to_owned(), state }.into());
        };
        // Errors are skipped: the watch retries by itself, and an object that cannot be decoded was not created by us.
        let Ok(Ok(object)) = next.map(|raw| raw.decode_strictly::<K>()) else { continue };
        match readiness(&object) {
            Readiness::Irrelevant => {}
            Readiness::Pending(state) => drop(pending.insert(object.name_any(), state)),
            Readiness::Done => {
                pending.remove(&object.name_any());
                if done.insert(object.name_any()) {
                    bar.inc(1);
                    deadline = Instant::now() + stall_timeout;
                }
            }
        }
    }
    Ok(())
}

/// Waits until one of the API server's health probes, such as `/readyz`, succeeds.
pub async fn until_api_server_passes(client: &kube::Client, probe: &str) -> Result<()> {
    let ask = async || Ok(client.request_text(http::Request::get(probe).body(Vec::new())?).await.map(drop)?);
    until("the API server is ready", ask).await
}
