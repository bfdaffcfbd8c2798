//! Where the runtime keeps its files, inside the cluster's folder.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    pub const NAME: &str = "containers";

    /// The path is made absolute, since containers are started from elsewhere.
    pub fn of_cluster(cluster: &Path) -> io::Result<Self> {
        Ok(Self(cluster.canonicalize()?.join(Self::NAME)))
    }

    pub(super) fn contains(&self, path: &Path) -> bool {
        path.starts_with(&self.0)
    }

    /// The root filesystems of the bound images.
    pub fn images(&self) -> PathBuf {
        self.0.join("images")
    }

    /// A folder for each pod, by its UID. It outlasts reboots and restarts, as a kubelet's does.
    pub(super) fn pods(&self) -> PathBuf {
        self.0.join("pods")
    }

    /// The data of a persistent volume.
    pub(super) fn volume(&self, name: &str) -> PathBuf {
        self.0.join("volumes").join(name)
    }

    /// What hostPath volumes take for the disk of a stub.
    pub(super) fn disk(&self, instance: &str) -> PathBuf {
        self.0.join("disks").join(instance)
    }
}

/// Also removes the folders that a container has made read-only. One that does not exist counts as removed.
pub fn remove_tree(root: &Path) -> io::Result<()> {
    match fs::remove_dir_all(root) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            // The walk opens a folder before it yields it, so one that could not be entered takes another round.
            while unlock_folders(root)? {}
            fs::remove_dir_all(root)
        }
        result => result,
    }
}

/// Returns whether there was any to unlock.
fn unlock_folders(root: &Path) -> io::Result<bool> {
    let mut has_changed = false;
    for folder in WalkDir::new(root).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
        if folder.metadata()?.permissions().mode() & 0o700 != 0o700 {
            fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o700))?;
            has_changed = true;
        }
    }
    Ok(has_changed)
}
