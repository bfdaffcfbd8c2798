//! Copies the folders that containers have written to.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read, Seek},
    os::unix::fs::symlink,
    path::Path,
};

use anyhow::{Context, Result};
use rustix::{
    fs::{SeekFrom, seek},
    io::Errno,
};
use walkdir::WalkDir;

/// Copies a folder to a path that does not exist yet, with its modes and modification times. A symlink is copied and
/// never followed. Sockets and pipes are left out, since they hold no data.
pub(super) fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    let mut folders = Vec::new();
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let (source, metadata) = (entry.path(), entry.metadata()?);
        let target = to.join(source.strip_prefix(from)?);
        let copied = match entry.file_type() {
            type_ if type_.is_dir() => fs::create_dir(&target).map(|()| folders.push((target, metadata))),
            type_ if type_.is_symlink() => fs::read_link(source).and_then(|link| symlink(link, target)),
            type_ if type_.is_file() => copy_file(source, &target, &metadata),
            _ => Ok(()),
        };
        copied.with_context(|| format!("cannot copy {}", source.display()))?;
    }
    // A folder gets its mode only once it is filled, since the mode may forbid writing.
    for (folder, metadata) in folders.iter().rev() {
        let finished = File::open(folder).and_then(|opened| set_attributes(&opened, metadata));
        finished.with_context(|| format!("cannot write {}", folder.display()))?;
    }
    Ok(())
}

/// Copies a file and keeps its holes, since a block volume is a sparse file of the claim's whole size.
fn copy_file(from: &Path, to: &Path, metadata: &Metadata) -> io::Result<()> {
    let (mut source, mut target, mut end) = (File::open(from)?, File::create_new(to)?, 0);
    loop {
        let start = match seek(&source, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => break,
            start => start?,
        };
        end = seek(&source, SeekFrom::Hole(start))?;
        source.seek(io::SeekFrom::Start(start))?;
        target.seek(io::SeekFrom::Start(start))?;
        io::copy(&mut (&source).take(end - start), &mut target)?;
    }
    target.set_len(metadata.len())?;
    set_attributes(&target, metadata)
}

fn set_attributes(file: &File, metadata: &Metadata) -> io::Result<()> {
    file.set_modified(metadata.modified()?)?;
    file.set_permissions(metadata.permissions())
}

#[cfg(test)]
mod tests {
    use std::{
        fs::Permissions,
        os::unix::{
            fs::{FileExt, MetadataExt, PermissionsExt},
            net::UnixListener,
        },
    };

    use super::{super::remove_tree, *};

    #[test]
    fn a_copy_keeps_modes_times_links_and_holes() {
        let root = tempfile::tempdir().unwrap();
        let (from, to) = (root.path().join("from"), root.path().join("to"));
        fs::create_dir_all(from.join("locked")).unwrap();
        let device = File::create(from.join("locked/device")).unwrap();
        device.set_len(1 << 30).unwrap();
        device.write_all_at(b"data", 1 << 20).unwrap();
        device.set_modified(std::time::UNIX_EPOCH).unwrap();
        symlink(root.path(), from.join("link")).unwrap();
        let _socket = UnixListener::bind(from.join("socket")).unwrap();
        fs::set_permissions(from.join("locked"), Permissions::from_mode(0o2550)).unwrap();

        copy_tree(&from, &to).unwrap();

        let (copy, mut data) = (File::open(to.join("locked/device")).unwrap(), [0; 5]);
        copy.read_exact_at(&mut data, 1 << 20).unwrap();
        let metadata = copy.metadata().unwrap();
        assert_eq!((&data, metadata.len(), metadata.mtime()), (b"data\0", 1 << 30, 0));
        assert!(metadata.blocks() < 10_000, "it takes {} blocks", metadata.blocks());
        assert_eq!(to.join("locked").metadata().unwrap().mode() & 0o7777, 0o2550);
        assert_eq!(fs::read_link(to.join("link")).unwrap(), root.path());
        assert!(!to.join("socket").exists());
        remove_tree(root.path()).unwrap();
    }
}
