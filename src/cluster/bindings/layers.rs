//! Unpacks an image's layers, one over another, into a folder.
//!
//! Each link is resolved as if that folder were `/`, as it will be in the container. So no entry can write outside it.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufReader},
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use rustix::fs::OFlags;
use tar::{Archive, EntryType};

use crate::backends::containers::{
    confined::open_in,
    ownership::{Entry, Owners},
    remove_tree,
};

/// The most bytes that an image may take once it is unpacked.
pub const MOST_BYTES: u64 = 8 << 30;
/// Each entry counts as at least this many bytes towards the limit on an image's size, since even an empty file takes
/// room on the disk.
const ENTRY_BYTES: u64 = 4096;
/// In an OCI layer, a file named `.wh.NAME` deletes the file `NAME` of the layers below. A file named `.wh..wh..opq`
/// hides all that those layers have put in its folder.
const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..opq";
/// The mode of a folder that no layer has an entry for, and of an entry whose mode is blank.
const DEFAULT_MODE: u32 = 0o755;

/// Unpacks `layers`, which are tar files with the lowest first, into the new folder `root`. Returns the owners that the
/// layers give the files.
pub fn unpack(layers: &[PathBuf], root: &Path, most_bytes: u64) -> Result<Owners> {
    create_folder(root)?;
    let mut tree = Tree { root: root.canonicalize()?, opened: File::open(root)?, entries: BTreeMap::new() };
    let mut bytes = 0_u64;
    for layer in layers {
        // Whiteouts are applied first, because they affect only the layers below, wherever they appear in their own
        // layer.
        for entry in Archive::new(File::open(layer)?).entries_with_seek()? {
            let entry = entry?;
            bytes = bytes.saturating_add(entry.size().max(ENTRY_BYTES));
            ensure!(bytes <= most_bytes, "the image holds more than the limit of {} MiB", most_bytes >> 20);
            tree.apply_whiteout(&entry.path()?)?;
        }
        for entry in Archive::new(BufReader::new(File::open(layer)?)).entries()? {
            let mut entry = entry?;
            let path = Path::new("/").join(entry.path()?);
            tree.add(&path, &mut entry).with_context(|| format!("cannot unpack {}", path.display()))?;
        }
    }
    Ok(Owners::of(&tree.entries))
}

/// The files that have been unpacked so far. A *place* is an absolute path inside the container, with no symlink among
/// its parent folders.
struct Tree {
    root: PathBuf,
    opened: File,
    /// The owner and the mode that the layers give each file and folder, by its absolute path in the container.
    entries: BTreeMap<PathBuf, Entry>,
}

impl Tree {
    fn add(&mut self, path: &Path, entry: &mut tar::Entry<impl io::Read>) -> Result<()> {
        let type_ = entry.header().entry_type();
        // Device files are skipped: only root can create them, and each container gets its own /dev anyway.
        let is_device = matches!(type_, EntryType::Char | EntryType::Block | EntryType::Fifo);
        if is_device || type_.is_pax_global_extensions() || whiteout(path).is_some() {
            return Ok(());
        }
        ensure!(!path.components().any(|part| part == Component::ParentDir), "it is outside the image");
        // An entry for the root itself is skipped, since the runtime sets the owner and the mode of `/`.
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return Ok(()) };
        let place = self.make_folder(folder)?.join(name);
        let target = self.on_disk(&place);
        if !(type_.is_dir() && target.symlink_metadata().is_ok_and(|it| it.is_dir())) {
            self.remove(&place)?;
        }

