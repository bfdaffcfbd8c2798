//! Starts child processes, and controls what they inherit.
//!
//! Every program that fauxmetal starts for its own work is built with [`tool`] or [`detached`]. The only exception is
//! the user's own command under `exec` or `kubectl`, which must inherit all that a shell would give it.

use std::{
    ffi::OsStr,
    fmt, fs, io,
    mem::offset_of,
    os::{fd::RawFd, unix::process::CommandExt},
    process::{Command, Stdio},
    ptr,
};

use rustix::{
    fs::Mode,
    process::{
        Pid, Resource, Rlimit, Signal, WaitOptions, getrlimit, set_parent_process_death_signal, setrlimit, setsid,
        umask, waitpid,
    },
    thread::set_no_new_privs,
};

/// The first descriptor after standard input, output and error.
const FIRST_EXTRA_DESCRIPTOR: RawFd = 3;
/// The umask that container runtimes and service managers give their processes.
const UMASK: Mode = Mode::WGRP.union(Mode::WOTH);
/// The number of signals that the kernel has, which is also the number of bits in a signal set.
const SIGNALS: usize = 64;

/// A number that identifies a program and all its descendants, even if they clear their environment or are reparented.
///
/// It is kept in the soft limit on file locks, which every process inherits and which Linux has ignored since 2.4.25.
#[derive(Clone, Copy)]
pub struct Mark(pub u64);

impl Mark {
    /// Picks a random mark. A mark is stored as a process's limit on file locks, so it is far larger than any limit
    /// that someone would really set, and cannot be mistaken for one.
    pub fn random() -> Self {
        Self(fastrand::u64(1 << 48..1 << 62))
    }

    /// Puts this mark on the program that `command` starts, by setting its soft limit on file locks. This has no effect
    /// if the hard limit on file locks is lower than the mark, but hardly any system sets such a limit.
    pub fn put_on(self, command: &mut Command) {
        before_exec(command, move || {
            let _ = setrlimit(Resource::Locks, Rlimit { current: Some(self.0), ..getrlimit(Resource::Locks) });
            Ok(())
        });
    }

    pub fn is_on(self, process: Pid) -> bool {
        let limits = fs::read_to_string(format!("/proc/{}/limits", process.as_raw_nonzero())).unwrap_or_default();
        let locks = limits.lines().find_map(|line| line.strip_prefix("Max file locks"));
        locks.and_then(|values| values.split_whitespace().next()?.parse().ok()) == Some(self.0)
    }

    fn take_off() -> io::Result<()> {
        let Rlimit { maximum, .. } = getrlimit(Resource::Locks);
        Ok(setrlimit(Resource::Locks, Rlimit { current: maximum, maximum })?)
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Prepares a helper program for the current fauxmetal command. The program keeps the user's environment and terminal,
/// so that proxies and logins apply and Ctrl-C ends it. It inherits no file descriptor other than stdout and stderr.
/// Its stdin is `/dev/null`, since the stdin of a cluster's background process is its locked pid file, and a child that
/// inherited that file would keep it locked.
pub fn tool(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    withhold_descriptors(command.stdin(Stdio::null()));
    command
}

/// Prepares a program that inherits nothing: it is [detached](detach), starts in `/`, and has an empty environment.
pub fn detached(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    detach(command.env_clear().current_dir("/").stdin(Stdio::null()));
    command
}

/// Makes the program that `command` starts independent of this process. The program runs in a new session, so it has no
/// controlling terminal. It inherits no file descriptor beyond stdin, stdout and stderr. Every signal is unblocked and
/// has its default action, and the umask is set to 022.
///
/// The soft limit on file locks is reset, since it may hold a [`Mark`], by which `fauxmetal exec` finds the processes
/// to kill. The other resource limits and the priority are inherited, since a user who sets them wants them to apply to
/// all descendants.
pub fn detach(command: &mut Command) {
    withhold_descriptors(command);
    before_exec(command, || {
        setsid()?;
        umask(UMASK);
        reset_signal_actions();
        block_signals(false);
        Mark::take_off()
    });
}

/// Has the kernel kill the program when the thread that starts it ends.
pub fn end_with_thread(command: &mut Command) {
    before_exec(command, || Ok(set_parent_process_death_signal(Some(Signal::KILL))?));
}

/// Makes the kernel reap the calling process's children as soon as they exit, so that none stays as a zombie. Call this
/// between fork and exec: the setting survives the exec.
#[expect(unsafe_code, reason = "rustix has no stable call for it")]
pub fn reap_children_unseen() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

/// Keeps a Go program from removing any file or folder. A seccomp filter makes each removal fail with ENOENT.
#[expect(unsafe_code, reason = "rustix has no call for seccomp")]
pub fn forbid_removals(command: &mut Command) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k: u32, skip_if_false| libc::sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, offset_of!(libc::seccomp_data, nr) as u32, 0),
        // Go removes both files and folders with this one system call.
        step(BPF_JMP | BPF_JEQ, libc::SYS_unlinkat as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOENT as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    before_exec(command, move || {
        set_no_new_privs(true)?;
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // SAFETY: the kernel only reads `program`. The call's result is ignored, so that the program still starts where
        // there is no seccomp, as under an emulated processor.
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &raw const program) };
        Ok(())
    });
}

