//! Records every version of some objects, so that a test can check the order of their changes, or that a forbidden
//! state never occurred.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::ensure;
use futures::StreamExt;
use itertools::Itertools;
use kube::runtime::watcher;
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::eventually;

/// One version of an object.
#[derive(Clone, Debug)]
pub struct Seen<K> {
    pub object: K,
    /// Whether the watch reported this version as deleted.
    pub deleted: bool,
}

pub struct Recorder<K> {
    seen: Arc<Mutex<Vec<Seen<K>>>>,
    watch: JoinHandle<()>,
}

impl<K> Recorder<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    /// Records the objects as they are, and returns once no later change can be missed.
    pub async fn start(api: Api<K>) -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (listed, ready) = oneshot::channel();
        let (log, mut listed) = (Arc::clone(&seen), Some(listed));
        let watch = tokio::spawn(async move {
            let mut events = watcher(api, watcher::Config::default()).boxed();
            while let Some(event) = events.next().await {
                let (object, deleted) = match event {
                    Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => (object, false),
                    Ok(watcher::Event::Delete(object)) => (object, true),
                    Ok(watcher::Event::InitDone) => {
                        listed.take().map(|listed| listed.send(()));
                        continue;
                    }
                    Ok(watcher::Event::Init) => continue,
                    // The watch is retried at a short, fixed interval without back-off, so that it misses little after
                    // a restart of the API server.
                    Err(_) => {
                        tokio::time::sleep(Duration::from_millis(100)).await;
                        continue;
                    }
                };
                log.lock().unwrap().push(Seen { object, deleted });
            }
        });
        let ready = tokio::time::timeout(super::wait::timeout(), ready).await;
        ready.expect("the objects cannot be listed").unwrap();
        Self { seen, watch }
    }

    /// All that was seen so far, in order. The watch may lag: call `until` or `until_deleted` first.
    pub fn seen(&self) -> Vec<Seen<K>> {
        self.seen.lock().unwrap().clone()
    }

    /// The values that one aspect of an object went through, without repeats.
    pub fn history<T: PartialEq>(&self, name: &str, aspect: impl Fn(&K) -> T) -> Vec<T> {
        let versions = self.seen().into_iter().filter(|seen| seen.object.name_any() == name);
        versions.map(|seen| aspect(&seen.object)).dedup().collect()
    }

    /// Waits for a version of the object for which `holds` returns true, and returns the first one.
    pub async fn until(&self, name: &str, what: &str, holds: impl Fn(&Seen<K>) -> bool) -> K {
        eventually(&format!("the watch shows that {name} {what}"), async || {
            let versions = self.seen().into_iter().filter(|seen| seen.object.name_any() == name).collect_vec();
            let found = versions.iter().find(|seen| holds(seen));
            ensure!(found.is_some(), "it was last {:?}", versions.last());
            Ok(found.unwrap().object.clone())
        })
        .await
    }

    /// Waits for the object's deletion, and gives its last version.
    pub async fn until_deleted(&self, name: &str) -> K {
        self.until(name, "is deleted", |seen| seen.deleted).await
    }
}

impl<K> Drop for Recorder<K> {
    fn drop(&mut self) {
        self.watch.abort();
    }
}
