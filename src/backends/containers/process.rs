//! A container's process under bubblewrap, and commands that run beside it.

use std::{
    ffi::OsString,
    fs, io,
    os::fd::{AsRawFd, OwnedFd},
    path::PathBuf,
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::{
    io::{FdFlags, fcntl_setfd},
    process::{Pid, PidfdFlags, Signal, ioctl_tiocsctty, pidfd_open, pidfd_send_signal, setsid},
};
use serde::Deserialize;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    net::unix::pipe,
    process::{Child, Command},
    time::sleep,
};

use super::{
    environment::Environment,
    invocation::Invocation,
    launcher::Launcher,
    logs::Log,
    mounts::{Arguments, Overlay},
    namespaces::Namespace,
    tools::{Tool, Tools},
};

const REPORT_OPTION: &str = "--json-status-fd";

/// All that starting a container takes.
pub struct Launch {
    pub invocation: Invocation,
    pub hostname: String,
    pub filesystem: Arguments,
    pub overlay: Option<Overlay>,
    pub namespace: Namespace,
}

/// The first process of a running container.
pub struct Process {
    pid: Pid,
    /// A signal through this cannot reach another process that has been given the pid since.
    handle: OwnedFd,
    namespace: Namespace,
    environment: Environment,
    nsenter: PathBuf,
    pub log: Arc<Log>,
}

/// The bubblewrap around a container. Dropping it kills the container.
pub struct Wrapper {
    child: Child,
    reports: Lines<BufReader<pipe::Receiver>>,
}

/// A line of bubblewrap's `--json-status-fd`.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Report {
    child_pid: Option<i32>,
    /// Reported only if the container's program was started.
    exit_code: Option<u8>,
}

impl Launch {
    /// Gives the container's output too. There is no process if it has ended already, or was never made.
    pub async fn start(
        self,
        launcher: &Launcher,
        tools: &Tools,
        log: Arc<Log>,
    ) -> Result<(Wrapper, Option<Process>, pipe::Receiver)> {
        let Self { invocation, hostname, filesystem, overlay, namespace } = self;
        let ((reports, report_writer), (output, output_writer)) = (io::pipe()?, io::pipe()?);
        let mut arguments = Arguments::default();
        // The program is the first process, so that it gets signals as it would in a real container.
        let isolation =
            ["--unshare-user", "--unshare-pid", "--as-pid-1", "--unshare-uts", "--unshare-ipc", "--new-session"];
        arguments.0.extend(isolation.into_iter().chain(["--die-with-parent", "--cap-drop", "ALL"]).map(OsString::from));
        arguments.add("--uid", [&invocation.uid.to_string()]);
        arguments.add("--gid", [&invocation.gid.to_string()]);
        arguments.add("--hostname", [&hostname]);
        arguments.add("--chdir", [&invocation.working_folder]);
        arguments.add(REPORT_OPTION, [&report_writer.as_raw_fd().to_string()]);

        let mut command = Command::new(tools.find(Tool::Bwrap)?);
        command.args(arguments.0).args(filesystem.0).arg("--").args(&invocation.arguments);
        // Not as arguments, which every user of this machine can read.
        command.env_clear().envs(&invocation.environment);
        command.current_dir("/").stdin(Stdio::null()).stdout(output_writer.try_clone()?).stderr(output_writer);
        namespace.enclose(command.as_std_mut(), move || {
            fcntl_setfd(&report_writer, FdFlags::empty())?;
            overlay.as_ref().map_or(Ok(()), Overlay::mount)
        });
        let child = launcher.spawn(command).await.context("cannot start bwrap")?;

        let mut wrapper =
            Wrapper { child, reports: BufReader::new(pipe::Receiver::from_owned_fd(reports.into())?).lines() };
        let pid = wrapper.next_report().await.and_then(|report| Pid::from_raw(report.child_pid?));
        if let Some(pid) = pid {
            until_set_up(pid).await;
        }
        let (environment, nsenter) = (invocation.environment, tools.find(Tool::Nsenter)?);
        let process = pid.and_then(|pid| {
            Some(Process {
                pid,
                handle: pidfd_open(pid, PidfdFlags::empty()).ok()?,
                namespace,
                environment,
                nsenter,
                log,
            })
        });
        Ok((wrapper, process, pipe::Receiver::from_owned_fd(output.into())?))
    }
}

/// bubblewrap reports its child before that has made the mounts, which a hook or a probe must find in place.
/// The child has bubblewrap's command line until it runs the container's program, or ends.
async fn until_set_up(pid: Pid) {
    let file = format!("/proc/{}/cmdline", pid.as_raw_nonzero());
    let is_bubblewrap = |line: Vec<u8>| line.split(|byte| *byte == 0).any(|word| word == REPORT_OPTION.as_bytes());
    while fs::read(&file).is_ok_and(is_bubblewrap) {
        sleep(Duration::from_millis(2)).await;
    }
}

impl Wrapper {
    /// The container's exit code; none if its program could not be started.
    pub async fn wait(&mut self) -> Option<u8> {
        let status = self.child.wait().await.ok()?;
        let reported = self.next_report().await.and_then(|report| report.exit_code);
        // Someone has killed bubblewrap itself, and the container with it.
        reported.or_else(|| status.code().is_none().then_some(137))
    }

    async fn next_report(&mut self) -> Option<Report> {
        serde_json::from_str(&self.reports.next_line().await.ok()??).ok()
    }
}

impl Process {
    /// It does nothing to a process that has ended.
    pub fn signal(&self, signal: Signal) {
        let _ = pidfd_send_signal(&self.handle, signal);
    }

    /// A command that runs in the container, as its user and with its environment. It leads a process group.
    /// With `has_terminal`, its standard input must be one, and becomes its controlling terminal.
    pub fn command(&self, arguments: &[String], has_terminal: bool) -> Command {
        let mut command = Command::new(&self.nsenter);
        command.args(["--target", &self.pid.as_raw_nonzero().to_string()]);
        command.args([
            "--user",
            "--preserve-credentials",
            "--mount",
            "--pid",
            "--uts",
            "--ipc",
            "--root",
            "--wd",
            "--",
        ]);
        command.args(arguments).env_clear().envs(&self.environment).envs(has_terminal.then_some(("TERM", "xterm")));
        self.namespace.enclose(command.as_std_mut(), move || {
            setsid()?;
            if has_terminal {
                ioctl_tiocsctty(rustix::stdio::stdin())?;
            }
            Ok(())
        });
        command
    }
}

/// A command in a container. Dropping it kills the command, which is a child of the process that was started.
pub struct Execution(pub Child);

impl Drop for Execution {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
    }
}
