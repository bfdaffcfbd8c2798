//! Gives volumes the file permissions that a real kubelet would, and works out what those let a container's non-root
//! user do.
//!
//! On a real Node a volume belongs to root, and to the group `fsGroup` if the pod has one and the volume supports it.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{Pod, Volume};
use walkdir::WalkDir;

use super::{ownership::User, volumes::Projection};
use crate::model::{
    backing::{Backing, HostPathType, Ownership, Place},
    pod::PodExt,
};

/// What `fsGroup` adds to a folder's mode. The set-group-ID bit passes the group on to new files.
const FOR_FS_GROUP: u32 = 0o2770;
const WRITE: u32 = 0o2;
const READ: u32 = 0o4;
/// A stub Node's disk starts empty, but a real Node has files in these trees, and we cannot know which. So any hostPath
/// in one of them is treated as existing.
const SYSTEM_TREES: [&str; 10] =
    ["/dev", "/sys", "/proc", "/usr", "/lib", "/etc", "/boot", "/run", "/var/run", "/var/lib/kubelet"];
/// These folders exist on a real Node, so a hostPath that names one of them, or a parent of one, is treated as
/// existing.
const SYSTEM_FOLDERS: [&str; 11] = [
    "/",
    "/home",
    "/mnt",
    "/opt",
    "/root",
    "/tmp",
    "/var/lib/cni/bin",
    "/var/lib/containers/storage",
    "/var/log/containers",
    "/var/log/pods",
    "/var/tmp",
];

/// Makes a volume's folder or file at `path` if it is missing. An error has the real kubelet's wording.
pub fn set_up(pod: &Pod, volume: &Volume, backing: &Backing, path: &Path) -> Result<()> {
    let mut is_file = false;
    match &backing.place {
        Place::Disk { path: on_node, type_ } => {
            check_host_path(on_node, *type_, path)?;
            is_file = type_.is_file();
        }
        Place::Image { .. } => return Ok(()),
        _ => {}
    }
    let mode = match path.metadata() {
        Ok(found) => found.permissions().mode(),
        Err(_) if is_file => {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            return Ok(fs::write(path, "")?);
        }
        Err(_) => {
            fs::create_dir_all(path)?;
            first_mode(volume, backing)
        }
    };
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(mode | added_by_fs_group(pod, backing)))?)
}

fn check_host_path(on_node: &str, type_: HostPathType, path: &Path) -> Result<()> {
    let named = Path::new(on_node);
    let is_system = SYSTEM_TREES.iter().any(|tree| named.starts_with(tree))
        || (!type_.is_file() && SYSTEM_FOLDERS.iter().any(|folder| Path::new(folder).starts_with(named)));
    let is_right = match path.metadata() {
        _ if type_ == HostPathType::Unchecked => true,
        Ok(found) => found.is_dir() != type_.is_file(),
        Err(_) => is_system || matches!(type_, HostPathType::DirectoryOrCreate | HostPathType::FileOrCreate),
    };
    ensure!(is_right, "hostPath type check failed: {on_node} is not a {}", type_.noun());
    Ok(())
}

fn first_mode(volume: &Volume, backing: &Backing) -> u32 {
    match &backing.place {
        // A real kubelet keeps ConfigMap and emptyDir volumes in folders on disk, with mode 0777. It keeps the pod's
        // other volumes, such as Secrets, in a tmpfs, whose root has mode 1777.
        Place::Pod if volume.config_map.is_some() || volume.empty_dir.is_some() => 0o777,
        Place::Pod => 0o1777,
        Place::Disk { path, .. } if ["/tmp", "/var/tmp"].contains(&path.trim_end_matches('/')) => 0o1777,
        _ => 0o755,
    }
}

/// The mode of an emptyDir that is in memory.
pub fn memory_mode(pod: &Pod) -> u32 {
    0o1777 | pod.fs_group().map_or(0, |_| FOR_FS_GROUP)
}

fn added_by_fs_group(pod: &Pod, backing: &Backing) -> u32 {
    if backing.ownership == Ownership::FsGroup && pod.fs_group().is_some() { FOR_FS_GROUP } else { 0 }
}

/// A volume as the user of one container sees it.
pub struct Mounted<'a> {
    pub pod: &'a Pod,
    pub backing: &'a Backing,
    pub user: &'a User,
}

impl Mounted<'_> {
    pub fn is_writable(&self, volume: &Path) -> bool {
        self.backing.ownership == Ownership::Server || self.allows(volume, WRITE)
    }

    /// Lists the files of a projected volume that the user may not read, by their paths in the volume.
    pub fn unreadable(&self, projection: &Projection, volume: &Path) -> Vec<PathBuf> {
        let files = WalkDir::new(volume).follow_links(true).into_iter().flatten().filter(|it| it.file_type().is_file());
        let closed = files.filter(|file| !self.allows(file.path(), READ));
        let closed = closed.filter_map(|file| Some(file.path().strip_prefix(volume).ok()?.to_owned()));
        // Tokens are left out. When a kubelet makes a token private, it also gives the file to the pod's user or
        // `fsGroup`, so the token stays readable.
        closed.filter(|file| !file.to_string_lossy().starts_with("..") && !projection.is_token(file)).collect()
    }

    fn allows(&self, path: &Path, right: u32) -> bool {
        let is_in_group = added_by_fs_group(self.pod, self.backing) != 0 || self.user.groups.contains(&0);
        let mode = path.metadata().map_or(0, |found| found.permissions().mode());
        mode & (if is_in_group { right << 3 } else { right }) != 0
    }
}
