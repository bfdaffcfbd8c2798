//! The process that cleans up after an `exec` that was killed.
//!
//! It reads a pipe whose other end only `exec` holds, so it sees the end of input however `exec` ends.
//! Each line is the pid of the command, or empty once that has ended.

use std::{env, io, process::Stdio};

use anyhow::{Context, Result};
use rustix::process::Pid;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};
use uuid::Uuid;

use super::descendants::Descendants;
use crate::cluster::{Cluster, EXEC_ID_VARIABLE};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(long)]
    id: String,
    #[arg(long)]
    keep: bool,
}

/// What the cleanup process runs.
pub async fn run(cluster: &Cluster, args: Args) -> Result<()> {
    let last_line = io::stdin().lines().map_while(Result::ok).last();
    let command = last_line.and_then(|line| Pid::from_raw(line.parse().ok()?));
    clean_up(cluster, &mut Descendants { id: args.id, command }, args.keep).await
}

async fn clean_up(cluster: &Cluster, descendants: &mut Descendants, keep: bool) -> Result<()> {
    let killed = descendants.kill().await;
    if !keep {
        cluster.down().await?;
    }
    killed
}

/// The cleanup process, as `exec` sees it.
pub struct CleanupProcess {
    process: Child,
    cluster: Cluster,
    descendants: Descendants,
    keep: bool,
}

impl CleanupProcess {
    pub fn start(cluster: &Cluster, keep: bool) -> Result<Self> {
        let id = Uuid::new_v4().to_string();
        let mut command = Command::new(env::current_exe().context("cannot find this program")?);
        command.args(["exec-cleanup", "--name", cluster.name().as_str(), "--id", &id]).args(keep.then_some("--keep"));
        // It must survive a signal to `exec`'s process group, and the cleanup of an outer `exec` that runs this one.
        command.process_group(0).env(EXEC_ID_VARIABLE, "");
        let process = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().context("cannot start a process")?;
        Ok(Self { process, cluster: cluster.clone(), descendants: Descendants { id, command: None }, keep })
    }

    pub fn descendants(&self) -> &Descendants {
        &self.descendants
    }

    /// Starts the command, and tells the cleanup process its pid.
    pub async fn spawn(&mut self, command: &mut Command) -> io::Result<Child> {
        let child = command.env(EXEC_ID_VARIABLE, &self.descendants.id).spawn()?;
        self.send_pid(child.id().and_then(|pid| Pid::from_raw(pid.cast_signed()))).await;
        Ok(child)
    }

    /// Call this when the command has ended, since its pid may then be reused.
    pub async fn forget_command(&mut self) {
        self.send_pid(None).await;
    }

    async fn send_pid(&mut self, command: Option<Pid>) {
        self.descendants.command = command;
        let line = command.map(|pid| pid.as_raw_nonzero().to_string()).unwrap_or_default() + "\n";
        if let Some(pipe) = &mut self.process.stdin {
            // If the cleanup process is gone, `exec` still cleans up when it ends normally.
            let _ = pipe.write_all(line.as_bytes()).await;
        }
    }

    /// Does now what the cleanup process would have done.
    pub async fn clean_up(mut self) -> Result<()> {
        let result = clean_up(&self.cluster, &mut self.descendants, self.keep).await;
        self.cancel().await;
        result
    }

    pub async fn cancel(mut self) {
        // It fails only if the process has ended already.
        let _ = self.process.kill().await;
    }
}
