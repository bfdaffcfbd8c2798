//! The process that saves the artifacts and cleans up after an `exec` that was killed.
//!
//! It reads a pipe whose other end only `exec` holds, so it sees the end of input however `exec` ends. Each line on the
//! pipe is the pid of the user's command, or is empty once that command has ended.

use std::{env, future, io, path::PathBuf, process::Stdio};

use anyhow::{Context, Result};
use rustix::process::Pid;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

use super::descendants::Descendants;
use crate::{
    cluster::{Cluster, EXEC_ID_VARIABLE, evidence::Artifacts},
    system::child::{self, Mark},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(long)]
    id: u64,
    #[arg(long)]
    keep: bool,
    #[arg(long, allow_hyphen_values = true)]
    artifacts: Option<PathBuf>,
}

/// The main function of the cleanup process. It waits until `exec` has ended, and then cleans up.
pub async fn run(cluster: &Cluster, args: Args) -> Result<()> {
    let last_line = io::stdin().lines().map_while(Result::ok).last();
    let command = last_line.and_then(|line| Pid::from_raw(line.parse().ok()?));
    let killed = Descendants { mark: Mark(args.id), command }.kill().await;
    if let Some(artifacts) = args.artifacts.map(Artifacts::prepared).filter(|_| cluster.exists()) {
        artifacts.save_summary("fauxmetal was killed.\n");
        artifacts.save(cluster, future::pending()).await;
    }
    remove_unless_kept(cluster, args.keep).await.and(killed)
}

async fn remove_unless_kept(cluster: &Cluster, keep: bool) -> Result<()> {
    // `keep` applies only if the cluster exists. A set-up that failed before creating the cluster has left only an
    // empty folder, which is removed.
    if !(keep && cluster.exists()) {
        cluster.down().await?;
    }
    Ok(())
}

/// The handle through which `exec` talks to its cleanup process.
pub struct CleanupProcess {
    process: Child,
    cluster: Cluster,
    descendants: Descendants,
    keep: bool,
}

impl CleanupProcess {
    pub fn start(cluster: &Cluster, keep: bool, artifacts: Option<&Artifacts>) -> Result<Self> {
        let mark = Mark::random();
        let mut command = Command::from(child::tool(env::current_exe().context("cannot find this program")?));
        command
            .args(["exec-cleanup", "--name", cluster.name().as_str(), "--id", &mark.to_string()])
            .args(keep.then_some("--keep"))
            .args(artifacts.into_iter().flat_map(|it| ["--artifacts".as_ref(), it.folder().as_os_str()]));
        // The cleanup process must survive a signal to `exec`'s process group, so it gets its own group. This `exec`
        // may itself be the command of another `exec`, which kills all of its command's processes when it ends. An
        // empty `EXEC_ID_VARIABLE` exempts the cleanup process from that.
        command.process_group(0).env(EXEC_ID_VARIABLE, "");
        let process = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().context("cannot start a process")?;
        Ok(Self { process, cluster: cluster.clone(), descendants: Descendants { mark, command: None }, keep })
    }

    pub fn descendants(&self) -> &Descendants {
        &self.descendants
    }

    /// Starts the command, and tells the cleanup process its pid.
    pub async fn spawn(&mut self, command: &mut Command) -> io::Result<Child> {
        self.descendants.mark.put_on(command.as_std_mut());
        let child = command.env(EXEC_ID_VARIABLE, self.descendants.mark.to_string()).spawn()?;
        self.send_pid(child.id().and_then(|pid| Pid::from_raw(pid.cast_signed()))).await;
        Ok(child)
    }

    /// Tells the cleanup process to forget the command's pid. Call this when the command has ended, since the pid may
    /// then be reused.
    pub async fn forget_command(&mut self) {
        self.send_pid(None).await;
    }

    async fn send_pid(&mut self, command: Option<Pid>) {
        self.descendants.command = command;
        let line = command.map(|pid| pid.as_raw_nonzero().to_string()).unwrap_or_default() + "\n";
        if let Some(pipe) = &mut self.process.stdin {
            // A failed write is ignored. It means that the cleanup process is gone, and `exec` still cleans up by
            // itself when it ends normally.
            let _ = pipe.write_all(line.as_bytes()).await;
        }
    }

    /// Kills every process that the user's commands have started so far.
    pub async fn kill_descendants(&mut self) -> Result<()> {
        let killed = self.descendants.kill().await;
        self.forget_command().await;
        killed
    }

    /// Cleans up in this process, and then ends the cleanup process, which is no longer needed.
    pub async fn clean_up(mut self) -> Result<()> {
        let killed = self.descendants.kill().await;
        let removed = remove_unless_kept(&self.cluster, self.keep).await;
        // Killing fails only if the process has ended already.
        let _ = self.process.kill().await;
        removed.and(killed)
    }
}
