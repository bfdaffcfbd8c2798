//! A container's process under bubblewrap, and the commands that are executed inside the running container.

use std::{
    ffi::CString,
    fs, io,
    os::fd::{AsFd, OwnedFd},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::{
    io::Errno,
    process::{Pid, PidfdFlags, Signal, chdir, ioctl_tiocsctty, pidfd_open, pidfd_send_signal},
    thread::{
        CapabilitySet, ThreadNameSpaceType, move_into_thread_name_spaces, remove_capability_from_bounding_set,
        set_no_new_privs,
    },
};
use serde::Deserialize;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    net::unix::pipe,
    process::{Child, Command},
    time::sleep,
};

use super::{
    console::Streams,
    invocation::Invocation,
    launcher::Launcher,
    mounts::{Arguments, Overlay},
    namespaces::Namespace,
    tools::{Tool, Tools},
};
use crate::system::child;

/// The options with which bubblewrap isolates a container. Its program is PID 1, so that it gets signals as it would in
/// a real container.
const ISOLATION: [&str; 9] = [
    "--unshare-user",
    "--unshare-pid",
    "--as-pid-1",
    "--unshare-uts",
    "--unshare-ipc",
    "--new-session",
    "--die-with-parent",
    "--cap-drop",
    "ALL",
];
/// The namespaces that a container does not share with its pod.
const OWN_NAMESPACES: ThreadNameSpaceType = ThreadNameSpaceType::USER
    .union(ThreadNameSpaceType::MOUNT)
    .union(ThreadNameSpaceType::PROCESS_ID)
    .union(ThreadNameSpaceType::HOST_NAME_AND_NIS_DOMAIN_NAME)
    .union(ThreadNameSpaceType::INTER_PROCESS_COMMUNICATION);
const REPORT_OPTION: &str = "--json-status-fd";

/// Everything that is needed to start a container.
pub struct Launch {
    pub invocation: Invocation,
    pub hostname: String,
    pub filesystem: Arguments,
    pub overlay: Option<Overlay>,
    pub namespace: Namespace,
}

/// The first process of a running container.
pub struct Process {
    /// A pidfd is used, so that a signal cannot reach another process that has been given the same pid since.
    handle: Arc<OwnedFd>,
    namespace: Namespace,
    invocation: Invocation,
}

/// The bubblewrap process around a container. Dropping it kills the container.
pub struct Wrapper {
    child: Child,
    reports: Lines<BufReader<pipe::Receiver>>,
}

/// A line of bubblewrap's `--json-status-fd`.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Report {
    child_pid: Option<i32>,
    /// bubblewrap reports this only if the container's program was started.
    exit_code: Option<u8>,
}

impl Launch {
    /// Starts the container, and returns its wrapper and its process. The process is `None` if it has ended already or
    /// was never made.
    pub async fn start(
        self,
        launcher: &Launcher,
        tools: &Tools,
        streams: Streams,
    ) -> Result<(Wrapper, Option<Process>)> {
        let Self { invocation, hostname, filesystem: mut options, overlay, namespace } = self;
        options.add("--uid", [&invocation.uid.to_string()]);
        options.add("--gid", [&invocation.gid.to_string()]);
        options.add("--hostname", [&hostname]);
        options.add("--chdir", [&invocation.working_folder]);
        // The container's variables are passed as options. In bubblewrap's own environment, a variable such as
        // LD_PRELOAD would take effect outside the container.
        invocation.environment.iter().for_each(|(name, value)| options.add("--setenv", [name, value]));

        if streams.has_terminal && !invocation.environment.contains_key("TERM") {
            options.add("--setenv", [&"TERM", &"xterm"]);
        }

        let (reports, report_writer) = io::pipe()?;
        let mut command = child::detached(tools.find(Tool::Bwrap)?);
        // The options are passed in a file, since they hold secrets and every user of this machine can read a command
        // line.
        let options = child::pass(&mut command, options.into_file()?);
        let report_writer = child::pass(&mut command, report_writer);
        command.args(ISOLATION).args(["--args", &options.to_string(), REPORT_OPTION, &report_writer.to_string()]);
        command
            .arg("--")
            .args(&invocation.arguments)
            .stdin(streams.input)
            .stdout(streams.output)
            .stderr(streams.errors);
        namespace.start_inside(&mut command, move || overlay.as_ref().map_or(Ok(()), Overlay::mount));
        let child = launcher.spawn(command.into()).await.context("cannot start bwrap")?;

        let mut wrapper =
            Wrapper { child, reports: BufReader::new(pipe::Receiver::from_owned_fd(reports.into())?).lines() };
        let pid = wrapper.next_report().await.and_then(|report| Pid::from_raw(report.child_pid?));
        if let Some(pid) = pid {
            until_set_up(pid).await;
        }
        let handle = pid.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        let process = handle.map(|handle| Process { handle: Arc::new(handle), namespace, invocation });
        Ok((wrapper, process))
    }
}

