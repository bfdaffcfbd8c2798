//! Writing files so that they outlast a power cut.
//!
//! A file or folder is made under another name, synced, and then renamed. So whatever has its final name is complete
//! and on the disk.

use std::{
    fs::{self, DirEntry, File},
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// Creates or replaces a file, which only its owner can read and write.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |file| Ok(file.write_all(content.as_ref())?))
}

/// Works like [`write`], but `fill` writes the content. A process that has the old file open still sees the old data.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let replace = || {
        let folder = path.parent().context("it is in no folder")?;
        fs::create_dir_all(folder)?;
        let mut file = NamedTempFile::new_in(folder)?;
        fill(file.as_file_mut())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        anyhow::Ok(File::open(folder)?.sync_all()?)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

/// Whether `entry` is a temporary file left by an interrupted [`write`], named `.tmp` plus six letters or digits.
pub fn is_unfinished(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    let random = name.to_str().and_then(|name| name.strip_prefix(".tmp"));
    random.is_some_and(|random| random.len() == 6 && random.chars().all(|c| c.is_ascii_alphanumeric()))
        && entry.file_type().is_ok_and(|type_| type_.is_file())
}

/// Renames the fully written folder `finished` to `to`. Its contents are synced to the disk before the rename, and the
/// new name is synced after it.
pub fn rename_folder(finished: &Path, to: &Path) -> io::Result<()> {
    sync_file_system(finished)?;
    fs::rename(finished, to)?;
    sync_path(to)
}

/// Syncs the whole file system that `folder` is on. For thousands of files that is far quicker than syncing each.
pub fn sync_file_system(folder: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(folder)?)?)
}

/// Syncs `folder` and each folder above it, since even a synced file is lost if its folder has not reached the disk.
pub fn sync_path(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()?;
    for above in folder.ancestors().skip(1) {
        // Errors are ignored. If this user cannot open a folder, or it is on a read-only file system, then we did not
        // create it and it needs no sync.
        let _ = File::open(above).and_then(|above| above.sync_all());
    }
    Ok(())
}
