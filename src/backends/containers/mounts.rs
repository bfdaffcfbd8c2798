//! A container's filesystem, as arguments for bubblewrap.

use std::{
    ffi::{CString, OsStr, OsString},
    fs, io,
    os::{
        fd::AsRawFd,
        unix::{
            ffi::{OsStrExt, OsStringExt},
            fs::FileExt,
        },
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{MemfdFlags, Mode, OFlags, ResolveFlags, memfd_create, mkdir, openat2},
    mount::{MountFlags, mount},
    thread::UnshareFlags,
};

use super::namespaces::unshare;

/// The folders of this machine that a bound program sees, read-only. On most systems, /bin, /sbin and the /lib folders
/// are links into /usr.
const SHARED: [&str; 7] = ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64"];
/// The shared folders are also mounted unchanged under this path in the container. When `add_shared` replaces a
/// folder's entries by symlinks, those symlinks point here.
const WHOLE: &str = "/.host";

/// A bind mount of a file or folder of this machine into the container.
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    pub is_read_only: bool,
}

/// A list of command-line options for bubblewrap.
#[derive(Default)]
pub struct Arguments(Vec<OsString>);

impl Arguments {
    pub fn add<const N: usize>(&mut self, option: &str, values: [&dyn AsRef<OsStr>; N]) {
        self.0.extend([option.into()].into_iter().chain(values.map(|value| value.as_ref().to_owned())));
    }

    /// Writes the options to a file in memory for bubblewrap's `--args`, where a NUL ends each word.
    pub fn into_file(self) -> io::Result<fs::File> {
        let mut bytes = Vec::new();
        for word in self.0 {
            let word = CString::new(word.into_vec());
            let word = word.map_err(|_| io::Error::other("a path or a variable of the container holds a NUL byte"))?;
            bytes.extend(word.into_bytes_with_nul());
        }
        let file = fs::File::from(memfd_create("bwrap-arguments", MemfdFlags::CLOEXEC)?);
        file.write_all_at(&bytes, 0)?;
        Ok(file)
    }

    /// Adds an in-memory root filesystem with this machine's programs and libraries. The paths in `places` are left
    /// free for other mounts.
    pub fn add_machine_root(&mut self, places: &[PathBuf]) -> io::Result<()> {
        for shared in SHARED.map(Path::new).into_iter().filter(|shared| shared.exists()) {
            if let Ok(target) = shared.read_link() {
                self.add("--symlink", [&target, &shared]);
            } else {
                self.add("--ro-bind", [&shared, &whole(shared)]);
                self.add_shared(shared, places)?;
            }
        }
        self.add("--dir", [&"/tmp"]);
        Ok(())
    }

    /// Makes a path of this machine visible in the container, leaving the mount points in `places` free. A mount point
    /// cannot be created in a read-only folder. So a folder that contains a mount point is created afresh, and filled
    /// with symlinks to the real folder's entries.
    fn add_shared(&mut self, path: &Path, places: &[PathBuf]) -> io::Result<()> {
        if places.iter().any(|place| place == path) {
            return Ok(());
        }
        if path.is_dir() && places.iter().any(|place| place.starts_with(path)) {
            self.add("--dir", [&path]);
            return fs::read_dir(path)?.try_for_each(|entry| self.add_shared(&entry?.path(), places));
        }
        match path.read_link() {
            Ok(target) => self.add("--symlink", [&target, &path]),
            Err(_) if SHARED.map(Path::new).contains(&path) => self.add("--ro-bind", [&path, &path]),
            Err(_) => self.add("--symlink", [&whole(path), &path]),
        }
        Ok(())
    }

    pub fn add_mounts(&mut self, mut mounts: Vec<Mount>) {
        self.add("--proc", [&"/proc"]);
        self.add("--dev", [&"/dev"]);
        // Sorting puts each mount before those that are inside it.
        mounts.sort_by(|a, b| a.target.cmp(&b.target));
        for mount in &mounts {
            self.add("--bind", [&mount.source, &mount.target]);
        }
        for mount in mounts.iter().filter(|mount| mount.is_read_only) {
            self.add("--remount-ro", [&mount.target]);
        }
    }
}

