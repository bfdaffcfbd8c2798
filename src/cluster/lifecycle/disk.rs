//! Checks that the disk has room for a cluster. On a full disk etcd just panics, and may not even be able to log that.

use std::path::Path;

use anyhow::{Result, ensure};
use rustix::fs::statvfs;

/// The free megabytes that a new cluster needs. Most are for the two 64 MB logs that etcd allocates at once.
pub const NEW_CLUSTER: u64 = 150;
/// The free megabytes without which an existing cluster would fail within moments.
pub const RUNNING_CLUSTER: u64 = 10;

pub fn ensure_free(folder: &Path, needed_mb: u64) -> Result<()> {
    // A check is skipped if the file system reports a total of zero. Some file systems do not say how large they are,
    // and some have no fixed number of inodes.
    let Some(disk) = statvfs(folder).ok().filter(|disk| disk.f_blocks > 0) else { return Ok(()) };
    let (folder, free_mb) = (folder.display(), disk.f_bavail.saturating_mul(disk.f_frsize) / 1_000_000);
    let advice = "free some, or set FAUXMETAL_HOME to a folder on another disk";
    ensure!(
        free_mb >= needed_mb,
        "no space left on the disk of {folder}: {free_mb} MB are free, and the cluster needs {needed_mb} MB; {advice}"
    );
    ensure!(
        disk.f_files == 0 || disk.f_favail > 0,
        "no space left on the disk of {folder}: it has no inodes; {advice}"
    );
    Ok(())
}