/// Waits until bubblewrap's child has made the container's mounts, which hooks and probes need. bubblewrap reports the
/// child's pid earlier than that. So this polls the child's command line, which stays bubblewrap's until the child
/// executes the container's program or ends.
async fn until_set_up(pid: Pid) {
    let file = format!("/proc/{}/cmdline", pid.as_raw_nonzero());
    let is_bubblewrap = |line: Vec<u8>| line.split(|byte| *byte == 0).any(|word| word == REPORT_OPTION.as_bytes());
    while fs::read(&file).is_ok_and(is_bubblewrap) {
        sleep(Duration::from_millis(2)).await;
    }
}

impl Wrapper {
    /// Waits for the container to end and returns its exit code, or `None` if its program could not be started.
    pub async fn wait(&mut self) -> Option<u8> {
        let status = self.child.wait().await.ok()?;
        let reported = self.next_report().await.and_then(|report| report.exit_code);
        // If bubblewrap has no exit code, a signal has killed it and the container with it. That is reported as 137.
        reported.or_else(|| status.code().is_none().then_some(137))
    }

    async fn next_report(&mut self) -> Option<Report> {
        serde_json::from_str(&self.reports.next_line().await.ok()??).ok()
    }
}

impl Process {
    /// Sends a signal to the process. This does nothing if the process has ended.
    pub fn signal(&self, signal: Signal) {
        let _ = pidfd_send_signal(&self.handle, signal);
    }

    /// Prepares a command that runs in the container, with its user, privileges, environment and working folder. The
    /// command leads a process group. With `has_terminal`, its standard input must be a terminal, which becomes its
    /// controlling one.
    ///
    /// No program of this machine is run to enter the container, so the container's variables affect only the command.
    pub fn command(&self, arguments: &[String], has_terminal: bool) -> io::Result<Command> {
        let [program, arguments @ ..] = arguments else { return Err(io::Error::other("no command specified")) };
        let mut command = child::detached(program);
        command.args(arguments).envs(&self.invocation.environment).envs(has_terminal.then_some(("TERM", "xterm")));
        let (container, folder) = (self.handle.clone(), CString::new(&*self.invocation.working_folder)?);
        self.namespace.start_inside(&mut command, move || {
            if has_terminal {
                ioctl_tiocsctty(rustix::stdio::stdin())?;
            }
            move_into_thread_name_spaces(container.as_fd(), OWN_NAMESPACES)?;
            // A container may have removed its working folder, and is then entered at its root.
            let _ = chdir(&*folder);
            renounce_privileges()
        });
        child::fork_again(&mut command);
        Ok(command.into())
    }
}

/// Drops the capabilities that entering a user namespace has granted, so that the next program has none, even as root.
fn renounce_privileges() -> io::Result<()> {
    for number in 0..u64::BITS {
        match remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << number)) {
            // The number is past the last capability that this kernel knows.
            Err(Errno::INVAL) => break,
            result => result?,
        }
    }
    Ok(set_no_new_privs(true)?)
}

/// A command that runs in a container. Dropping this kills the whole process group, since the command is a child of the
/// process that was spawned.
pub struct Execution(pub Child);

impl Drop for Execution {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
    }
}
