//! `stop` and `down`. Both must work on a damaged cluster folder, since they are how a user recovers from the damage.

use std::{fs, io};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use strum::VariantArray;

use crate::{
    backends::containers::remove_tree,
    cluster::{
        control_plane::{orphans, process::Program},
        folder::paths::RECORD_FILE,
        local::Cluster,
    },
    system::durable,
};

impl Cluster {
    /// Ends the processes and keeps the data.
    pub async fn stop(&self) -> Result<()> {
        self.ensure_exists()?;
        let _lock = self.lock().await?;
        orphans::kill_unreachable(&self.folder).await?;
        self.stop_programs(Program::VARIANTS).await?;
        // This sync saves the end of the journal, and what pods have written to their volumes. etcd syncs its own
        // writes.
        durable::sync_file_system(&self.folder).context("cannot write the cluster's files to the disk")
    }

    /// Removes the processes and the data. Returns whether there was a cluster.
    pub async fn down(&self) -> Result<bool> {
        let had_orphans = orphans::kill_unreachable(&self.folder).await?;
        if !self.folder.is_dir() {
            return Ok(had_orphans);
        }
        let _lock = self.lock().await?;
        let existed = self.exists() || self.has_lost_its_record();
        self.remove().await?;
        Ok(existed || had_orphans)
    }

    /// Ends the given programs. If they are all of the cluster's programs, it also shuts the VMs down.
    pub async fn stop_programs(&self, programs: &[Program]) -> Result<()> {
        self.end_programs(programs).await?;
        if programs == Program::VARIANTS { self.shut_down_vms().await } else { Ok(()) }
    }

    /// Ends programs in the reverse order of starting.
    pub async fn end_programs(&self, programs: &[Program]) -> Result<()> {
        for &program in programs.iter().rev() {
            let process = self.process(program);
            match program {
                Program::Etcd | Program::Emulator => process.terminate().await?,
                // These programs are killed outright. They have no data to save, and the API server would wait a minute
                // for users' watches to end.
                Program::KubeApiserver | Program::KubeControllerManager | Program::KubeScheduler => {
                    process.kill().await?
                }
            }
        }
        Ok(())
    }

    pub async fn remove(&self) -> Result<()> {
        self.clear().await?;
        // The error is ignored. Removing the folder fails if it holds files that are not a cluster's, and those must
        // stay.
        let _ = fs::remove_dir(&self.folder);
        Ok(())
    }

    /// Kills the processes and removes the cluster's files. The folder itself stays, because the lock is held on it.
    pub async fn clear(&self) -> Result<()> {
        let is_cluster = self.exists() || self.has_lost_its_record();
        if is_cluster {
            try_join_all(self.processes().map(|process| async move { process.kill().await })).await?;
            self.remove_vms().await?;
        }
        let removed = if is_cluster { self.remove_files() } else { self.remove_unfinished_records() };
        removed.with_context(|| format!("cannot remove {}", self.folder.display()))
    }

    fn remove_files(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                remove_tree(&entry.path())?;
            } else if entry.file_name() != RECORD_FILE {
                fs::remove_file(entry.path())?;
            }
        }
        // `RECORD_FILE` marks the folder as a cluster. It is removed last, so that an interrupted removal can be
        // repeated.
        if self.exists() { fs::remove_file(self.folder.join(RECORD_FILE)) } else { Ok(()) }
    }

    fn remove_unfinished_records(&self) -> io::Result<()> {
        let entries = fs::read_dir(&self.folder)?.flatten();
        entries.filter(durable::is_unfinished).try_for_each(|entry| fs::remove_file(entry.path()))
    }
}
