//! `fauxmetal exec`: runs a command against a throw-away cluster, and then checks the cluster.
//!
//! The command's processes end even if `exec` is killed, and so does the cluster unless `--keep` is given.

mod artifacts;
pub mod cleanup;
mod descendants;
mod idle_images;
mod signals;

use std::{
    env,
    ffi::OsString,
    os::unix::process::ExitStatusExt,
    path::{self, PathBuf},
    process::{ExitCode, ExitStatus},
};

use anyhow::{Context, Result, anyhow, bail};
use futures::FutureExt;
use tokio::process::Command;

use self::{artifacts::Artifacts, cleanup::CleanupProcess, signals::Signals};
use super::{
    check,
    output::{self, Exit},
    target::TargetCluster,
    up,
};
use crate::cluster::{Cluster, ClusterName, Home, progress};

#[derive(Debug, clap::Args)]
#[group(id = "exec")]
pub struct Args {
    /// Leave the cluster running afterwards
    #[arg(long)]
    keep: bool,
    /// Save the logs, journal, timeline, JUnit file and objects in this folder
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
    let options = args.up.options()?;
    let artifacts = args.artifacts.map(Artifacts::prepare).transpose()?;
    let cluster = Home::from_env()?.cluster(name.unwrap_or_else(|| ClusterName::random("exec")));
    let cluster = if args.keep { cluster } else { cluster.throwaway() };
    let mut signals = Signals::listen()?;

    // The cleanup process starts after the cluster's name is reserved, and before there is anything to leave behind.
    let reservation = cluster.reserve()?;
    let mut cleanup = CleanupProcess::start(&cluster, args.keep)?;
    if let Err(error) = reservation.up(&options, signals.next().map(|_| ())).await {
        cleanup.cancel().await;
        return Err(error);
    }

    let ran = run_command(&cluster, &args.command, &mut cleanup, &mut signals).await;
    let checked = match &ran {
        Ok(_) if !signals.any_received() => tokio::select! {
            checked = check_cluster(&cluster, &args.check, artifacts.as_ref()) => checked,
            _ = signals.next() => Err(anyhow!("interrupted during the check")),
        },
        Ok(_) => Err(anyhow!("interrupted, so the cluster was not checked")),
        Err(_) => Ok(()),
    };
    if let Some(artifacts) = artifacts {
        artifacts.collect(&cluster).await;
    }
    if ran.as_ref().is_ok_and(|status| !status.success()) {
        idle_images::note(&cluster).iter().for_each(|note| progress::note(note));
    }
    let cleaned = cleanup.clean_up().await;
    if args.keep {
        let (status, down) = (cluster.command_line("status"), cluster.command_line("down"));
        progress::note(&format!("Cluster {} is kept: see `{status}`, and remove it with `{down}`.", cluster.name()));
    }

    // Each failure is printed, and the first decides the exit code.
    let errors = [ran.and_then(ensure_success), checked, cleaned].into_iter().filter_map(Result::err);
    let codes: Vec<_> = errors.map(|error| output::report(&error)).collect();
    codes.first().map_or(Ok(()), |code| Err(Exit(*code).into()))
}

/// Checks the cluster. The report goes to stderr, because stdout is reserved for the user's command.
async fn check_cluster(cluster: &Cluster, options: &check::Options, artifacts: Option<&Artifacts>) -> Result<()> {
    let report = check::judge(&TargetCluster::Ours(cluster.clone()), options).await?;
    progress::note(report.to_string().trim_end());
    if let Some(artifacts) = artifacts {
        artifacts.save_junit(&report);
    }
    options.write_junit(&report)?;
    check::verdict(&report)
}

async fn run_command(
    cluster: &Cluster,
    words: &[OsString],
    cleanup: &mut CleanupProcess,
    signals: &mut Signals,
) -> Result<ExitStatus> {
    let [program, arguments @ ..] = words else { bail!("name a command after --") };
    let mut command = Command::new(program);
    command.args(arguments).envs(environment(cluster).await?);
    let mut child = cleanup.spawn(&mut command).await.with_context(|| format!("cannot run {}", program.display()))?;
    loop {
        tokio::select! {
            status = child.wait() => {
                cleanup.forget_command().await;
                return Ok(status?);
            }
            signal = signals.next() => if !signals::reaches_the_command_anyway(signal) {
                cleanup.descendants().signal(signal);
            },
        }
    }
}

async fn environment(cluster: &Cluster) -> Result<Vec<(&'static str, OsString)>> {
    let inherited = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let folders = [cluster.link_tools().await?].into_iter().chain(env::split_paths(&inherited));
    let mut variables = vec![
        ("KUBECONFIG", cluster.kubeconfig().into()),
        ("FAUXMETAL_NAME", cluster.name().as_str().into()),
        ("PATH", env::join_paths(folders).context("cannot put the cluster's folder on PATH")?),
    ];
    // These paths are made absolute, so that they mean the same after a `cd`.
    for variable in ["FAUXMETAL_HOME", "FAUXMETAL_CACHE"] {
        if let Some(folder) = env::var_os(variable).filter(|folder| !folder.is_empty()) {
            variables.push((variable, path::absolute(folder)?.into()));
        }
    }
    Ok(variables)
}

/// Turns a failure of the command into an error with the exit code that a shell would report.
fn ensure_success(status: ExitStatus) -> Result<()> {
    if status.success() {
        return Ok(());
    }
    progress::note(&format!("The command failed ({status})."));
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Err(Exit(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)).into())
}
