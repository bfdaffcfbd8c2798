//! Unix sockets in the cluster's folder. The folder's permissions keep other users from connecting to them.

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
        let opened = File::open(folder)?;
        UnixListener::bind(short_path(&opened, name))
    };
    bind().with_context(|| format!("cannot listen on {}", folder.join(name).display()))
}

/// Returns a short path to the socket `name` that goes through the file descriptor of its folder, since the full path
/// may be too long for a socket address. The path is valid for as long as `folder` stays open.
pub fn short_path(folder: &File, name: &str) -> String {
    format!("/proc/self/fd/{}/{name}", folder.as_raw_fd())
}
