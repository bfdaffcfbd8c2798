//! A throw-away cluster and the commands that run against it. Neither outlives this process, however it ends.

use std::{
    env,
    ffi::OsString,
    fs::File,
    path,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures::FutureExt;
use rustix::process::Signal;
use tokio::{
    process::{Child, Command},
    time::sleep,
};

use super::{
    cleanup::CleanupProcess,
    signals::{self, Signals},
};
use crate::cluster::{Cluster, ClusterName, Home, UpOptions, evidence::Artifacts};

/// How long the saving of artifacts may go on after a signal. A CI service that cancels a job sends several signals in
/// a row, so stopping at the next signal would lose the artifacts.
const EVIDENCE_GRACE: Duration = Duration::from_secs(5);

pub struct Session {
    cluster: Cluster,
    cleanup: CleanupProcess,
    signals: Signals,
}

impl Session {
    /// Creates a cluster, under a random name if none is given. The outer result is an error only if the set-up could
    /// not begin, for example because the name is taken.
    ///
    /// The inner result tells how the set-up went. After a failed set-up, the cluster stays as far as it got, so that
    /// its artifacts can be saved. The caller must [`end`](Self::end) the session either way.
    ///
    /// This also starts a separate cleanup process. If the current process is killed before it ends the session, the
    /// cleanup process saves the artifacts into `artifacts`.
    pub async fn start(
        name: Option<ClusterName>,
        options: &UpOptions,
        keep: bool,
        artifacts: Option<&Artifacts>,
    ) -> Result<(Self, Result<()>)> {
        let cluster = Home::from_env()?.cluster(name.unwrap_or_else(|| ClusterName::random("exec")));
        let cluster = if keep { cluster } else { cluster.throwaway() };
        let mut signals = Signals::listen()?;

        // The cleanup process starts after the name is reserved, so that it cannot remove another command's cluster. It
        // starts before the cluster is created, so that nothing is left behind if this process is killed.
        let reservation = cluster.reserve()?;
        let cleanup = CleanupProcess::start(&cluster, keep, artifacts)?;
        let set_up = reservation.up_or_leave(options, signals.next().map(drop)).await;
        Ok((Self { cluster, cleanup, signals }, set_up))
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn was_interrupted(&self) -> bool {
        self.signals.any_received()
    }

    /// Waits for the next signal that asks this process to end.
    pub async fn interrupt(&mut self) {
        self.signals.next().await;
    }

    /// Waits for the next signal, and then for `EVIDENCE_GRACE`. After that, the caller should stop gathering
    /// artifacts.
    pub async fn out_of_patience(&mut self) {
        self.interrupt().await;
        sleep(EVIDENCE_GRACE).await;
    }

    /// Runs a command against the cluster until it ends, and passes signals on to it.
    pub async fn run(&mut self, words: &[OsString]) -> Result<ExitStatus> {
        let mut child = self.spawn(words, None).await?;
        loop {
            tokio::select! {
                status = child.wait() => {
                    self.cleanup.forget_command().await;
                    return Ok(status?);
                }
                signal = self.signals.next() => if !signals::reaches_the_command_anyway(signal) {
                    self.cleanup.descendants().signal(signal);
                },
            }
        }
    }

    /// Starts a command against the cluster. If `output` is given, the command writes to that file and gets no input.
    /// Once the command has ended, call [`Self::forget_command`].
    pub async fn spawn(&mut self, words: &[OsString], output: Option<File>) -> Result<Child> {
        let [program, arguments @ ..] = words else { bail!("name a command after --") };
        let mut command = Command::new(program);
        command.args(arguments).envs(environment(&self.cluster).await?);
        if let Some(output) = output {
            command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        }
        self.cleanup.spawn(&mut command).await.with_context(|| format!("cannot run {}", program.display()))
    }

    pub async fn forget_command(&mut self) {
        self.cleanup.forget_command().await;
    }

    /// Sends a signal to every process that the user's commands have started.
    pub fn signal_commands(&self, signal: Signal) {
        self.cleanup.descendants().signal(signal);
    }

    pub async fn kill_commands(&mut self) -> Result<()> {
        self.cleanup.kill_descendants().await
    }

    /// Kills every process that the user's commands have started, and removes the cluster unless it is to be kept.
    pub async fn end(self) -> Result<()> {
        self.cleanup.clean_up().await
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
