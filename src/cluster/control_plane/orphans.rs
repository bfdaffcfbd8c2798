//! Ending the processes of a cluster whose files were removed while it ran.
//!
//! The pid files of these processes are gone. But each process still has its pid file open as standard input, and
//! `/proc` shows that file's former path.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::process::{Signal, getpid, kill_process};
use strum::VariantArray;
use tokio::time::{sleep, timeout};

use super::process::{Program, pids_reading};
use crate::cluster::folder::paths::RECORD_FILE;

/// What `/proc` adds to the path of a file that has been removed.
const DELETED: &str = " (deleted)";
/// How often the emulator looks whether its cluster is still there.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Kills the processes whose pid files have been removed from `folder`. Returns whether there were any.
pub async fn kill_unreachable(folder: &Path) -> Result<bool> {
    kill_readers_of(&pid_files(&resolved(folder), DELETED)).await
}

/// Waits until the cluster's folder has been removed or moved away, and then kills the cluster's other processes. The
/// emulator calls this, and its working directory is that folder.
pub async fn kill_when_cluster_is_removed() -> Result<()> {
    let record = env::current_dir().context("cannot find the cluster's folder")?.join(RECORD_FILE);
    while !record.metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        sleep(LOOK_EVERY).await;
    }
    tracing::error!("{} is gone, so the cluster's processes end", record.display());
    let now_at = fs::read_link("/proc/self/cwd").context("cannot find the cluster's folder")?;
    let folder = now_at.to_str().and_then(|path| path.strip_suffix(DELETED)).map_or(&*now_at, Path::new);
    // The folder may still be being removed, so this looks for both existing and deleted pid files.
    kill_readers_of(&[pid_files(folder, ""), pid_files(folder, DELETED)].concat()).await.map(drop)
}

fn pid_files(folder: &Path, suffix: &str) -> Vec<PathBuf> {
    Program::VARIANTS.iter().map(|program| folder.join(program.pid_file() + suffix)).collect()
}

async fn kill_readers_of(files: &[PathBuf]) -> Result<bool> {
    let kill_all = async {
        let mut found_any = false;
        loop {
            let others = pids_reading(files).into_iter().filter(|pid| *pid != getpid());
            if others.filter(|pid| kill_process(*pid, Signal::KILL).is_ok()).count() == 0 {
                return found_any;
            }
            found_any = true;
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(Duration::from_secs(60), kill_all).await.context("a process of the removed cluster does not end")
}

/// The path without symbolic links, as `/proc` shows it. Its last parts need not exist.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
        Some((parent, name)) => resolved(parent).join(name),
        None => path.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::{super::process::Process, *};

    #[tokio::test]
    async fn only_a_process_whose_pid_file_is_gone_is_killed() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("cluster");
        let start_etcd = || {
            fs::create_dir(&folder).unwrap();
            let (process, mut sleep) = (Process::new(&folder, Program::Etcd), Command::new("sleep"));
            sleep.arg("60");
            process.start(sleep).unwrap();
            process
        };
        start_etcd();
        fs::remove_dir_all(&folder).unwrap();
        let successor = start_etcd();

        assert!(kill_unreachable(&folder).await.unwrap());
        assert!(!kill_unreachable(&folder).await.unwrap());
        assert!(successor.is_running());
        successor.kill().await.unwrap();
    }
}
