//! Checking a cluster, with all that can be known of it from here.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;

use super::{local::Cluster, process::Program, progress};
use crate::{
    api::duration,
    audit::{Report, RuleName, check::Check},
    engine::Snapshot,
    explain::{self, Answer, Subject, SubjectKind},
};

pub const DEFAULT_SETTLE: &str = "30s";

/// Waits for the cluster to settle, and judges it. One of `ours` has a journal and VMs to judge too.
pub async fn run(client: &Client, ours: Option<&Cluster>, settle: Duration, allowed: &[RuleName]) -> Result<Report> {
    let journal = ours.map(Cluster::journal);
    let is_recording = ours.is_some_and(|cluster| cluster.process(Program::Emulator).is_running());
    let vms = &|| ours.map_or(Ok(Vec::new()), Cluster::vms);
    let check = Check { client, journal: journal.as_deref(), is_recording, vms, settle, allowed };
    let on_wait = |work: &str| progress::note(&format!("Waiting up to {}: {work}", duration::format(settle)));
    let mut report = check.run(on_wait).await?;

    if report.has_stuck_machines() {
        // This reads more kinds than the rules do, and the verdict stands without it.
        let mut watches = explain::watches();
        watches.retain(|watch| !watch.kind.is::<Secret>());
        match Snapshot::take(client, &watches).await {
            Ok(snapshot) => report.explain_stuck_machines(|name| {
                let machine = Subject::new(SubjectKind::Machine, name.to_owned());
                Some(
                    Answer::new(&explain::why_in(&snapshot.view(Timestamp::now()), &machine)?, &[])
                        .to_string()
                        .trim_end()
                        .to_owned(),
                )
            }),
            Err(error) => progress::note(&format!("warning: cannot tell why Machines are stuck: {error}")),
        }
    }
    Ok(report)
}
