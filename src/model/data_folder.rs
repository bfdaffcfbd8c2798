//! The kind `DataFolder`, through which planners see the folders on this machine that hold the data of pods with real
//! processes.
//!
//! No API server stores the kind `DataFolder`. The container runtime has one object for each folder that exists, or
//! that a sandbox is about to make. Deleting the object removes the folder.

use kube::CustomResource;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(group = "fauxmetal.test", version = "v1alpha1", kind = "DataFolder", schema = "disabled", derive = "PartialEq")]
pub struct DataFolderSpec {
    pub content: Content,
    /// How many sandboxes (each the real processes of one pod) use the folder now. A folder can be in use after its pod
    /// is gone, since the pod's processes keep running if their host is cut off from the network.
    pub users: u32,
}

/// What a folder holds. The string in each variant is the folder's name on disk.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Content {
    /// The logs of the pod with this UID, and its volumes that are removed with it, such as an `emptyDir`.
    Pod(String),
    /// The disk of the stub host (a host without a VM) that has this instance ID.
    Disk(String),
    /// The data of a [remote](super::backing::Place::Remote) volume.
    Volume(String),
}

impl Content {
    /// The name of the folder's [`DataFolder`].
    pub fn object_name(&self) -> String {
        match self {
            Self::Pod(uid) => format!("pod-{uid}"),
            Self::Disk(instance) => format!("disk-{instance}"),
            Self::Volume(name) => format!("volume-{name}"),
        }
    }
}

impl DataFolder {
    pub fn unused(content: Content) -> Self {
        Self::new(&content.object_name(), DataFolderSpec { content, users: 0 })
    }
}
