//! Checking a cluster, with all that can be known of it from here.

use std::time::Duration;

use anyhow::Result;

use super::{local::Cluster, process::Program, progress};
use crate::{
    api::duration,
    audit::{Report, RuleName, check::Check},
    engine::Source,
    explain::{self, Addressing, Answer, Subject, SubjectKind},
};

pub const DEFAULT_SETTLE: &str = "30s";

#[derive(Clone, Copy)]
pub struct CheckOptions<'a> {
    pub settle: Duration,
    pub allowed: &'a [RuleName],
    /// A cluster from `up --strict` is checked so anyway.
    pub is_strict: bool,
}

/// Waits for the cluster to settle, and judges it. One of `ours` has a journal and VMs to judge too.
pub async fn run(
    source: &Source,
    ours: Option<&Cluster>,
    CheckOptions { settle, allowed, is_strict }: CheckOptions<'_>,
) -> Result<Report> {
    let journal = ours.map(Cluster::journal);
    let is_recording = ours.is_some_and(|cluster| cluster.process(Program::Emulator).is_running());
    let is_strict = is_strict || ours.map(Cluster::record).transpose()?.is_some_and(|record| record.flags.strict);
    let settle = if matches!(source, Source::Dump(_)) { Duration::ZERO } else { settle };
    let vms = &|| ours.map_or(Ok(Vec::new()), Cluster::vms);
    let check = Check { source, journal: journal.as_deref(), is_recording, vms, settle, allowed, is_strict };
    let on_wait = |work: &str| progress::note(&format!("Waiting up to {}: {work}", duration::format(settle)));
    let mut report = check.run(on_wait).await?;

    if report.has_stuck_machines() {
        // This reads more kinds than the rules do, and the verdict stands without it.
        match explain::snapshot(source).await {
            Ok(snapshot) => report.explain_stuck_machines(|name| {
                let why = explain::why_in(&snapshot.view(source.now()), &Subject::new(SubjectKind::Machine, name))?;
                Some(Answer::new(&why, &Addressing::default()).to_string().trim_end().to_owned())
            }),
            Err(error) => progress::note(&format!("warning: cannot tell why Machines are stuck: {error}")),
        }
    }
    Ok(report)
}
