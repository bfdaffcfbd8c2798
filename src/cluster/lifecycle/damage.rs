//! Noticing that a cluster's files have been lost, or cannot be written.

use std::{fs, path::Path};

use anyhow::{Result, bail};

use super::disk;
use crate::{
    cluster::{
        control_plane::{pki, process::Program},
        folder::paths::{ETCD_FOLDER, RECORD_FILE},
        local::Cluster,
    },
    diagnose::journal,
};

impl Cluster {
    /// Whether the folder holds a cluster's files, but has lost the record file that marks it as a cluster.
    pub fn has_lost_its_record(&self) -> bool {
        !self.exists() && self.folder.join(pki::EMULATOR_KUBECONFIG).is_file()
    }

    /// Fails if a cluster whose first `up` has finished has since lost a file that `up` cannot create again.
    ///
    /// etcd would not fail by itself: without its files it begins a new, empty database.
    pub fn ensure_nothing_is_lost(&self) -> Result<()> {
        let has_content = |path: &Path| path.metadata().is_ok_and(|file| file.len() > 0);
        let has_file = |file: &str| has_content(&self.folder.join(file));
        let etcd = self.folder.join(ETCD_FOLDER);
        let mut logs = fs::read_dir(etcd.join("member/wal")).into_iter().flatten().flatten().map(|entry| entry.path());
        let has_log = logs.any(|file| file.extension().is_some_and(|ending| ending == "wal") && has_content(&file));

        let (loss, path) = if !self.exists() {
            ("its record", self.folder.join(RECORD_FILE))
        } else if !has_log || !has_content(&etcd.join("member/snap/db")) {
            ("etcd's data, which holds all of its objects", etcd)
        } else if let Some(file) = pki::IRREPLACEABLE_FILES.into_iter().find(|file| !has_file(file)) {
            ("a key or certificate", self.folder.join(file))
        } else {
            return Ok(());
        };
        bail!(
            "cluster {} has lost {loss}: {} is missing or incomplete; put it back, or start afresh after `{}`",
            self.name,
            path.display(),
            self.command_line("down")
        )
    }

    /// What is wrong with the cluster's files, for `status`.
    pub fn file_problems(&self) -> Vec<String> {
        let is_installed = self.record().is_ok_and(|record| record.installed);
        let lost = is_installed.then(|| self.ensure_nothing_is_lost().err()).flatten();
        let full = disk::ensure_free(&self.folder, disk::RUNNING_CLUSTER).err();
        let journal = is_installed.then(|| self.journal_problem()).flatten();
        lost.into_iter().chain(full).map(|error| format!("{error:#}")).chain(journal).collect()
    }

    /// If the emulator is running but is not writing its journal, returns the reason.
    pub fn journal_problem(&self) -> Option<String> {
        let path = self.journal();
        if !self.process(Program::Emulator).is_running() {
            return None;
        }
        if journal::is_interrupted(&path) {
            return Some(format!(
                "the journal {} cannot be written (is the disk full?), so `check` will miss what happens now; \
                 it resumes by itself once it can",
                path.display()
            ));
        }
        let (stop, up) = (self.command_line("stop"), self.command_line("up"));
        match journal::is_readable(&path) {
            Ok(true) => None,
            Ok(false) => Some(format!("there is no journal; `{stop}` and then `{up}` begin one")),
            Err(error) => Some(format!("{error:#}")),
        }
    }
}
