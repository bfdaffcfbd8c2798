//! Ends a run: saves its artifacts, removes its cluster, and prints a summary of what went wrong.

use std::{
    os::unix::process::ExitStatusExt,
    process::{ExitCode, ExitStatus},
};

use anyhow::{Error, Result};
use futures::FutureExt;
use itertools::{Itertools, chain};

use super::session::Session;
use crate::{
    cli::{
        output::{self, CheckFailed, Exit},
        target::TargetCluster,
    },
    cluster::{
        Cluster,
        bundle::CrashLoop,
        evidence::{Artifacts, Summary},
        progress::{self, warn_unless},
    },
    diagnose::why::Addressing,
    model::text,
};

/// The error for a user's command that has exited without success.
#[derive(Debug, thiserror::Error)]
#[error("The command failed ({0}).")]
pub struct CommandFailed(pub ExitStatus);

/// Ends a session (a throw-away cluster and the commands that ran against it), and reports its `failures`. The first
/// failure decides the exit code.
pub async fn conclude(
    mut session: Session,
    mut failures: Vec<Error>,
    artifacts: Option<Artifacts>,
    keep: bool,
) -> Result<()> {
    let cluster = session.cluster().clone();
    // The artifacts of a failed run are saved even without `--artifacts`, since the failure may not happen again.
    let has_failed_on_cluster = !failures.is_empty() && cluster.exists();
    let in_home = || warn_unless("save the artifacts", Artifacts::in_home(cluster.name().as_str()));
    let artifacts = artifacts.or_else(|| has_failed_on_cluster.then(in_home).flatten());

    let mut summary = Summary::default();
    if cluster.exists() {
        let give_up = session.out_of_patience().shared();
        if let Some(artifacts) = &artifacts {
            artifacts.save(&cluster, give_up.clone()).await;
        }
        if has_failed_on_cluster {
            let addressing =
                if keep { TargetCluster::Ours(cluster.clone()).addressing() } else { Addressing::default() };
            summary =
                tokio::select! { summary = Summary::of(&cluster, &addressing) => summary, () = give_up => summary };
        }
    }
    if failures.iter().any(|failure| failure.is::<CrashLoop>()) {
        summary = summary.without_crashes();
    }
    let saved = artifacts.as_ref().filter(|_| cluster.exists());
    let saved = saved.map(|artifacts| where_to_look(artifacts, has_failed_on_cluster));
    failures.extend(session.end().await.err());

    if !failures.is_empty() {
        let screen = format!("{summary}\n{}\n", failures.iter().map(words).join("\n"));
        artifacts.iter().for_each(|artifacts| artifacts.save_summary(screen.trim_start()));
        progress::note(screen.trim_end());
    }
    chain(saved, (keep && cluster.exists()).then(|| how_to_reach(&cluster))).for_each(|line| progress::note(&line));
    failures.first().map_or(Ok(()), |first| Err(Exit(exit_code(first)).into()))
}

/// Returns the message that is printed for a failure.
pub fn words(failure: &Error) -> String {
    match failure.downcast_ref::<CommandFailed>() {
        Some(failed) => failed.to_string(),
        None if failure.is::<CheckFailed>() => "The check failed.".to_owned(),
        None => output::error_text(failure),
    }
}

/// Returns the exit code for a failure. If the user's command has failed, this is the code that a shell would report.
fn exit_code(failure: &Error) -> ExitCode {
    let Some(CommandFailed(status)) = failure.downcast_ref() else { return output::exit_code(failure) };
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

fn where_to_look(artifacts: &Artifacts, has_failed: bool) -> String {
    let folder = artifacts.folder().to_string_lossy();
    let next = format!(" Start with `fauxmetal why --from {}`.", text::shell_word(&folder));
    format!("The artifacts are in {folder}.{}", if has_failed { next.as_str() } else { "" })
}

fn how_to_reach(cluster: &Cluster) -> String {
    let (status, down) = (cluster.command_line("status"), cluster.command_line("down"));
    format!("Cluster {} is kept: see `{status}`, and remove it with `{down}`.", cluster.name())
}
