//! Starts a process in a new or an existing PID namespace, as a direct child of the emulator.
//!
//! A process stays outside the PID namespace that it makes or joins, and only the processes that it forks are inside.
//! So the child that the standard library forks has to fork again. It uses `CLONE_PARENT`, which makes the new process
//! its sibling, and then exits. If it stayed to wait for the new process, it would keep a copy of the emulator's memory
//! alive for each container.

use std::{
    io,
    mem::MaybeUninit,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
};

use rustix::{
    process::{PidfdFlags, Signal, getpid, pidfd_open, pidfd_send_signal},
    thread::{ThreadNameSpaceType, UnshareFlags, move_into_thread_name_spaces},
};
use tokio::{
    io::{Interest, unix::AsyncFd},
    runtime::Handle,
};

use super::watch_for_reading;
use crate::backends::containers::namespaces::{receive_descriptor, send_descriptor, unshare};

/// Forks a sibling of the calling child, which is a new process with the same parent. This function returns only in the
/// sibling, and the calling child exits. The sibling joins the PID namespace of `neighbour`, or else is process 1 of a
/// new one. It sends its own pidfd over `to_emulator`, from which [`FirstProcess::receive`] takes it.
#[expect(unsafe_code, reason = "neither the standard library nor rustix can fork")]
pub fn continue_as_sibling(neighbour: Option<&FirstProcess>, to_emulator: &UnixStream) -> io::Result<()> {
    match neighbour {
        Some(neighbour) => move_into_thread_name_spaces(neighbour.as_fd(), ThreadNameSpaceType::PROCESS_ID)?,
        None => unshare(UnshareFlags::NEWPID)?,
    }
    // SAFETY: the child has one thread, and with no new stack this is a fork. Both processes go on to make only system
    // calls, and `_exit` runs none of the emulator's handlers.
    match unsafe { libc::syscall(libc::SYS_clone, libc::CLONE_PARENT | libc::SIGCHLD, 0, 0, 0, 0) } {
        -1 => Err(io::Error::last_os_error()),
        0 => send_descriptor(to_emulator, &pidfd_open(getpid(), PidfdFlags::empty())?),
        _ => unsafe { libc::_exit(0) },
    }
}

/// The first process of a container, or the process that holds a pod's shared PID namespace. Dropping it kills it.
///
/// It is known by a pidfd, so that a signal cannot reach another process that has been given the same pid since.
pub struct FirstProcess(AsyncFd<OwnedFd>);

/// How a process has ended.
#[derive(Clone, Copy)]
pub struct End {
    /// The exit code, or 128 plus the number of the signal that killed it.
    pub code: u8,
    /// The peak resident memory of the process or of any one descendant that it has reaped, whichever is largest.
    pub peak_bytes: u64,
}

impl FirstProcess {
    /// Takes the handle that [`continue_as_sibling`] has sent. Returns `None` if the child failed before that.
    pub fn receive(from_child: &UnixStream) -> io::Result<Option<Self>> {
        let handle = receive_descriptor(from_child)?.map(watch_for_reading);
        Ok(handle.transpose()?.map(Self))
    }

    /// Sends a signal to the process. This does nothing if the process has ended.
    pub fn signal(&self, signal: Signal) {
        let _ = pidfd_send_signal(self, signal);
    }

    pub async fn wait(&self) -> io::Result<End> {
        self.0.async_io(Interest::READABLE, |handle| reap(handle, libc::WNOHANG)).await
    }
}

impl AsFd for FirstProcess {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.get_ref().as_fd()
    }
}

impl Drop for FirstProcess {
    fn drop(&mut self) {
        // The signal fails if the process has been reaped already. If it succeeds, the process must be reaped here, or
        // it would stay as a zombie.
        if let (Ok(()), Ok(handle), Ok(runtime)) =
            (pidfd_send_signal(&*self, Signal::KILL), self.as_fd().try_clone_to_owned(), Handle::try_current())
        {
            runtime.spawn_blocking(move || reap(&handle, 0));
        }
    }
}

/// Collects a process that has ended. Under `WNOHANG`, it fails with `WouldBlock` if the process still runs.
#[expect(unsafe_code, reason = "rustix's `waitid` does not return the use of resources")]
fn reap(handle: &OwnedFd, flags: libc::c_int) -> io::Result<End> {
    let (mut info, mut usage) = (MaybeUninit::<libc::siginfo_t>::zeroed(), MaybeUninit::<libc::rusage>::zeroed());
    // SAFETY: the kernel writes only to the two structs, and all zeroes are a valid value of each.
    let (pid, info, status, usage) = unsafe {
        let (handle, flags) = (handle.as_raw_fd(), libc::WEXITED | flags);
        if libc::syscall(libc::SYS_waitid, libc::P_PIDFD, handle, info.as_mut_ptr(), flags, usage.as_mut_ptr()) < 0 {
            return Err(io::Error::last_os_error());
        }
        let info = info.assume_init();
        (info.si_pid(), info, info.si_status(), usage.assume_init())
    };
    if pid == 0 {
        return Err(io::ErrorKind::WouldBlock.into());
    }
    let code = if info.si_code == libc::CLD_EXITED { status } else { 128 + status };
    Ok(End { code: code as u8, peak_bytes: usage.ru_maxrss.unsigned_abs() << 10 })
}
