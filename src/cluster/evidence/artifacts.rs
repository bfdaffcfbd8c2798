//! Saves a cluster's objects, journal and logs in a folder. Commands such as `why` and `check` can later read that
//! folder with `--from`, in place of the cluster.

use std::{
    cmp::Reverse,
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::{Itertools, chain};
use jiff::Timestamp;
use strum::VariantArray;
use tokio::time::timeout;

use super::{container_logs, objects::Objects};
use crate::{
    cluster::{
        control_plane::process::Program,
        folder::paths,
        local::Cluster,
        progress::{self, warn_unless},
    },
    diagnose::{
        check::Report,
        journal::{self, history::History},
        requests,
        timeline::{Chart, Timeline, html},
    },
    model::artifacts::{INDEX_FILE, Index, JOURNAL_FILES, OBJECTS_FILE, POD_LOGS_FOLDER, REQUEST_FILES},
};

const JUNIT_FILE: &str = "junit.xml";
const SUMMARY_FILE: &str = "summary.txt";
const TIMELINE_TEXT: &str = "timeline.txt";
const TIMELINE_PAGE: &str = "timeline.html";
const VM_LOGS_FOLDER: &str = "logs/vms";

/// How long all requests to the API server may take together.
const API_TIMEOUT: Duration = Duration::from_mins(2);
/// How many failed runs have their artifacts (saved objects, journal and logs) kept in fauxmetal's home folder.
const MOST_KEPT: usize = 10;

pub struct Artifacts {
    folder: PathBuf,
}

impl Artifacts {
    /// Creates the folder, so that an unwritable folder is reported now and not after a long run. An earlier run's
    /// files are removed, since they could be mistaken for this run's. Other files stay.
    pub fn prepare(folder: PathBuf) -> Result<Self> {
        let artifacts = Self { folder };
        let writable =
            fs::create_dir_all(artifacts.path("logs")).and_then(|()| tempfile::tempfile_in(artifacts.folder()));
        let cleared = writable.and_then(|_| artifacts.remove_earlier_run());
        cleared.with_context(|| format!("cannot write to {}", artifacts.folder.display()))?;
        Ok(artifacts)
    }

    /// Uses a folder for which `prepare` has already been called, possibly by another process. Nothing in it is
    /// removed.
    pub fn prepared(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Prepares a folder in fauxmetal's home, for a failed run that was given no `--artifacts`. The oldest such folders
    /// are removed, so that at most `MOST_KEPT` remain.
    pub fn in_home(name: &str) -> Result<Self> {
        let parent = paths::failed_runs()?;
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&parent);
        made.with_context(|| format!("cannot write to {}", parent.display()))?;
        for old in newest_first(&parent).into_iter().skip(MOST_KEPT - 1) {
            // This may fail because another run is removing the same folder.
            let _ = fs::remove_dir_all(old);
        }
        Self::prepare(parent.join(name))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn save_junit(&self, report: &Report) {
        warn_unless("save the JUnit file", report.junit().and_then(|xml| self.write(JUNIT_FILE, xml)));
    }

    /// Saves the summary that is printed at the end of the run.
    pub fn save_summary(&self, text: &str) {
        warn_unless("save the summary", self.write(SUMMARY_FILE, text));
    }

    /// Saves the objects, the journal, the pods' requests, the timeline and all logs. Once the future `give_up`
    /// completes, no more is asked of the API server, and what has been read so far is saved.
    pub async fn save(&self, cluster: &Cluster, give_up: impl Future<Output = ()>) {
        let _step = progress::step("Saving the artifacts");
        let mut objects = Objects::default();
        let asking = async {
            ensure!(cluster.has_api_server(), "the control plane is not running");
            let client = cluster.client().await?;
            objects.list(&client).await?;
            container_logs::save_from_kubelets(&client, &objects.pods(), &self.folder).await;
            Ok(())
        };
        let asked = tokio::select! {
            asked = timeout(API_TIMEOUT, asking) => asked.context("the API server does not answer").flatten(),
            () = give_up => Err(anyhow!("interrupted")),
        };
        warn_unless("save all objects", asked);

        // The files are read after the objects, so that the journal and the logs are at least as recent as the objects.
        let at = Timestamp::now();
        warn_unless("save the objects", self.save_objects(cluster, &objects, at));
        warn_unless("save the journal", self.copy_both_files(&cluster.journal(), JOURNAL_FILES));
        warn_unless("save the pods' requests", self.copy_both_files(&cluster.requests(), REQUEST_FILES));
        let mut history = warn_unless("read the journal", journal::read(&self.path(JOURNAL_FILES[1]))).flatten();
        if let Some(history) = &mut history {
            let requests = requests::read(&self.path(REQUEST_FILES[1]));
            history.requests = warn_unless("read the pods' requests", requests).unwrap_or_default();
            warn_unless("save the timeline", self.save_timeline(cluster, history, at));
        }
        container_logs::save_from_stubs(cluster, &objects.pods(), history.as_ref(), &self.folder);
        for process in cluster.processes() {
            let copied = self.copy_if_it_exists(process.log_file(), &log_of(process.program));
            warn_unless(&format!("save the log of {}", process.program), copied);
        }
        warn_unless("save the VMs' consoles", self.copy_consoles(cluster));
    }

    fn save_objects(&self, cluster: &Cluster, objects: &Objects, at: Timestamp) -> Result<()> {
        let is_strict = cluster.record().is_ok_and(|record| record.flags.strict);
        let index = Index::new(cluster.name().to_string(), at, is_strict, cluster.vms().ok(), objects.contents());
        self.write(INDEX_FILE, serde_json::to_vec_pretty(&index)?)?;
        self.write(OBJECTS_FILE, objects.to_yaml()?)
    }

    /// Copies both files of a rotated log: the older file and the current one.
    fn copy_both_files(&self, log: &Path, names: [&str; 2]) -> Result<()> {
        journal::files(log).iter().zip(names).try_for_each(|(original, name)| self.copy_if_it_exists(original, name))
    }

    fn save_timeline(&self, cluster: &Cluster, history: &History, end: Timestamp) -> Result<()> {
        self.write(TIMELINE_TEXT, Timeline::of(history, None)?.to_string())?;
        self.write(TIMELINE_PAGE, html::page(cluster.name().as_str(), &Chart::of(history, None)?, end)?)
    }

    fn copy_consoles(&self, cluster: &Cluster) -> Result<()> {
        let Some(vm_folder) = cluster.vm_folder()? else { return Ok(()) };
        cluster.vms()?.iter().try_for_each(|vm| {
            fs::create_dir_all(self.path(VM_LOGS_FOLDER))?;
            self.copy_if_it_exists(&vm_folder.console(vm), &format!("{VM_LOGS_FOLDER}/{}.log", vm.spec.node))
        })
    }

    fn remove_earlier_run(&self) -> io::Result<()> {
        // Whole folders are removed only if the index file shows that they are an earlier run's artifacts.
        if is_artifacts(&self.folder) {
            for folder in [POD_LOGS_FOLDER, VM_LOGS_FOLDER] {
                unless_missing(fs::remove_dir_all(self.path(folder)))?;
            }
        }
        let reports = [INDEX_FILE, OBJECTS_FILE, JUNIT_FILE, SUMMARY_FILE, TIMELINE_TEXT, TIMELINE_PAGE];
        let files = chain!(reports, JOURNAL_FILES, REQUEST_FILES);
        let mut files = chain(files.map(String::from), Program::VARIANTS.iter().copied().map(log_of));
        files.try_for_each(|file| unless_missing(fs::remove_file(self.path(&file))))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs::write(self.path(name), content)?)
    }

    fn copy_if_it_exists(&self, original: &Path, name: &str) -> Result<()> {
        if original.exists() {
            fs::copy(original, self.path(name))?;
        }
        Ok(())
    }
}

fn log_of(program: Program) -> String {
    format!("logs/{program}.log")
}

fn is_artifacts(folder: &Path) -> bool {
    fs::read_to_string(folder.join(INDEX_FILE)).is_ok_and(|json| Index::decode(&json).is_ok())
}

/// Lists the folders of artifacts that are directly in `parent`.
fn newest_first(parent: &Path) -> Vec<PathBuf> {
    let folders = fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path());
    let saved_at = |folder: &PathBuf| folder.join(INDEX_FILE).metadata().and_then(|index| index.modified()).ok();
    folders.filter(|folder| is_artifacts(folder)).sorted_by_cached_key(|folder| Reverse(saved_at(folder))).collect()
}

