//! Builds the root filesystem for a container that runs a bound program, and so has no image. The container sees this
//! machine's programs, libraries and configuration, read-only.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use rustix::process::geteuid;
use walkdir::WalkDir;

use super::filesystem::Filesystem;

/// The folders of this machine that a container sees when it runs a local executable in place of an image. On most
/// systems, /bin, /sbin and the /lib folders are links into /usr.
const SHARED: [&str; 7] = ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64"];
/// The shared folders are also mounted unchanged under this path in the container. When `add_shared` replaces a
/// folder's entries by symlinks, those symlinks point here.
const WHOLE: &str = "/.host";

/// The files in /etc that belong to the user who runs the cluster and are not world-readable. Unless they are masked,
/// any user in a container can read them, since the kernel maps every container's user to the files' owner.
static PRIVATE: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let is_private = |file: &fs::Metadata| file.uid() == geteuid().as_raw() && file.mode() & 0o004 == 0;
    let found = WalkDir::new("/etc").into_iter().flatten().filter(|it| it.metadata().is_ok_and(|it| is_private(&it)));
    found.map(|entry| whole(entry.path())).collect()
});

/// Adds /tmp, and the folders that the container shares with this machine, such as /usr. The paths in `mount_points`
/// are left free for other mounts.
pub fn add(filesystem: &mut Filesystem, mount_points: &[PathBuf]) -> io::Result<()> {
    for shared in SHARED.map(Path::new).into_iter().filter(|shared| shared.exists()) {
        if let Ok(target) = shared.read_link() {
            filesystem.add_symlink(&target, shared)?;
        } else {
            add_read_only(filesystem, shared, &whole(shared))?;
            add_shared(filesystem, shared, mount_points)?;
        }
    }
    filesystem.add_public_folder("/tmp".as_ref())
}

/// The paths at which a container would see this machine's private files.
pub fn private_paths() -> &'static [PathBuf] {
    &PRIVATE
}

/// Makes a path of this machine visible in the container. A mount point cannot be created in a read-only folder. So a
/// folder that contains a mount point is created afresh, and filled with symlinks to the real folder's entries.
fn add_shared(filesystem: &mut Filesystem, path: &Path, mount_points: &[PathBuf]) -> io::Result<()> {
    if mount_points.iter().any(|point| point == path) {
        return Ok(());
    }
    if path.is_dir() && mount_points.iter().any(|point| point.starts_with(path)) {
        filesystem.add_folder(path)?;
        return fs::read_dir(path)?.try_for_each(|entry| add_shared(filesystem, &entry?.path(), mount_points));
    }
    match path.read_link() {
        Ok(target) => filesystem.add_symlink(&target, path),
        Err(_) if SHARED.map(Path::new).contains(&path) => add_read_only(filesystem, path, path),
        Err(_) => filesystem.add_symlink(&whole(path), path),
    }
}

fn add_read_only(filesystem: &mut Filesystem, source: &Path, target: &Path) -> io::Result<()> {
    filesystem.add_file(source, target)?;
    filesystem.add_read_only(target, true)
}

fn whole(path: &Path) -> PathBuf {
    Path::new(WHOLE).join(path.strip_prefix("/").unwrap_or(path))
}

/// Whether a path in the container lies in a folder that is shared from this machine, such as /usr.
pub fn is_shared(path: &Path) -> bool {
    SHARED.iter().any(|shared| path.starts_with(shared))
}

/// If `path` lies in a shared folder that is a symlink on this machine, replaces that folder with the link's target:
/// /bin/sh becomes /usr/bin/sh. Any other path is returned unchanged.
pub fn resolve(path: &Path) -> PathBuf {
    let resolve = |shared: &&str| {
        Some(Path::new("/").join(Path::new(shared).read_link().ok()?).join(path.strip_prefix(shared).ok()?))
    };
    SHARED.iter().find_map(resolve).unwrap_or_else(|| path.to_owned())
}
