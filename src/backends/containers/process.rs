//! A container's processes: the first, and the commands that are executed inside the running container.

use std::{
    ffi::CString,
    fs,
    io::{self, Read, Write},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};
use rustix::{
    fs::{Mode, OFlags, open},
    process::{Pid, Signal, chdir, ioctl_tiocsctty, pidfd_send_signal, setsid},
    thread::{ThreadNameSpaceType, move_into_thread_name_spaces},
};
use tokio::process::{Child, Command};

use super::{
    console::Streams,
    invocation::Invocation,
    isolation::{
        filesystem::Filesystem,
        pod_namespaces::PodNamespaces,
        privileges::Privileges,
        spawn::{End, FirstProcess, continue_as_sibling},
        system_calls::Filter,
        write_rules::WriteRules,
    },
    launcher::Launcher,
    namespaces::{Namespace, receive_descriptor, send_descriptor},
};
use crate::system::child;

/// The namespaces that a command from `exec`, a probe or a hook joins. They are those of the container's first process.
const JOINED: ThreadNameSpaceType = ThreadNameSpaceType::MOUNT
    .union(ThreadNameSpaceType::PROCESS_ID)
    .union(ThreadNameSpaceType::HOST_NAME_AND_NIS_DOMAIN_NAME)
    .union(ThreadNameSpaceType::INTER_PROCESS_COMMUNICATION);

/// The settings that apply to every process of one container.
pub struct Profile {
    pub invocation: Invocation,
    pub network: Namespace,
    pub pod: Arc<PodNamespaces>,
    /// The process whose PID namespace the container joins, if it has none of its own.
    pub neighbour: Option<Arc<FirstProcess>>,
    pub privileges: Privileges,
    /// The limits on where the container's user may write, or `None` for root, who may write everywhere.
    pub write_rules: Option<WriteRules>,
    pub filter: Filter,
}

/// A running container. Dropping it kills its processes.
pub struct Process {
    pub(super) first: Arc<FirstProcess>,
    /// The container's root folder.
    root: OwnedFd,
    profile: Arc<Profile>,
}

impl Process {
    /// Starts a container, and returns once its program runs.
    pub async fn start(profile: Profile, mut files: Filesystem, streams: Streams, launcher: &Launcher) -> Result<Self> {
        if streams.has_terminal {
            // The terminal's device file is in this machine's /dev, which the container cannot see. Mounting it at
            // /dev/console lets programs find a path for their terminal.
            let terminal = fs::read_link(format!("/proc/self/fd/{}", streams.input.as_raw_fd()))?;
            files.add_file(&terminal, "/dev/console".as_ref())?;
        }
        let (profile, targets) = (Arc::new(profile), files.targets());
        let Invocation { arguments, working_folder, .. } = &profile.invocation;
        let (mut command, folder) = (profile.command(arguments)?, CString::new(&**working_folder)?);
        command.stdin(streams.input).stdout(streams.output).stderr(streams.errors);

        let ((from_child, to_emulator), (mut failures, failed)) = (UnixStream::pair()?, io::pipe()?);
        let (own, has_terminal) = (profile.clone(), streams.has_terminal);
        profile.network.start_inside(&mut command, move || {
            own.pod.enter()?;
            continue_as_sibling(own.neighbour.as_deref(), &to_emulator)?;
            setsid()?;
            if has_terminal {
                ioctl_tiocsctty(rustix::stdio::stdin())?;
            }
            files.enter(&|step| _ = (&failed).write_all(&step.to_ne_bytes()))?;
            send_descriptor(&to_emulator, &open(c"/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)?;
            own.privileges.become_user()?;
            own.write_rules.as_ref().map_or(Ok(()), WriteRules::apply_to_program)?;
            chdir(&*folder)?;
            own.filter.apply(&to_emulator)?;
            own.privileges.restrict()
        });
        child::end_with_thread(&mut command);
        let started = launcher.run(command).await;

        let (first, root) = (FirstProcess::receive(&from_child)?, receive_descriptor(&from_child)?);
        if let Err(error) = started {
            rustix::io::ioctl_fionbio(&failures, true)?;
            let mut step = [0; size_of::<usize>()];
            let target = failures.read_exact(&mut step).ok().and_then(|()| targets.get(usize::from_ne_bytes(step)));
            return Err(match (target, root) {
                (Some(target), _) => anyhow!("cannot mount {target}: {error}"),
                (None, Some(_)) => anyhow!("cannot run {}: {error}", arguments[0]),
                (None, None) => anyhow!("cannot make the container: {error}"),
            });
        }
        profile.filter.answer_in_background(&from_child)?;
        let (first, root) = first.zip(root).context("the container was killed while it was being made")?;
        Ok(Self { first: Arc::new(first), root, profile })
    }

    /// Sends a signal to the first process. This does nothing if it has ended.
    pub fn signal(&self, signal: Signal) {
        self.first.signal(signal);
    }

    /// Waits for the first process to end, and then ends the others.
    pub async fn wait(&self) -> io::Result<End> {
        let end = self.first.wait().await;
        self.kill();
        end
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
        // When process 1 of a PID namespace dies, the kernel kills all others in it. But if this container has joined
        // an existing PID namespace, its first process is not process 1, so its other processes must be killed one by
        // one.
        if self.profile.neighbour.is_some() {
            self.signal_all(Signal::KILL);
        }
    }

    pub(super) fn signal_all(&self, signal: Signal) {
        self.members().flat_map(fs::File::open).for_each(|member| _ = pidfd_send_signal(member, signal));
    }

    /// A path by which the emulator reaches the container's root.
    pub fn root(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.root.as_raw_fd()).into()
    }

    /// Lists the `/proc/PID` folder of each of the container's processes. The paths lead into the container's own
    /// /proc.
    pub fn members(&self) -> impl Iterator<Item = PathBuf> {
        let device = |path: PathBuf| rustix::fs::stat(&path).ok().map(|root| root.st_dev);
        let own = self.profile.neighbour.is_some().then(|| device(self.root()));
        let entries = fs::read_dir(self.root().join("proc")).into_iter().flatten().flatten();
        let processes = entries.filter(|entry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit));
        // A shared PID namespace also shows other containers' processes. Each container's root is a separate
        // filesystem, so the device number of a process's root tells which container it belongs to.
        processes.map(|entry| entry.path()).filter(move |it| own.is_none_or(|own| own == device(it.join("root"))))
    }