fn unless_missing(removed: io::Result<()>) -> io::Result<()> {
    removed.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use std::{fs::File, time::SystemTime};

    use super::*;

    fn fill(folder: &Path, files: &[&str]) {
        let index = Index::new("a".into(), Timestamp::UNIX_EPOCH, false, None, Default::default());
        for file in files {
            fs::create_dir_all(folder.join(file).parent().unwrap()).unwrap();
            fs::write(folder.join(file), serde_json::to_vec(&index).unwrap()).unwrap();
        }
    }

    #[test]
    fn only_an_earlier_runs_files_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let is_left_of = |files: &[&str]| {
            fill(folder.path(), files);
            Artifacts::prepare(folder.path().into()).unwrap();
            files.iter().map(|file| folder.path().join(file).exists()).collect_vec()
        };
        assert_eq!(is_left_of(&["logs/pods/mine.log", "junit.xml"]), [true, false]);
        let earlier = [INDEX_FILE, "logs/pods/a/b/c.log", "logs/etcd.log", "journal.jsonl.1", "logs/tests.log"];
        assert_eq!(is_left_of(&earlier), [false, false, false, false, true]);
    }

    #[test]
    fn only_artifacts_count_among_the_kept_runs() {
        let parent = tempfile::tempdir().unwrap();
        fill(parent.path(), &["a/artifacts.json", "b/artifacts.json", "mine/notes.json"]);
        File::open(parent.path().join("a/artifacts.json")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert_eq!(newest_first(parent.path()), ["b", "a"].map(|name| parent.path().join(name)));
    }
}
