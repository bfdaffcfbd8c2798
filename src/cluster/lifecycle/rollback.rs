//! Puts a cluster's programs back as they were before an `up` that has failed.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use itertools::Itertools;
use strum::VariantArray;

use super::launch::Launcher;
use crate::cluster::{control_plane::process::Program, local::Cluster};

/// Records which programs were running before `up`, and which of them `up` has since ended or restarted.
pub struct Rollback<'a> {
    cluster: &'a Cluster,
    found_running: BTreeSet<Program>,
    /// The programs that `up` has ended in order to restart them.
    restarted: BTreeSet<Program>,
    /// The programs that `up` is trying with new arguments, which are not saved in the cluster's `fauxmetal.json` yet.
    on_trial: BTreeSet<Program>,
}

impl<'a> Rollback<'a> {
    pub fn begin(cluster: &'a Cluster) -> Self {
        let found_running = cluster.processes().filter(|it| it.is_running()).map(|it| it.program).collect();
        Self { cluster, found_running, restarted: BTreeSet::new(), on_trial: BTreeSet::new() }
    }

    /// Ends programs that `up` will start again.
    pub async fn end_for_restart(&mut self, programs: &[Program]) -> Result<()> {
        self.restarted.extend(programs);
        self.cluster.end_programs(programs).await
    }

    /// Ends programs that `up` will start with other arguments.
    pub async fn end_for_trial(&mut self, programs: &[Program]) -> Result<()> {
        self.on_trial.extend(programs);
        self.end_for_restart(programs).await
    }

    /// Accepts the programs' new arguments, so that `undo` does not restart the programs with their old ones. Call this
    /// once the new arguments work and are saved in the cluster's record.
    pub fn accept_trial(&mut self) {
        self.on_trial.clear();
    }

    /// Removes from `found_running` the programs that have since ended by themselves, and returns whether there were
    /// any. This is needed because a program that was killed just before `up` looks as if it were running until the
    /// kernel has closed its locked pid file.
    pub fn forget_ended(&mut self) -> bool {
        let before = self.found_running.len();
        self.found_running.retain(|it| self.restarted.contains(it) || self.cluster.process(*it).is_running());
        self.found_running.len() < before
    }

    /// Makes the programs that ran before `up` run again, with the arguments in the cluster's record, and stops all
    /// other programs.
    pub async fn undo(mut self) -> Result<()> {
        self.forget_ended();
        self.cluster.end_programs(&self.on_trial.iter().copied().collect_vec()).await?;
        let resumed = self.start_those_found().await.context("cannot start the cluster as it was before");
        let others = Program::VARIANTS.iter().copied().filter(|it| !self.found_running.contains(it)).collect_vec();
        self.cluster.stop_programs(&others).await.and(resumed)
    }

    async fn start_those_found(&self) -> Result<()> {
        if self.found_running.iter().all(|it| self.cluster.process(*it).is_running()) {
            return Ok(());
        }
        let record = self.cluster.record()?;
        let binaries = record.binaries().await?;
        let launcher = Launcher::new(self.cluster, binaries, record.ports, record.flags);
        launcher.control_plane().await?;
        if self.found_running.contains(&Program::Emulator) { launcher.emulator().await } else { Ok(()) }
    }
}
