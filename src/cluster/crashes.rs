//! Finds the containers that crash, and the last lines of their logs.

use anyhow::Result;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;

use super::local::Cluster;
use crate::{
    api::meta::Meta,
    diagnose::{
        check::{self, Finding},
        why::last_words,
    },
    engine::{Source, Watch},
    system::log,
};

const LOGS_AT_ONCE: usize = 16;

/// Finds the containers that `check` would report as crashing right now, without waiting for the cluster's work in
/// progress to end.
pub async fn read(source: &Source, ours: Option<&Cluster>) -> Result<Vec<Finding>> {
    let mut findings = check::crashing_containers(source, ours.map(Cluster::journal).as_deref()).await?;
    add_last_lines(source, findings.iter_mut().collect()).await?;
    Ok(findings)
}

/// Adds to each finding about a container the last lines of that container's log, or else its termination message.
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
            let said = last_words::of(source, &pod, finding.container.as_deref().unwrap_or_default()).await;
            finding.last_lines = said.iter().flat_map(|text| log::last_lines(text)).map(String::from).collect();
        });
    }
    stream::iter(reads).buffer_unordered(LOGS_AT_ONCE).count().await;
    Ok(())
}
