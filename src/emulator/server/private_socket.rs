//! Listens on a Unix socket in the cluster's folder, whose mode keeps other users out.

use std::{
    fs::{self, File},
    os::fd::AsRawFd,
    path::Path,
};

use anyhow::{Context, Result};
use tokio::net::UnixListener;

pub fn bind(folder: &Path, name: &str) -> Result<UnixListener> {
    let bind = || {
        // The last emulator may have left its socket behind.
        let _ = fs::remove_file(folder.join(name));
        // The socket is bound through `/proc/self/fd`, since the folder's own path may be too long for a socket.
        let opened = File::open(folder)?;
        UnixListener::bind(format!("/proc/self/fd/{}/{name}", opened.as_raw_fd()))
    };
    bind().with_context(|| format!("cannot listen on {}", folder.join(name).display()))
}
