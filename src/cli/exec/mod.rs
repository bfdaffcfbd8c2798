//! `fauxmetal exec`: runs a command against a throw-away cluster, and then checks the cluster.
//!
//! The command's processes end even if `exec` is killed, and so does the cluster unless `--keep` is given.

pub mod cleanup;
mod descendants;
pub mod ending;
pub mod session;
mod signals;

use std::{ffi::OsString, path::PathBuf};

use anyhow::{Context, Error, Result, anyhow};

use self::{ending::CommandFailed, session::Session};
use super::{check, target::TargetCluster, up};
use crate::cluster::{Cluster, ClusterName, evidence::Artifacts, progress};

#[derive(Debug, clap::Args)]
#[group(id = "exec")]
pub struct Args {
    /// Leave the cluster running afterwards, also if its set-up fails
    #[arg(long)]
    keep: bool,
    /// Save the logs, journal, timeline, JUnit file and objects here, for other commands' `--from`
    #[arg(long, value_name = "DIR")]
    artifacts: Option<PathBuf>,
    #[command(flatten, next_help_heading = "The cluster")]
    up: up::Args,
    #[command(flatten, next_help_heading = "The check")]
    check: check::Options,
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND", help_heading = None::<&str>)]
    command: Vec<OsString>,
}

/// Runs `exec`. The cluster's `name` comes only from `--name`, never from the environment. Without it, the cluster gets
/// a random name.
pub async fn run(name: Option<ClusterName>, args: Args) -> Result<()> {
    let artifacts = args.artifacts.map(Artifacts::prepare).transpose();
    let artifacts = artifacts.context("choose another --artifacts")?;
    let started = async { Session::start(name, &args.up.options()?, args.keep, artifacts.as_ref()).await }.await;
    let (mut session, set_up) = started.inspect_err(|error| {
        artifacts.iter().for_each(|artifacts| artifacts.save_summary(&(ending::words(error) + "\n")));
    })?;
    let failures = match set_up {
        Ok(()) => run_and_check(&mut session, &args.command, &args.check, artifacts.as_ref()).await,
        Err(error) => vec![error],
    };
    ending::conclude(session, failures, artifacts, args.keep).await
}

/// Runs the command and then the check, and returns their failures.
async fn run_and_check(
    session: &mut Session,
    command: &[OsString],
    options: &check::Options,
    artifacts: Option<&Artifacts>,
) -> Vec<Error> {
    let status = match session.run(command).await {
        Ok(status) => status,
        Err(error) => return vec![error],
    };
    let cluster = session.cluster().clone();
    let checked = if session.was_interrupted() {
        Err(anyhow!("interrupted, so the cluster was not checked"))
    } else {
        tokio::select! {
            checked = check_cluster(&cluster, options, artifacts) => checked,
            () = session.interrupt() => Err(anyhow!("interrupted during the check")),
        }
    };
    let failed = (!status.success()).then(|| CommandFailed(status).into());
    failed.into_iter().chain(checked.err()).collect()
}

/// Checks the cluster. The report goes to stderr, because stdout is reserved for the user's command.
async fn check_cluster(cluster: &Cluster, options: &check::Options, artifacts: Option<&Artifacts>) -> Result<()> {
    let report = check::judge(&TargetCluster::Ours(cluster.clone()), options).await?;
    progress::note(report.to_string().trim_end());
    if let Some(artifacts) = artifacts {
        artifacts.save_junit(&report);
    }
    options.write_junit(|| report.junit())?;
    check::verdict(&report)
}
