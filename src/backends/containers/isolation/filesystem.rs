//! A container's filesystem: a root with a writable layer in memory, and the steps that mount everything else into it.
//!
//! The sources of all mounts are opened before `pivot_root`, and are attached after it. So no symlink of an image or a
//! volume can lead a mount point out of the container.

use std::{
    ffi::{CStr, CString},
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{
        CWD, FileType, Mode, OFlags, ResolveFlags, chmod, fstat, mkdir, mkdirat, open, openat2, stat, statvfs, symlink,
    },
    io::Errno,
    mount::{
        MountFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount, mount_bind, mount_bind_recursive, move_mount,
        open_tree, unmount,
    },
    process::{chdir, pivot_root},
    thread::UnshareFlags,
};

use super::c_string;
use crate::backends::containers::namespaces::unshare;

const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const DEVICE_LINKS: [(&str, &str); 6] = [
    ("/proc/self/fd", "/dev/fd"),
    ("/proc/self/fd/0", "/dev/stdin"),
    ("/proc/self/fd/1", "/dev/stdout"),
    ("/proc/self/fd/2", "/dev/stderr"),
    ("/proc/kcore", "/dev/core"),
    ("pts/ptmx", "/dev/ptmx"),
];
/// Through these paths a container could change this machine's kernel if root runs the cluster. A real kubelet makes
/// them read-only too.
const KERNEL_SETTINGS: [&CStr; 5] = [c"/proc/bus", c"/proc/fs", c"/proc/irq", c"/proc/sys", c"/proc/sysrq-trigger"];

/// A bind mount of a file or folder of this machine into the container.
pub struct Mount<'a> {
    pub source: &'a Path,
    /// The path inside `source` that is mounted, as in a volume mount's `subPath`. It is created as a folder if it is
    /// missing. It must not lead out of `source` through a symlink.
    pub sub_path: &'a Path,
    pub target: &'a Path,
}

pub struct Filesystem {
    /// Describes how to mount the container's writable layer, root, `/proc` and `/sys`. They are first mounted in an
    /// empty folder of this machine, before `pivot_root` switches to the new root.
    scratch: Scratch,
    steps: Vec<Step>,
    /// The mode of the folders that are made to hold mount points.
    folder_mode: Mode,
}

struct Scratch {
    folder: CString,
    layer_options: CString,
    overlay_options: Option<CString>,
}

enum Step {
    Folder(CString, Mode),
    Symlink {
        target: CString,
        link: CString,
    },
    Bind {
        source: CString,
        sub_paths: Vec<CString>,
        target: CString,
        tree: Option<OwnedFd>,
    },
    Memory {
        type_: &'static CStr,
        target: &'static CStr,
        options: &'static CStr,
    },
    /// Covers a file or folder, if it exists, with one that nobody may read.
    Mask {
        target: CString,
        covers: Option<[OwnedFd; 2]>,
    },
    ReadOnly {
        target: CString,
        is_recursive: bool,
    },
}

impl Filesystem {
    /// Starts a filesystem whose root has the files of `image`, or none, under a writable layer of `layer_bytes`.
    /// `scratch` is an empty folder on which the layer is mounted. Only the container's mount namespace sees that
    /// mount.
    pub fn new(scratch: &Path, image: Option<&Path>, layer_bytes: u64, folder_mode: u32) -> io::Result<Self> {
        let overlay_options = image.map(|image| {
            let lower = image.to_string_lossy().replace('\\', r"\\").replace(',', r"\,").replace(':', r"\:");
            c_string(format!("lowerdir={lower},upperdir=upper,workdir=work,userxattr"))
        });
        let scratch = Scratch {
            folder: c_string(scratch)?,
            layer_options: c_string(format!("size={layer_bytes}"))?,
            overlay_options: overlay_options.transpose()?,
        };
        Ok(Self { scratch, steps: Vec::new(), folder_mode: Mode::from_raw_mode(folder_mode) })
    }

    /// Adds /proc, /sys and /dev. The folder `limits` has files that imitate the container's cgroup, and is mounted at
    /// /sys/fs/cgroup.
    pub fn add_kernel_files(&mut self, limits: &Path, shared_memory: &Path) -> io::Result<()> {
        self.add_file("proc".as_ref(), "/proc".as_ref())?;
        self.add_file("sys".as_ref(), "/sys".as_ref())?;
        self.add_file(limits, "/sys/fs/cgroup".as_ref())?;
        self.add_read_only("/sys".as_ref(), true)?;
        self.add_folder("/dev".as_ref())?;
        self.steps.push(Step::Memory { type_: c"tmpfs", target: c"/dev", options: c"mode=755,size=65536k" });
        DEVICES.map(Path::new).iter().try_for_each(|device| self.add_file(device, device))?;
        DEVICE_LINKS.iter().try_for_each(|(target, link)| self.add_symlink(target.as_ref(), link.as_ref()))?;
        self.add_folder("/dev/pts".as_ref())?;
        self.steps.push(Step::Memory { type_: c"devpts", target: c"/dev/pts", options: c"ptmxmode=0666,mode=620" });
        self.add_folder("/dev/mqueue".as_ref())?;
        self.add_file(shared_memory, "/dev/shm".as_ref())
    }

