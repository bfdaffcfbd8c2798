//! A cluster's background processes: starting them, finding them again and ending them.
//!
//! A process gets its own pid file, locked, as standard input. The lock then lasts exactly as long as the process, so a
//! pid is trusted only while its file is locked. A pid that has been reused after a crash or a reboot is never
//! signalled.

use std::convert::Infallible;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpgid, kill_process_group};
use serde::Serialize;
use strum::VariantArray;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::system::{child, log_limit};

const LOG_CHECK_PERIOD: Duration = Duration::from_secs(10);

/// What runs in a cluster, in the order of starting.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum, strum::Display, strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Program {
    Etcd,
    KubeApiserver,
    KubeControllerManager,
    KubeScheduler,
    Emulator,
}

impl Program {
    /// The programs whose version follows the version of OpenShift.
    pub const OF_KUBERNETES: [Self; 3] = [Self::KubeApiserver, Self::KubeControllerManager, Self::KubeScheduler];

    pub fn pid_file(self) -> String {
        format!("{self}.pid")
    }
}

/// When the emulator runs as a task inside a test's process, its pid file holds this prefix and then that process's
/// pid.
const TASK_OF: &str = "task of ";

/// One program of one cluster, running or not.
pub struct Process {
    pub program: Program,
    pid_file: PathBuf,
    log_file: PathBuf,
}

impl Process {
    pub fn new(folder: &Path, program: Program) -> Self {
        Self { program, pid_file: folder.join(program.pid_file()), log_file: folder.join(format!("{program}.log")) }
    }

    pub fn log_file(&self) -> &Path {
        &self.log_file
    }