fn whole(path: &Path) -> PathBuf {
    Path::new(WHOLE).join(path.strip_prefix("/").unwrap_or(path))
}

/// Whether a path in a bound program's container lies in a folder that is shared from this machine, such as /usr.
pub fn is_shared(path: &Path) -> bool {
    SHARED.iter().any(|shared| path.starts_with(shared))
}

/// If `path` lies in a shared folder that is a symlink on this machine, replaces that folder with the link's target:
/// /bin/sh becomes /usr/bin/sh. Any other path is returned unchanged.
pub fn resolve_shared(path: &Path) -> PathBuf {
    let resolve = |shared: &&str| {
        Some(Path::new("/").join(Path::new(shared).read_link().ok()?).join(path.strip_prefix(shared).ok()?))
    };
    SHARED.iter().find_map(resolve).unwrap_or_else(|| path.to_owned())
}

/// Resolves the symlinks in `path`, such as /var/run, inside the image at `root`. Left to itself, bubblewrap would
/// follow them out of the image.
pub fn resolve_in(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let folder = fs::File::open(root)?;
    let open =
        |part: &Path| openat2(&folder, part, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::IN_ROOT);
    let Some((part, found)) = path.ancestors().find_map(|part| Some((part, open(part).ok()?))) else {
        return Ok(path.to_owned());
    };
    let found = fs::read_link(format!("/proc/self/fd/{}", found.as_raw_fd()))?;
    let inside = found.strip_prefix(root).map_err(io::Error::other)?;
    Ok(Path::new("/").iter().chain(inside).chain(path.strip_prefix(part).map_err(io::Error::other)?).collect())
}

/// A writable layer in memory over an image's files. Only its own container sees it, and it ends with that container.
pub struct Overlay {
    scratch: CString,
    parts: [CString; 3],
    options: CString,
}

impl Overlay {
    /// Prepares an overlay on the files in `image`. `scratch` is an empty folder in which the overlay will be mounted.
    pub fn new(image: &Path, scratch: &Path) -> io::Result<Self> {
        let c_path = |path: &Path| CString::new(path.as_os_str().as_bytes());
        let [upper, work, root] = ["upper", "work", "root"].map(|part| scratch.join(part));
        let [lower_option, upper_option, work_option] = [image, &upper, &work]
            .map(|path| path.to_string_lossy().replace('\\', r"\\").replace(',', r"\,").replace(':', r"\:"));
        let options = format!("lowerdir={lower_option},upperdir={upper_option},workdir={work_option},userxattr");
        Ok(Self {
            scratch: c_path(scratch)?,
            parts: [c_path(&upper)?, c_path(&work)?, c_path(&root)?],
            options: CString::new(options)?,
        })
    }

    pub fn root(&self) -> &OsStr {
        OsStr::from_bytes(self.parts[2].as_bytes())
    }

    /// Mounts the layer in a new mount namespace. This runs in a child between fork and exec, so it only makes system
    /// calls.
    pub fn mount(&self) -> io::Result<()> {
        unshare(UnshareFlags::NEWNS)?;
        mount(c"tmpfs", &*self.scratch, c"tmpfs", MountFlags::empty(), None)?;
        self.parts.iter().try_for_each(|part| mkdir(&**part, Mode::from_raw_mode(0o755)))?;
        Ok(mount(c"overlay", &*self.parts[2], c"overlay", MountFlags::empty(), &*self.options)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absolute_link_of_an_image_stays_inside_it() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        ["var", "run"].iter().for_each(|name| fs::create_dir(root.join(name)).unwrap());
        std::os::unix::fs::symlink("/run", root.join("var/run")).unwrap();
        assert_eq!(resolve_in(&root, Path::new("/var/run/secrets/a")).unwrap(), Path::new("/run/secrets/a"));
    }
}