    /// Makes a folder and those above it, unless they exist.
    pub fn add_folder(&mut self, path: &Path) -> io::Result<()> {
        let folders = prefixes(path)?.into_iter().map(|folder| Step::Folder(folder, self.folder_mode));
        self.steps.extend(folders);
        Ok(())
    }

    /// Makes a folder in which every user may write, such as /tmp.
    pub fn add_public_folder(&mut self, path: &Path) -> io::Result<()> {
        self.steps.push(Step::Folder(c_string(path)?, Mode::from_raw_mode(0o1777)));
        Ok(())
    }

    pub fn add_symlink(&mut self, target: &Path, link: &Path) -> io::Result<()> {
        self.steps.push(Step::Symlink { target: c_string(target)?, link: c_string(link)? });
        Ok(())
    }

    /// Mounts the whole of a file or folder.
    pub fn add_file(&mut self, source: &Path, target: &Path) -> io::Result<()> {
        self.add_mount(&Mount { source, sub_path: "".as_ref(), target })
    }

    pub fn add_mount(&mut self, Mount { source, sub_path, target }: &Mount) -> io::Result<()> {
        target.parent().map_or(Ok(()), |folder| self.add_folder(folder))?;
        let (source, sub_paths, target) = (c_string(source)?, prefixes(sub_path)?, c_string(target)?);
        self.steps.push(Step::Bind { source, sub_paths, target, tree: None });
        Ok(())
    }

    pub fn add_mask(&mut self, target: &Path) -> io::Result<()> {
        self.steps.push(Step::Mask { target: c_string(target)?, covers: None });
        Ok(())
    }

    /// Makes the mount at `target` read-only. No mount point can be made in it afterwards.
    pub fn add_read_only(&mut self, target: &Path, is_recursive: bool) -> io::Result<()> {
        self.steps.push(Step::ReadOnly { target: c_string(target)?, is_recursive });
        Ok(())
    }

    /// Returns the path in the container that each set-up step (such as a mount or a new folder) acts on. The number
    /// that [`Self::enter`] reports for a failed step is an index into this list.
    pub fn targets(&self) -> Vec<String> {
        let targets = self.steps.iter().map(|step| match step {
            Step::Memory { target, .. } => *target,
            Step::Folder(target, _)
            | Step::Symlink { link: target, .. }
            | Step::Bind { target, .. }
            | Step::Mask { target, .. }
            | Step::ReadOnly { target, .. } => target,
        });
        targets.map(|target| target.to_string_lossy().into_owned()).collect()
    }

    /// Builds the filesystem in a new mount namespace, and makes it the root of the calling child. `failed` is given
    /// the index of the set-up step (such as a mount) that fails, if one does.
    pub fn enter(&mut self, failed: &dyn Fn(usize)) -> io::Result<()> {
        unshare(UnshareFlags::NEWNS)?;
        self.scratch.fill(self.folder_mode)?;
        for (number, step) in self.steps.iter_mut().enumerate() {
            step.pick_up().inspect_err(|_| failed(number))?;
        }
        chdir(c"root")?;
        // This stacks the old root on top of the new one, and the next call unmounts the old root.
        pivot_root(c".", c".")?;
        unmount(c".", UnmountFlags::DETACH)?;
        chdir(c"/")?;
        for (number, step) in self.steps.iter_mut().enumerate() {
            step.take().inspect_err(|_| failed(number))?;
        }
        KERNEL_SETTINGS.iter().try_for_each(|path| match mount_bind_recursive(*path, *path) {
            Err(Errno::NOENT) => Ok(()),
            bound => bound.map_err(io::Error::from).and_then(|()| make_read_only(path, true)),
        })
    }
}

impl Scratch {
    /// Mounts the writable layer on the scratch folder, changes into it, and makes the root, /proc and /sys there.
    fn fill(&self, root_mode: Mode) -> io::Result<()> {
        let inert = MountFlags::NOSUID | MountFlags::NODEV;
        mount(c"tmpfs", &*self.folder, c"tmpfs", inert, &*self.layer_options)?;
        chdir(&*self.folder)?;
        [c"upper", c"work", c"root", c"proc", c"sys"].into_iter().try_for_each(|name| mkdir(name, root_mode))?;
        mkdir(c"unreadable-folder", Mode::empty())?;
        open(c"unreadable-file", OFlags::CREATE | OFlags::CLOEXEC, Mode::empty())?;
        match &self.overlay_options {
            Some(options) => mount(c"overlay", c"root", c"overlay", inert, &**options)?,
            None => mount_bind(c"upper", c"root")?,
        }
        mount(c"proc", c"proc", c"proc", inert | MountFlags::NOEXEC, None)?;
        // The kernel refuses a new sysfs if a part of the present one is hidden, as it is inside Docker. The container
        // then sees this machine's sysfs, with this machine's network interfaces.
        let sysfs = mount(c"sysfs", c"sys", c"sysfs", inert | MountFlags::NOEXEC | MountFlags::RDONLY, None);
        Ok(sysfs.or_else(|_| mount_bind_recursive(c"/sys", c"sys"))?)
    }
}

