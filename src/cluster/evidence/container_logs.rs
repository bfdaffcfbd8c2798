//! Saves the logs of every container that ran as a real process: the log of its latest run, and that of the run before.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::Result;
use futures::{StreamExt, stream};
use itertools::chain;
use k8s_openapi::api::core::v1::Pod;
use kube::Client;

use crate::{
    api::meta::{Meta, ObjectKey},
    backends::containers::{Folder, logs::Run},
    cluster::{local::Cluster, progress::warn_unless},
    diagnose::journal::history::History,
    model::{artifacts::LogName, container_id, pod::PodExt},
    system::log,
};

const LOGS_AT_ONCE: usize = 16;

/// Saves the logs of the containers on stub Nodes, which have no VM. It reads the cluster's files, so it works while a
/// Node, the emulator or the API server is down.
pub fn save_from_stubs(cluster: &Cluster, pods: &[Pod], history: Option<&History>, artifacts: &Path) {
    // The pods are taken from the journal too, in case the API server has not answered. If two pods have the same name,
    // the later pod's logs are saved.
    let journaled = history.into_iter().flat_map(|history| history.pods.iter());
    let journaled = journaled.map(|life| (life.key.clone(), life.uid.as_str()));
    let uids: BTreeMap<_, _> = chain(journaled, pods.iter().map(|pod| (pod.key(), pod.id()))).collect();
    for (pod, uid) in uids {
        warn_unless(&format!("save the logs of pod {pod}"), save_stored(cluster, &pod, uid, artifacts));
    }
}

fn save_stored(cluster: &Cluster, pod: &ObjectKey, uid: &str, artifacts: &Path) -> Result<()> {
    for (container, log) in Folder::of_cluster(&cluster.folder)?.logs_of(uid)? {
        for run in [Run::Latest, Run::Previous] {
            let name = LogName { pod: pod.clone(), container: container.clone(), is_previous: run == Run::Previous };
            log.text(run)?.map(|text| write(artifacts, &name, &text)).transpose()?;
        }
    }
    Ok(())
}

/// Saves the logs of the containers that run under a real kubelet. These logs can be read only by asking that kubelet.
pub async fn save_from_kubelets(client: &Client, pods: &[Pod], artifacts: &Path) {
    let mut names = Vec::new();
    for pod in pods {
        let ephemeral = pod.status.iter().flat_map(|status| status.ephemeral_container_statuses.iter().flatten());
        for container in chain(pod.container_statuses(), ephemeral) {
            let is_real = container.container_id.as_ref().is_some_and(|id| !id.starts_with(container_id::SIMULATED));
            if is_real && container_id::of_process(container).is_none() {
                let runs = chain([false], (container.restart_count > 0).then_some(true));
                let name = |is_previous| LogName { pod: pod.key(), container: container.name.clone(), is_previous };
                names.extend(runs.map(name));
            }
        }
    }
    let save = async |name: LogName| {
        let saved = log::of_container(client, &name, None).await.and_then(|text| write(artifacts, &name, &text));
        warn_unless(&format!("save {}", name.path().display()), saved);
    };
    stream::iter(names).for_each_concurrent(LOGS_AT_ONCE, save).await;
}

fn write(artifacts: &Path, name: &LogName, text: &[u8]) -> Result<()> {
    let path = artifacts.join(name.path());
    path.parent().map(fs::create_dir_all).transpose()?;
    Ok(fs::write(path, text)?)
}