    /// Starts a command in the container, with its user, privileges, environment and working folder. `streams` sets the
    /// command's standard streams. With `has_terminal` its input must be a terminal, which becomes its controlling
    /// terminal.
    ///
    /// The container is entered by system calls, not through a helper such as `nsenter`. So the container's environment
    /// variables, such as `LD_PRELOAD`, cannot affect a program that runs outside it.
    pub fn execute(
        &self,
        arguments: &[String],
        has_terminal: bool,
        streams: impl FnOnce(&mut Command) -> io::Result<&mut Command>,
    ) -> io::Result<Execution> {
        let (mut command, (from_child, to_emulator)) = (self.profile.command(arguments)?, UnixStream::pair()?);
        let (first, own) = (self.first.clone(), self.profile.clone());
        let folder = CString::new(&*own.invocation.working_folder)?;
        self.profile.network.start_inside(&mut command, move || {
            if has_terminal {
                ioctl_tiocsctty(rustix::stdio::stdin())?;
            }
            let user = own.privileges.has_own_user_namespace().then_some(ThreadNameSpaceType::USER);
            move_into_thread_name_spaces(first.as_fd(), JOINED | user.unwrap_or(ThreadNameSpaceType::empty()))?;
            own.write_rules.as_ref().map_or(Ok(()), WriteRules::apply_to_command)?;
            // A container may have removed its working folder, and is then entered at its root.
            let _ = chdir(&*folder);
            own.filter.apply(&to_emulator)?;
            own.privileges.restrict()
        });
        child::fork_again(&mut command);
        let execution = Execution(streams(&mut command.into())?.spawn()?);
        self.profile.filter.answer_in_background(&from_child)?;
        Ok(execution)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Profile {
    fn command(&self, arguments: &[String]) -> io::Result<std::process::Command> {
        let [program, rest @ ..] = arguments else { return Err(io::Error::other("no command specified")) };
        let environment = &self.invocation.environment;
        if environment.values().chain(arguments).any(|text| text.contains('\0')) {
            return Err(io::Error::other("a path or a variable of the container holds a NUL byte"));
        }
        let mut command = child::detached(program);
        command.args(rest).envs(environment);
        Ok(command)
    }
}

/// A command that runs in a container. The `Child` is an intermediate process that has forked the command, so dropping
/// this value kills the whole process group in order to reach the command too.
pub struct Execution(pub Child);

impl Drop for Execution {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
    }
}