    pub fn is_running(&self) -> bool {
        File::open(&self.pid_file).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// The pid, if the process is running.
    pub fn pid(&self) -> Option<Pid> {
        let text = fs::read_to_string(&self.pid_file).ok().filter(|_| self.is_running())?;
        if text.is_empty() {
            // The command that started the process was killed before it could write the pid, so we search `/proc`.
            let readers = pids_reading(&[self.pid_file.canonicalize().ok()?]);
            return readers.into_iter().find(|pid| getpgid(Some(*pid)) == Ok(*pid));
        }
        Pid::from_raw(text.trim().parse::<u32>().ok()?.try_into().ok()?)
    }

    /// If this program runs as a task inside another process, such as a test, returns the pid of that process.
    pub fn embedder(&self) -> Option<u32> {
        let pid = fs::read_to_string(&self.pid_file).ok()?.strip_prefix(TASK_OF)?.trim().parse().ok();
        pid.filter(|_| self.is_running())
    }

    /// Starts the process detached, so that it outlives this command and keeps none of its caller's pipes open.
    pub fn start(&self, mut command: Command) -> Result<()> {
        let spawn = |command: &mut Command| -> io::Result<()> {
            let (log, mut pid_file) = self.open_files()?;
            command.stdin(pid_file.try_clone()?).stdout(log.try_clone()?).stderr(log);
            child::detach(command);
            if self.program == Program::KubeControllerManager {
                // The process is forbidden to remove files, because the controller manager reclaims a hostPath volume
                // by removing that path from the machine that it runs on, which here is the user's.
                child::forbid_removals(command);
            }
            let mut child = command.spawn()?;
            if let Err(error) = writeln!(pid_file, "{}", child.id()) {
                // The pid could not be written, so the process is killed. The disk is probably full, and the process
                // would soon fail anyway.
                return child.kill().and(Err(error));
            }
            // A long-lived parent, such as a test, must reap the process, or it stays a zombie.
            thread::Builder::new().spawn(move || child.wait()).map(drop)
        };
        spawn(&mut command).with_context(|| format!("cannot start {}", command.get_program().display()))
    }

    /// Starts a process that the kernel kills when this thread ends, however that comes about.
    pub fn start_tied(&self, mut command: Command) -> Result<()> {
        child::end_with_thread(&mut command);
        self.start(command)
    }

    /// Runs `work` as a task on this thread's `LocalSet` instead of starting a process. The program then counts as
    /// running, but has no pid.
    pub fn start_as_task(&self, work: impl Future<Output = Result<()>> + 'static) -> Result<()> {
        let context = || format!("cannot start {}", self.program);
        let (mut log, mut pid_file) = self.open_files().with_context(context)?;
        writeln!(pid_file, "{TASK_OF}{}", std::process::id()).with_context(context)?;
        tokio::task::spawn_local(async move {
            if let Err(error) = work.await {
                let _ = writeln!(log, "error: {error:#}");
            }
            drop(pid_file);
        });
        Ok(())
    }

    /// Opens the log for appending. Also creates or empties the pid file, and locks it.
    fn open_files(&self) -> io::Result<(File, File)> {
        let log = File::options().create(true).append(true).open(&self.log_file)?;
        let pid_file = File::create(&self.pid_file)?;
        pid_file.lock()?;
        Ok((log, pid_file))
    }

    /// Asks the process to end, and kills it if it takes too long.
    pub async fn terminate(&self) -> Result<()> {
        self.signal(Signal::TERM)?;
        let _ = timeout(Duration::from_secs(10), self.ended()).await;
        self.kill().await
    }

    pub async fn kill(&self) -> Result<()> {
        self.signal(Signal::KILL)?;
        timeout(Duration::from_secs(60), self.ended()).await.with_context(|| {
            let (program, file) = (self.program, self.pid_file.display());
            format!("{program} does not end; kill the process that has {file} open")
        })
    }

    /// Waits until the process is no longer running.
    pub async fn ended(&self) {
        while self.is_running() {
            sleep(Duration::from_millis(20)).await;
        }
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        match self.pid().map(|pid| kill_process_group(pid, signal)) {
            None | Some(Ok(()) | Err(Errno::SRCH)) => Ok(()),
            Some(Err(error)) => Err(error).with_context(|| format!("cannot signal {}", self.program)),
        }
    }
}

/// Keeps the log of each program of the cluster in `folder` from growing without limit. Runs until it is dropped.
pub async fn limit_logs(folder: &Path) -> Infallible {
    loop {
        sleep(LOG_CHECK_PERIOD).await;
        for program in Program::VARIANTS {
            let log = Process::new(folder, *program).log_file;
            // An error is ignored, since the log may not exist yet, and the next round tries again.
            let _ = spawn_blocking(move || log_limit::shorten(&log)).await;
        }
    }
}

/// The processes whose standard input is one of these files, which must be named without symbolic links.
pub fn pids_reading(files: &[PathBuf]) -> Vec<Pid> {
    let link = |process: &Path, name: &str| fs::read_link(process.join(name)).ok();
    // Processes in other mount namespaces are left out, since the same path is another file there.
    let our_mounts = link(Path::new("/proc/self"), "ns/mnt");
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        let (pid, folder) = (Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?, entry.path());
        (files.contains(&link(&folder, "fd/0")?) && link(&folder, "ns/mnt") == our_mounts).then_some(pid)
    });
    processes.collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;

    use super::*;

    fn sleeper() -> Command {
        let mut command = Command::new("sleep");
        command.arg("60");
        command
    }

    #[tokio::test]
    async fn a_process_is_found_again_until_it_ends() {
        let folder = tempfile::tempdir().unwrap();
        Process::new(folder.path(), Program::Etcd).start(sleeper()).unwrap();

        let found = Process::new(folder.path(), Program::Etcd);
        assert!(found.pid().is_some());
        found.terminate().await.unwrap();
        assert_eq!(found.pid(), None);
    }

    #[tokio::test]
    async fn a_process_whose_pid_was_never_written_is_still_ended() {
        let folder = tempfile::tempdir().unwrap();
        let process = Process::new(folder.path(), Program::Etcd);
        process.start(sleeper()).unwrap();
        let pid = process.pid().unwrap();
        fs::write(&process.pid_file, "").unwrap();
        assert_eq!(process.pid(), Some(pid));
        process.kill().await.unwrap();
    }

    #[tokio::test]
    async fn a_tied_process_ends_with_its_thread() {
        let folder = tempfile::tempdir().unwrap();
        let process = Process::new(folder.path(), Program::Etcd);
        thread::scope(|scope| {
            scope.spawn(|| {
                process.start_tied(sleeper()).unwrap();
                assert!(process.is_running());
            });
        });
        timeout(Duration::from_secs(50), process.ended()).await.unwrap();
    }

    #[tokio::test]
    async fn a_reused_pid_is_not_signalled() {
        let folder = tempfile::tempdir().unwrap();
        let mut bystander = sleeper().process_group(0).spawn().unwrap();
        fs::write(folder.path().join("etcd.pid"), bystander.id().to_string()).unwrap();

        let process = Process::new(folder.path(), Program::Etcd);
        assert_eq!(process.pid(), None);
        process.terminate().await.unwrap();

        bystander.kill().unwrap();
        let ended_by = std::os::unix::process::ExitStatusExt::signal(&bystander.wait().unwrap());
        assert_eq!(ended_by, Some(Signal::KILL.as_raw()), "only by this test's own signal");
    }
}
