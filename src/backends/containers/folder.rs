//! Defines where the container runtime keeps its files inside the cluster's folder.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::copy::copy_tree;
use super::logs::Log;
use crate::model::data_folder::Content;

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    pub const NAME: &str = "containers";
    /// The name of the subfolder of a pod's folder that has a folder for each container.
    pub(super) const OF_CONTAINERS: &str = "containers";

    /// Returns the runtime's folder in a cluster's folder. The path is made absolute, since containers are started from
    /// another working directory.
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

    /// Holds a folder for each pod, named by the pod's UID. Like a kubelet's, these folders outlast reboots and
    /// restarts.
    pub(super) fn pods(&self) -> PathBuf {
        self.0.join("pods")
    }

    /// The stored log of each container of the pod with this UID, by the container's name.
    pub fn logs_of(&self, pod: &str) -> io::Result<Vec<(String, Log)>> {
        let parent = self.pods().join(pod).join(Self::OF_CONTAINERS);
        Ok(subfolders(&parent)?.into_iter().map(|name| (name.clone(), Log::new(parent.join(name)))).collect())
    }

    /// The folder with the data of a volume that every Node can mount.
    pub(super) fn volume(&self, name: &str) -> PathBuf {
        self.volumes().join(name)
    }

    fn volumes(&self) -> PathBuf {
        self.0.join("volumes")
    }

    fn disks(&self) -> PathBuf {
        self.0.join("disks")
    }

    /// The folder that stands in for a stub's disk, and holds its hostPath and local volumes.
    pub(super) fn disk(&self, instance: &str) -> PathBuf {
        self.disks().join(instance)
    }

    pub(super) fn path_of(&self, content: &Content) -> PathBuf {
        match content {
            Content::Pod(uid) => self.pods().join(uid),
            Content::Disk(instance) => self.disk(instance),
            Content::Volume(name) => self.volume(name),
        }
    }

    /// Copies the data of all pods, disks and volumes into the folder `copy`, which does not exist yet.
    pub fn save_data(&self, copy: &Path) -> Result<()> {
        copy_data(self, &Self(copy.to_owned()))
    }

    /// Replaces the data of all pods, disks and volumes with what [`Self::save_data`] has put into `copy`. No container
    /// may be running.
    pub fn restore_data(&self, copy: &Path) -> Result<()> {
        for folder in self.data() {
            remove_tree(&folder).with_context(|| format!("cannot remove {}", folder.display()))?;
        }
        copy_data(&Self(copy.to_owned()), self)
    }

    /// Whether a path is inside a volume or a disk, where a container can have made a symlink. `path` is relative to a
    /// copy that [`Self::save_data`] has made. A symlink anywhere else in such a copy is unsafe to restore, since the
    /// runtime would follow it outside any container.
    pub fn is_writable_by_containers(path: &Path) -> bool {
        let parts = Vec::from_iter(path.iter().map(|part| part.to_str().unwrap_or_default()));
        matches!(parts[..], ["volumes" | "disks", _, _, ..] | ["pods", _, "volumes", _, _, ..])
    }

    fn data(&self) -> [PathBuf; 3] {
        [self.pods(), self.disks(), self.volumes()]
    }

    /// Lists the folders of all pods, disks and volumes.
    pub(super) fn contents(&self) -> Result<Vec<Content>> {
        let list = |parent: PathBuf, content: fn(String) -> Content| {
            let names = subfolders(&parent).with_context(|| format!("cannot read {}", parent.display()))?;
            anyhow::Ok(Vec::from_iter(names.into_iter().map(content)))
        };
        let (pods, disks) = (list(self.pods(), Content::Pod)?, list(self.disks(), Content::Disk)?);
        Ok([pods, disks, list(self.volumes(), Content::Volume)?].concat())
    }
}

fn copy_data(from: &Folder, to: &Folder) -> Result<()> {
    fs::create_dir_all(&to.0).with_context(|| format!("cannot make {}", to.0.display()))?;
    let mut pairs = from.data().into_iter().zip(to.data()).filter(|(from, _)| from.exists());
    pairs.try_for_each(|(from, to)| copy_tree(&from, &to))
}

fn subfolders(parent: &Path) -> io::Result<Vec<String>> {
    let entries: Vec<_> = match fs::read_dir(parent) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        entries => entries?.collect::<io::Result<_>>()?,
    };
    Ok(entries.iter().filter(|it| it.path().is_dir()).flat_map(|it| it.file_name().into_string()).collect())
}

/// Removes a folder and its contents, even subfolders that a container has made read-only. A folder that does not exist
/// counts as removed.
pub fn remove_tree(root: &Path) -> io::Result<()> {
    match fs::remove_dir_all(root) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            // `unlock_folders` cannot descend into a folder that was unreadable when it got there, so it is repeated
            // until it finds no more modes to change.
            while unlock_folders(root)? {}
            fs::remove_dir_all(root)
        }
        result => result,
    }
}

/// Gives the owner full access to `root` and to each folder below it that can be reached. Returns whether any mode was
/// changed.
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