        if type_.is_hard_link() {
            let original = entry.link_name()?.and_then(|name| self.place(&name)).context("its original is missing")?;
            fs::hard_link(self.on_disk(&original), target)?;
            self.entries.extend(self.entries.get(&original).map(|entry| (place, *entry)));
            return Ok(());
        }
        entry.unpack(&target)?;
        if type_.is_symlink() {
            return Ok(());
        }
        // Some tools leave the fields for the owner blank, which stands for root.
        let id = |field: io::Result<u64>| field.ok().and_then(|id| u32::try_from(id).ok()).unwrap_or_default();
        let (header, is_folder) = (entry.header(), target.is_dir());
        let mode = header.mode().unwrap_or(DEFAULT_MODE) & 0o7777;
        if is_folder {
            // A folder is kept writable, so that later entries can be unpacked into it.
            fs::set_permissions(target, fs::Permissions::from_mode(mode & 0o1777 | 0o700))?;
        }
        self.entries.insert(place, Entry { uid: id(header.uid()), gid: id(header.gid()), mode, is_folder });
        Ok(())
    }

    fn apply_whiteout(&mut self, path: &Path) -> io::Result<()> {
        let Some(name) = whiteout(path) else { return Ok(()) };
        let Some(place) = self.place(&path.with_file_name(name)) else { return Ok(()) };
        match place.parent().filter(|_| name == OPAQUE) {
            Some(folder) => fs::read_dir(self.on_disk(folder))?
                .try_for_each(|hidden| self.remove(&folder.join(hidden?.file_name()))),
            None => self.remove(&place),
        }
    }

    fn remove(&mut self, place: &Path) -> io::Result<()> {
        let path = self.on_disk(place);
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => remove_tree(&path)?,
            Ok(_) => fs::remove_file(path)?,
            Err(_) => return Ok(()),
        }
        let from_here = self.entries.range(place.to_owned()..).map(|(path, _)| path);
        for gone in Vec::from_iter(from_here.take_while(|path| path.starts_with(place)).cloned()) {
            self.entries.remove(&gone);
        }
        Ok(())
    }

    /// Returns the absolute path of an entry inside the container, with the symlinks among its parent folders resolved,
    /// or `None` if its folder does not exist. If the entry itself is a symlink, that is not followed.
    fn place(&self, path: &Path) -> Option<PathBuf> {
        let path = Path::new("/").join(path);
        Some(self.find_folder(path.parent()?).ok()?.join(path.file_name()?))
    }

    /// Returns the absolute path of a folder inside the container, after following every symlink on the way.
    fn find_folder(&self, path: &Path) -> io::Result<PathBuf> {
        let folder = open_in(&self.opened, path, OFlags::PATH | OFlags::DIRECTORY)?;
        let on_disk = fs::read_link(format!("/proc/self/fd/{}", folder.as_raw_fd()))?;
        Ok(Path::new("/").join(on_disk.strip_prefix(&self.root).map_err(io::Error::other)?))
    }

    /// Works like [`Self::find_folder`], but creates the folders that are missing.
    fn make_folder(&self, path: &Path) -> Result<PathBuf> {
        match (self.find_folder(path), path.parent().zip(path.file_name())) {
            (Err(error), Some((above, name))) if error.kind() == io::ErrorKind::NotFound => {
                let place = self.make_folder(above)?.join(name);
                ensure!(!self.on_disk(&place).is_symlink(), "the link {} leads nowhere in the image", place.display());
                create_folder(&self.on_disk(&place))?;
                Ok(place)
            }
            (found, _) => Ok(found?),
        }
    }

    fn on_disk(&self, place: &Path) -> PathBuf {
        self.root.join(place.strip_prefix("/").unwrap_or(place))
    }
}

fn whiteout(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.strip_prefix(WHITEOUT)
}

/// Creates a folder whose mode does not depend on the user's umask.
fn create_folder(path: &Path) -> io::Result<()> {
    fs::create_dir(path).and_then(|()| fs::set_permissions(path, fs::Permissions::from_mode(DEFAULT_MODE)))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use walkdir::WalkDir;

    use super::*;
    use crate::backends::containers::ownership::User;

    /// Unpacks layers that are given as lists of entry names. A name that ends in a slash is a read-only folder,
    /// `NAME>TARGET` is a symlink, and `NAME=TARGET` is a hard link. A name that ends in `secret` is a file that only
    /// UID 7 may read and write.
    fn unpacked(layers: &[&[&str]], most_bytes: u64) -> (Result<Owners>, Vec<String>) {
        let folder = tempfile::tempdir().unwrap();
        let world = folder.path().join("world");
        fs::create_dir_all(world.join("outside")).unwrap();
        fs::write(world.join("outside/kept"), "").unwrap();
        let files = layers.iter().enumerate().map(|(index, names)| {
            let file = folder.path().join(index.to_string());
            let mut layer = tar::Builder::new(File::create(&file).unwrap());
            for entry in *names {
                let (mut header, (name, target)) =
                    (tar::Header::new_old(), entry.split_once(['>', '=']).unwrap_or((entry, "")));
                header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
                header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
                let type_ = if name.ends_with('/') { EntryType::Directory } else { EntryType::Regular };
                let link = if entry.contains('=') { EntryType::Link } else { EntryType::Symlink };
                header.set_entry_type(if target.is_empty() { type_ } else { link });
                header.set_mode(0o555);
                if name.ends_with("secret") {
                    header.set_uid(7);
                    header.set_mode(0o600);
                }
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
            ("hard=../outside/kept", true),
            ("hard=link/kept", true),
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
    fn links_resolve_inside_the_root() {
        let lower = ["run/", "run/old", "var/run>/run", "up>../.."];
        let upper = ["var/run/app/new", "var/run/.wh.old", "hard=/var/run/app/new", "up/outside/kept"];
        let (result, files) = unpacked(&[&lower, &upper], MOST_BYTES);
        result.unwrap();
        assert_eq!(files, ["outside/kept", "root/hard", "root/outside/kept", "root/run/app/new"]);
    }

    #[test]
    fn owners_are_recorded_where_the_files_end_up() {
        let lower = ["run/", "var/run>/run", "var/run/secret", "gone/secret", "hidden/secret", "secret"];
        let upper = [".wh.gone", "hidden/.wh..wh..opq", "secret>run", "./hard=var/run/secret"];
        let owners = unpacked(&[&lower, &upper], MOST_BYTES).0.unwrap();
        let [owner, other] = [7, 8].map(|uid| owners.access(&User { uid, gid: 0, groups: [].into() }));
        assert_eq!(owner.writable, ["/hard", "/run/secret"].map(PathBuf::from));
        assert_eq!((other.unreadable, other.writable), (owner.writable, owner.unreadable));
    }

    #[test]
    fn an_image_past_the_limit_is_refused() {
        let (result, files) = unpacked(&[&["a", "b"]], ENTRY_BYTES);
        assert!(result.unwrap_err().to_string().contains("more than the limit"));
        assert_eq!(files, ["outside/kept"]);
    }
}