/// Forks a second time, and runs the program in the grandchild. This is needed for a PID namespace, since joining one
/// puts only the caller's future children into it. The intermediate child closes all descriptors, blocks every signal
/// but SIGKILL, and exits with the code that a shell would report for the program.
#[expect(unsafe_code, reason = "neither the standard library nor rustix can fork")]
pub fn fork_again(command: &mut Command) {
    before_exec(command, || {
        // SAFETY: the child has one thread, and both processes go on to make only system calls.
        let grandchild = match unsafe { libc::fork() } {
            -1 => return Err(io::Error::last_os_error()),
            0 => return Ok(()),
            pid => Pid::from_raw(pid),
        };
        block_signals(true);
        // SAFETY: this process never returns to the code that owns the descriptors.
        unsafe { close_fds::close_open_fds(0, &[]) };
        let status = waitpid(grandchild, WaitOptions::empty()).ok().flatten();
        let code = status.and_then(|(_, it)| it.exit_status().or(it.terminating_signal().map(|signal| 128 + signal)));
        // SAFETY: unlike `exit`, this runs none of the parent's handlers.
        unsafe { libc::_exit(code.unwrap_or(libc::EXIT_FAILURE)) }
    });
}

/// Runs `work` in the child between fork and exec, after any work that was added earlier. `work` must neither allocate
/// nor take a lock.
#[expect(unsafe_code, reason = "only the child itself can change what it has inherited")]
pub fn before_exec(command: &mut Command, work: impl FnMut() -> io::Result<()> + Send + Sync + 'static) {
    // SAFETY: every caller's closure makes only system calls, on values that were prepared before the fork.
    unsafe { command.pre_exec(work) };
}

/// Keeps the program from inheriting extra file descriptors. They are marked close-on-exec and not closed at once,
/// because the child needs some of them until the exec.
fn withhold_descriptors(command: &mut Command) {
    before_exec(command, || {
        close_fds::set_fds_cloexec(FIRST_EXTRA_DESCRIPTOR, &[]);
        Ok(())
    });
}

/// Resets every signal to its default action. This calls the kernel directly, since the C library refuses to reset two
/// signals that its own `posix_spawn` leaves ignored.
#[expect(unsafe_code, reason = "rustix has no stable call for it")]
fn reset_signal_actions() {
    // On every architecture, the kernel's struct for the default action is all zeroes and fits into this array.
    let default = [0_u64; 4];
    for signal in 1..=SIGNALS {
        // SAFETY: the kernel only reads `default`. It refuses SIGKILL and SIGSTOP, which need no reset.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &raw const default, ptr::null::<u8>(), SIGNALS / 8) };
    }
}

/// Blocks all signals, or none.
#[expect(unsafe_code, reason = "rustix has no stable call for it")]
fn block_signals(are_blocked: bool) {
    let set = if are_blocked { u64::MAX } else { 0 };
    // SAFETY: the kernel only reads `set`.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const set, ptr::null::<u8>(), SIGNALS / 8)
    };
}
