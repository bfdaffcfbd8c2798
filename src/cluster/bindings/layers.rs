//! Unpacks an image's layers, one over another, into a folder. No entry can write outside that folder.

use std::{
    fs::{self, File},
    io::{self, BufReader},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tar::{Archive, EntryType};

use crate::backends::containers::remove_tree;

/// The most that an image may hold once it is unpacked.
pub const MOST_BYTES: u64 = 8 << 30;
/// The least that an entry counts towards the limit, since even an empty file takes room on the disk.
const ENTRY_BYTES: u64 = 4096;
/// The file names by which an OCI layer deletes a file of the layers below, or hides a folder's earlier content.
const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..opq";

/// Unpacks `layers`, which are tar files with the lowest first, into the new folder `root`.
pub fn unpack(layers: &[PathBuf], root: &Path, most_bytes: u64) -> Result<()> {
    fs::create_dir(root)?;
    let (root, mut bytes) = (root.canonicalize()?, 0_u64);
    for layer in layers {
        // Whiteouts are applied first, because they affect only the layers below, wherever they appear in their own
        // layer.
        for entry in Archive::new(File::open(layer)?).entries_with_seek()? {
            let entry = entry?;
            bytes = bytes.saturating_add(entry.size().max(ENTRY_BYTES));
            ensure!(bytes <= most_bytes, "the image holds more than the limit of {} MiB", most_bytes >> 20);
            apply_whiteout(&root, &entry.path()?)?;
        }
        for entry in Archive::new(BufReader::new(File::open(layer)?)).entries()? {
            let mut entry = entry?;
            let path = entry.path()?.into_owned();
            add(&root, &path, &mut entry).with_context(|| format!("cannot unpack {}", path.display()))?;
        }
    }
    Ok(())
}

fn add(root: &Path, path: &Path, entry: &mut tar::Entry<impl io::Read>) -> Result<()> {
    let type_ = entry.header().entry_type();
    // Device files are skipped: only root can create them, and each container gets its own /dev anyway.
    if whiteout(path).is_some() || matches!(type_, EntryType::Char | EntryType::Block | EntryType::Fifo) {
        return Ok(());
    }
    if let Some(old) =
        place(root, path).filter(|old| !(type_.is_dir() && old.symlink_metadata().is_ok_and(|it| it.is_dir())))
    {
        remove(&old)?;
    }
    ensure!(entry.unpack_in(root)?, "it is outside the image");
    // A folder is kept writable, so that later entries can be unpacked into it.
    if let Some(folder) = place(root, path).filter(|_| type_.is_dir()) {
        fs::set_permissions(folder, fs::Permissions::from_mode(entry.header().mode()? & 0o1777 | 0o700))?;
    }
    Ok(())
}

fn apply_whiteout(root: &Path, path: &Path) -> io::Result<()> {
    let Some(name) = whiteout(path) else { return Ok(()) };
    match place(root, &path.with_file_name(name)) {
        Some(mark) if name == OPAQUE => {
            fs::read_dir(mark.parent().unwrap_or(root))?.try_for_each(|it| remove(&it?.path()))
        }
        Some(hidden) => remove(&hidden),
        None => Ok(()),
    }
}

fn whiteout(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.strip_prefix(WHITEOUT)
}

/// The path at which an entry goes, or `None` if its folder does not exist yet or is outside the root.
fn place(root: &Path, path: &Path) -> Option<PathBuf> {
    let folder = root.join(path.strip_prefix("/").unwrap_or(path).parent()?).canonicalize().ok()?;
    Some(folder.join(path.file_name()?)).filter(|_| folder.starts_with(root))
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => remove_tree(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use walkdir::WalkDir;

    use super::*;

    /// Unpacks layers that are given as lists of entry names. A name that ends in a slash is a read-only folder, and
    /// `NAME>TARGET` is a link.
    fn unpacked(layers: &[&[&str]], most_bytes: u64) -> (Result<()>, Vec<String>) {
        let folder = tempfile::tempdir().unwrap();
        let world = folder.path().join("world");
        fs::create_dir_all(world.join("outside")).unwrap();
        fs::write(world.join("outside/kept"), "").unwrap();
        let files = layers.iter().enumerate().map(|(index, names)| {
            let file = folder.path().join(index.to_string());
            let mut layer = tar::Builder::new(File::create(&file).unwrap());
            for entry in *names {
                let (mut header, (name, target)) =
                    (tar::Header::new_old(), entry.split_once('>').unwrap_or((entry, "")));
                header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
                header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
                let type_ = if name.ends_with('/') { EntryType::Directory } else { EntryType::Regular };
                header.set_entry_type(if target.is_empty() { type_ } else { EntryType::Symlink });
                header.set_mode(0o555);
                header.set_size(0);
                header.set_cksum();
                layer.append(&header, io::empty()).unwrap();
            }
            file
        });
        let result = unpack(&files.collect_vec(), &world.join("root"), most_bytes);
        let found =
            WalkDir::new(&world).sort_by_file_name().into_iter().flatten().filter(|it| it.file_type().is_file());
        (result, found.map(|it| it.path().strip_prefix(&world).unwrap().display().to_string()).collect())
    }

    #[test]
    fn a_layer_removes_hides_and_replaces_what_is_below_it() {
        let lower = ["a/", "a/old", "b/", "b/gone", "b/stays", "c/", "c/inside"];
        let (result, files) = unpacked(&[&lower, &["a/new", "a/.wh..wh..opq", "b/.wh.gone", "c"]], MOST_BYTES);
        result.unwrap();
        assert_eq!(files, ["outside/kept", "root/a/new", "root/b/stays", "root/c"]);
    }

    #[test]
    fn nothing_is_written_or_removed_outside_the_root() {
        for (entry, is_refused) in [
            ("../outside/new", true),
            ("../outside/kept", true),
            ("link/new", true),
            ("link/kept", true),
            ("link/.wh.kept", false),
            ("link/.wh..wh..opq", false),
            ("../.wh.outside", false),
            (".wh...", false),
        ] {
            let (result, files) = unpacked(&[&["link>../outside"], &[entry]], MOST_BYTES);
            assert_eq!((result.is_err(), files), (is_refused, vec!["outside/kept".to_owned()]), "{entry}");
        }
    }

    #[test]
    fn an_image_past_the_limit_is_refused() {
        let (result, files) = unpacked(&[&["a", "b"]], ENTRY_BYTES);
        assert!(result.unwrap_err().to_string().contains("more than the limit"));
        assert_eq!(files, ["outside/kept"]);
    }
}