impl Step {
    /// Opens the source of the step's mount, while the child still sees this machine's files.
    fn pick_up(&mut self) -> io::Result<()> {
        match self {
            Self::Bind { source, sub_paths, tree, .. } => {
                let mut place = open(&**source, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
                if let Some(whole) = sub_paths.last() {
                    sub_paths.iter().try_for_each(|part| ensure_beneath(place.as_fd(), part))?;
                    place = open_beneath(place.as_fd(), whole)?;
                }
                *tree = Some(copy_of(place.as_fd(), c"")?);
            }
            Self::Mask { covers, .. } => {
                *covers = Some([copy_of(CWD, c"unreadable-file")?, copy_of(CWD, c"unreadable-folder")?]);
            }
            _ => {}
        }
        Ok(())
    }

    fn take(&mut self) -> io::Result<()> {
        match self {
            Self::Folder(path, mode) => ensure_folder(path, *mode)?,
            Self::Symlink { target, link } => symlink(&**target, &**link)?,
            Self::Bind { target, tree, .. } => {
                let tree = tree.take().ok_or(Errno::BADF)?;
                if FileType::from_raw_mode(fstat(&tree)?.st_mode).is_dir() {
                    ensure_folder(target, Mode::from_raw_mode(0o755))?;
                } else if stat(&**target).is_err() {
                    open(&**target, OFlags::CREATE | OFlags::CLOEXEC, Mode::from_raw_mode(0o644))?;
                }
                attach(&tree, target)?;
            }
            Self::Memory { type_, target, options } => mount(*type_, *target, *type_, MountFlags::NOSUID, *options)?,
            Self::Mask { target, covers } => {
                if let (Ok(found), Some([file, folder])) = (stat(&**target), covers.take()) {
                    attach(if FileType::from_raw_mode(found.st_mode).is_dir() { &folder } else { &file }, target)?;
                }
            }
            Self::ReadOnly { target, is_recursive } => make_read_only(target, *is_recursive)?,
        }
        Ok(())
    }
}

/// Lists the ancestors of `path` from the top down, and then `path` itself: /a/b gives /a and /a/b.
fn prefixes(path: &Path) -> io::Result<Vec<CString>> {
    let named = Vec::from_iter(path.ancestors().filter(|part| part.file_name().is_some()));
    named.into_iter().rev().map(c_string).collect()
}

fn ensure_folder(path: &CStr, mode: Mode) -> io::Result<()> {
    if stat(path).is_err() {
        mkdir(path, mode)?;
        // The mode is set again, since the umask has removed some of its bits.
        chmod(path, mode)?;
    }
    Ok(())
}

fn open_beneath(folder: BorrowedFd, path: &CStr) -> Result<OwnedFd, Errno> {
    openat2(folder, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::BENEATH)
}

/// Creates the folder `path` inside a volume for a `subPath` mount, unless it exists. As with a real kubelet, the new
/// folder gets the mode of the volume's root folder.
fn ensure_beneath(volume: BorrowedFd, path: &CStr) -> Result<(), Errno> {
    match open_beneath(volume, path) {
        Err(Errno::NOENT) => {
            let mode = Mode::from_raw_mode(fstat(volume)?.st_mode);
            mkdirat(volume, path, mode)?;
            rustix::fs::chmodat(volume, path, mode, rustix::fs::AtFlags::empty())
        }
        found => found.map(drop),
    }
}

/// Copies the mounts at and below a path into a tree that is attached nowhere.
fn copy_of(folder: BorrowedFd, path: &CStr) -> Result<OwnedFd, Errno> {
    let whole = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_RECURSIVE;
    open_tree(folder, path, whole | OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::OPEN_TREE_CLOEXEC)
}

fn attach(tree: &OwnedFd, target: &CStr) -> Result<(), Errno> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
    move_mount(tree, c"", CWD, target, flags)
}

/// Makes a mount read-only. Its other flags are left alone, since a rootless process may not change them.
#[expect(unsafe_code, reason = "rustix has no call for it")]
pub(super) fn make_read_only(target: &CStr, is_recursive: bool) -> io::Result<()> {
    let attributes = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (flags, size) = (if is_recursive { libc::AT_RECURSIVE } else { 0 }, size_of_val(&attributes));
    // SAFETY: the kernel only reads the path and the attributes.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, CWD.as_raw_fd(), target.as_ptr(), flags, &raw const attributes, size)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// How many bytes a container has written to its writable layer, given a path to its root.
pub fn layer_usage(root: &Path) -> u64 {
    statvfs(root).map_or(0, |layer| (layer.f_blocks - layer.f_bfree) * layer.f_frsize)
}
