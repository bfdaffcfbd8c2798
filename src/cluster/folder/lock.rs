//! Locks on folders, which keep two commands from changing the same files.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::cluster::progress;

/// An exclusive lock on a folder. The system releases it when its holder ends, however that happens.
///
/// The folder itself is locked, not a file beside it, so removing the folder leaves nothing behind.
pub struct FolderLock(#[expect(dead_code, reason = "closing the file releases the lock")] File);

impl FolderLock {
    /// Creates the folder, for its owner only, and locks it. Prints `notice` if that means waiting.
    pub async fn acquire(folder: &Path, notice: &str) -> Result<Self> {
        let mut notice = Some(notice);
        loop {
            let attempt = Self::try_acquire(folder);
            if let Some(lock) = attempt.with_context(|| format!("cannot use {}", folder.display()))? {
                return Ok(lock);
            }
            if let Some(notice) = notice.take() {
                progress::note(notice);
            }
            // This polls, because a blocking wait for the lock could not be given up on Ctrl-C.
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Locks the folder without waiting. Returns `None` if another command holds the lock.
    pub fn try_acquire(folder: &Path) -> io::Result<Option<Self>> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let file = File::open(folder)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        // The previous holder of the lock may have removed the folder since we opened it. So the lock counts only if
        // the path still leads to the inode that we have locked.
        let locked = file.metadata()?.ino();
        let still_there = fs::metadata(folder).is_ok_and(|now| now.ino() == locked);
        Ok(still_there.then_some(Self(file)))
    }
}
