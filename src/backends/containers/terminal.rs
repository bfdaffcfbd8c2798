//! A pseudo-terminal, for a container or a command that has asked for `tty`.

use std::{io, os::fd::OwnedFd};

use rustix::{
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
    termios::{Winsize, tcsetwinsize},
};
use tokio::net::unix::pipe;

const FLAGS: OpenptFlags = OpenptFlags::RDWR.union(OpenptFlags::NOCTTY).union(OpenptFlags::CLOEXEC);

/// The emulator's side of a terminal. It is read and written like a pipe, and so through tokio's pipe types.
pub struct Terminal(OwnedFd);

impl Terminal {
    pub fn open() -> io::Result<Self> {
        let ours = openpt(FLAGS)?;
        unlockpt(&ours)?;
        rustix::io::ioctl_fionbio(&ours, true)?;
        Ok(Self(ours))
    }

    /// Opens the side that a program gets as one of its standard streams.
    pub fn program_side(&self) -> io::Result<OwnedFd> {
        Ok(ioctl_tiocgptpeer(&self.0, FLAGS)?)
    }

    pub fn keyboard(&self) -> io::Result<pipe::Sender> {
        pipe::Sender::from_owned_fd_unchecked(self.0.try_clone()?)
    }

    /// Returns a reader of the program's output. Once the program's side is closed, a read fails with an error, whereas
    /// a real pipe would report the end of the file.
    pub fn screen(&self) -> io::Result<pipe::Receiver> {
        pipe::Receiver::from_owned_fd_unchecked(self.0.try_clone()?)
    }

    pub fn resize(&self, columns: u16, rows: u16) -> io::Result<()> {
        Ok(tcsetwinsize(&self.0, Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 })?)
    }
}
