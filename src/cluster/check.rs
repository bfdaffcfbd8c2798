//! Runs `check` on a cluster. For a cluster from `up`, it also uses the journal, VMs and flags in the cluster's folder.

use std::time::Duration;

use anyhow::Result;

use super::{control_plane::process::Program, crashes, local::Cluster, progress};
use crate::{
    api::duration,
    diagnose::{
        check::{Check, Finding, Report, RuleName},
        why::{self, Addressing, Answer, Subject, SubjectKind},
    },
    engine::Source,
    model::text,
};

pub const DEFAULT_SETTLE: &str = "30s";

#[derive(Clone, Copy)]
pub struct CheckOptions<'a> {
    pub settle: Duration,
    pub allowed: &'a [RuleName],
    /// Whether warnings fail the check too. They always do on a cluster from `up --strict`.
    pub is_strict: bool,
    /// Whether to judge only what has happened since the latest restore of a snapshot, so that earlier tests on the
    /// same cluster do not count.
    pub is_since_restore: bool,
}

/// Waits for the cluster's work in progress to end, and applies the rules of `check` to the cluster. `ours` is given
/// for a cluster from `up`, whose journal and VMs are judged too. If `source` is a folder that `exec` or `explore` has
/// saved, the journal and the VMs are read from there.
pub async fn run(
    source: &Source,
    ours: Option<&Cluster>,
    CheckOptions { settle, allowed, is_strict, is_since_restore }: CheckOptions<'_>,
) -> Result<Report> {
    ours.map_or(Ok(()), Cluster::ensure_no_restore_is_unfinished)?;
    let journal = ours.map(Cluster::journal);
    let is_recording = ours.is_some_and(|cluster| cluster.process(Program::Emulator).is_running());
    let index = source.saved_run().and_then(|run| run.index.as_ref());
    let is_strict = is_strict
        || index.is_some_and(|index| index.strict)
        || ours.map(Cluster::record).transpose()?.is_some_and(|record| record.flags.strict);
    let settle = if matches!(source, Source::Dump(_)) { Duration::ZERO } else { settle };
    let vms = &|| index.map_or_else(|| ours.map(Cluster::vms).transpose(), |index| Ok(index.vms.clone()));
    let check =
        Check { source, journal: journal.as_deref(), is_recording, vms, settle, allowed, is_strict, is_since_restore };
    let on_wait = |work: &str| {
        progress::note(&format!("Waiting up to {}: {}", duration::format(settle), text::one_line(work)));
    };
    let mut report = check.run(on_wait).await?;

    // The next two steps only add detail to the findings. They read more from the cluster than the rules do, so they
    // may fail although the check worked. Such a failure gives only a warning.
    if let Err(error) = explain_machines(source, report.findings_mut()).await {
        progress::note(&format!("warning: cannot tell why Machines are waiting: {}", text::one_line(error)));
    }
    if let Err(error) = crashes::add_last_lines(source, report.findings_mut()).await {
        progress::note(&format!("warning: cannot read the containers' last lines: {}", text::one_line(error)));
    }
    Ok(report)
}

/// Adds the `why` command's explanation to each finding about a waiting Machine.
async fn explain_machines(source: &Source, mut findings: Vec<&mut Finding>) -> kube::Result<()> {
    findings.retain(|finding| finding.waiting_machine().is_some());
    if findings.is_empty() {
        return Ok(());
    }
    let snapshot = why::snapshot(source).await?;
    let view = snapshot.view(source.now());
    for finding in findings {
        let subject = finding.waiting_machine().map(|name| Subject::new(SubjectKind::Machine, name));
        if let Some(why) = subject.and_then(|subject| why::why_in(&view, &subject)) {
            finding.why = Some(Answer::new(&why, &Addressing::default()).to_string().trim_end().to_owned());
        }
    }
    Ok(())
}
