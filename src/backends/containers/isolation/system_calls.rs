//! The seccomp filter of a container's processes.
//!
//! It refuses the calls that CRI-O's default profile refuses and that a process could otherwise make. It also hands
//! `getgroups` to the emulator, which answers with the container's groups: without root, a process can be given only
//! one real group.

use std::{
    collections::BTreeSet,
    io,
    mem::{MaybeUninit, offset_of},
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::net::UnixStream,
    },
};

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, sock_filter};
use tokio::io::Interest;

use super::watch_for_reading;
use crate::backends::containers::namespaces::{receive_descriptor, send_descriptor};

/// The kernel's name for this program's architecture. Other architectures number their system calls differently.
const ARCHITECTURE: u32 = if cfg!(target_arch = "aarch64") { 0xc000_00b7 } else { 0xc000_003e };
/// The calls that the profile `RuntimeDefault` refuses, each with its error.
const REFUSED: [(libc::c_long, libc::c_int); 5] = [
    (libc::SYS_unshare, libc::EPERM),
    (libc::SYS_bpf, libc::EPERM),
    (libc::SYS_perf_event_open, libc::EPERM),
    (libc::SYS_userfaultfd, libc::EPERM),
    (libc::SYS_io_uring_setup, libc::ENOSYS),
];

pub struct Filter {
    /// The filter that refuses calls, if the container has a profile.
    refusing: Option<Vec<sock_filter>>,
    asking: Vec<sock_filter>,
    groups: Vec<u32>,
}

impl Filter {
    pub fn new(has_profile: bool, groups: &BTreeSet<u32>) -> Self {
        let refusals = REFUSED.map(|(call, error)| (call, SECCOMP_RET_ERRNO | error as u32));
        Self {
            refusing: has_profile.then(|| program(&refusals)),
            asking: program(&[(libc::SYS_getgroups, libc::SECCOMP_RET_USER_NOTIF)]),
            groups: groups.iter().copied().collect(),
        }
    }

    /// Applies the filter to the calling child, and sends the emulator the descriptor on which the child's calls of
    /// `getgroups` arrive.
    pub fn apply(&self, to_emulator: &UnixStream) -> io::Result<()> {
        self.refusing.as_ref().map(|program| install(program, 0)).transpose()?;
        // A process can have only one seccomp listener, and under WSL and some container runtimes it has one already.
        // Installing ours then fails. That is tolerated: `getgroups` is not intercepted, and the container sees only
        // its primary group.
        let listener = install(&self.asking, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER).ok().flatten();
        listener.map_or(Ok(()), |listener| send_descriptor(to_emulator, &listener))
    }

    /// Takes the descriptor that [`Self::apply`] has sent, and answers the `getgroups` calls on it until every process
    /// that has the filter has ended.
    pub fn answer_in_background(&self, from_child: &UnixStream) -> io::Result<()> {
        let Some(listener) = receive_descriptor(from_child)? else { return Ok(()) };
        let (listener, groups) = (watch_for_reading(listener)?, self.groups.clone());
        tokio::spawn(async move {
            while listener.async_io(Interest::READABLE, |listener| answer(listener, &groups)).await.is_ok() {}
        });
        Ok(())
    }
}

/// Builds a filter that gives each of these calls its verdict, and allows all others.
fn program(verdicts: &[(libc::c_long, u32)]) -> Vec<sock_filter> {
    let step = |code: u32, k: u32, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let give = |verdict| step(BPF_RET, verdict, 0, 0);
    let start = [
        load(offset_of!(libc::seccomp_data, arch)),
        step(BPF_JMP | BPF_JEQ, ARCHITECTURE, 1, 0),
        give(SECCOMP_RET_ALLOW),
        load(offset_of!(libc::seccomp_data, nr)),
    ];
    let cases =
        verdicts.iter().flat_map(|(call, verdict)| [step(BPF_JMP | BPF_JEQ, *call as u32, 0, 1), give(*verdict)]);
    start.into_iter().chain(cases).chain([give(SECCOMP_RET_ALLOW)]).collect()
}

/// Installs a filter, and returns its listener if the flags ask for one.
#[expect(unsafe_code, reason = "rustix has no call for seccomp")]
fn install(program: &[sock_filter], flags: libc::c_ulong) -> io::Result<Option<OwnedFd>> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // Without this flag, older kernels would slow the process down with mitigations against speculative execution
    // attacks.
    let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel only reads `program`, and a positive result is a new descriptor that nothing else owns.
    match unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        listener => Ok(Some(unsafe { OwnedFd::from_raw_fd(listener as i32) })),
    }
}

/// Answers one call of `getgroups`. It fails with `WouldBlock` if no call is waiting. Any other error means that no
/// more calls can come.
#[expect(unsafe_code, reason = "rustix has no calls for seccomp")]
fn answer(listener: &OwnedFd, groups: &[u32]) -> io::Result<()> {
    let mut waiting = libc::pollfd { fd: listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    let mut call = MaybeUninit::<libc::seccomp_notif>::zeroed();
    // SAFETY: in this process, the kernel writes only to the variables `waiting` and `call`, and all zeroes are a valid
    // `seccomp_notif`. In the container's process that called `getgroups`, it writes only to the buffer which that
    // process passed, and within the size which it passed.
    unsafe {
        // The `ioctl` that receives a call blocks if none is waiting, even on a non-blocking descriptor. So `poll`
        // checks for one first.
        libc::poll(&raw mut waiting, 1, 0);
        if waiting.revents & libc::POLLIN == 0 {
            return Err(if waiting.revents == 0 { io::ErrorKind::WouldBlock } else { io::ErrorKind::BrokenPipe }.into());
        }
        if libc::ioctl(waiting.fd, libc::SECCOMP_IOCTL_NOTIF_RECV, call.as_mut_ptr()) < 0 {
            // The caller has been killed meanwhile.
            return Ok(());
        }
        let libc::seccomp_notif { id, pid, data, .. } = call.assume_init();
        let (room, iov_len) = (data.args[0] as u32 as usize, size_of_val(groups));
        let ours = libc::iovec { iov_base: groups.as_ptr().cast_mut().cast(), iov_len };
        let theirs = libc::iovec { iov_base: data.args[1] as *mut _, iov_len };
        let error = match room {
            // The caller only asks how many groups there are.
            0 => 0,
            _ if room < groups.len() => libc::EINVAL,
            _ if libc::process_vm_writev(pid as i32, &raw const ours, 1, &raw const theirs, 1, 0) < 0 => libc::EFAULT,
            _ => 0,
        };
        let reply = libc::seccomp_notif_resp { id, val: groups.len() as i64, error: -error, flags: 0 };
        libc::ioctl(waiting.fd, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const reply);
    }
    Ok(())
}
