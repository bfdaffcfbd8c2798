//! Where a volume's data is kept on this machine, for a pod that runs a real program and is not only simulated.

use k8s_openapi::api::core::v1::{FCVolumeSource, HostPathVolumeSource, PersistentVolume, Volume};
use serde::{Deserialize, Serialize};

use super::{
    image::{Bindings, ImageSource},
    quantity::parse_millis,
    storage::VolumeExt,
};
use crate::api::identity::Digest;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backing {
    pub place: Place,
    /// The capacity of a PersistentVolume. If the volume's mode is `Block`, this is the size of its device.
    pub bytes: Option<u64>,
    pub ownership: Ownership,
}

/// The owner that a volume's files would have on a real Node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ownership {
    Root,
    /// The files belong to root, and their group is the pod's `fsGroup` if the pod has one.
    FsGroup,
    /// The volume is on an NFS server, which decides who may write. fauxmetal assumes that everybody may.
    Server,
}

/// The type of file that a hostPath volume requires at its path. The variants have the API's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::EnumString)]
pub enum HostPathType {
    #[default]
    Unchecked,
    DirectoryOrCreate,
    Directory,
    FileOrCreate,
    File,
    Socket,
    CharDevice,
    BlockDevice,
}

impl HostPathType {
    /// Whether this type is anything other than a directory. Sockets and devices count as files, since fauxmetal
    /// provides an empty file in their place.
    pub fn is_file(self) -> bool {
        !matches!(self, Self::Unchecked | Self::DirectoryOrCreate | Self::Directory)
    }

    /// The real kubelet's name for this type of file, as used in its messages.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Unchecked | Self::DirectoryOrCreate | Self::Directory => "directory",
            Self::FileOrCreate | Self::File => "file",
            Self::Socket => "socket file",
            Self::CharDevice => "character device",
            Self::BlockDevice => "block device",
        }
    }
}

impl Ownership {
    fn of(is_host_path: bool, is_nfs: bool) -> Self {
        match (is_host_path, is_nfs) {
            (true, _) => Self::Root,
            (_, true) => Self::Server,
            _ => Self::FsGroup,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Place {
    /// A folder that is removed with the pod.
    Pod,
    /// A path on the disk of the pod's host.
    Disk { path: String, type_: HostPathType },
    /// A path in network storage, which is emulated by a folder that every Node reaches. The folder's name is a hash of
    /// what identifies the storage, such as its server or its handle. Existing clusters have data under these names, so
    /// the names must never change.
    Remote { folder: String, path: String },
    /// The files of an unpacked image.
    Image { id: String },
    /// The volume is an image whose files have not been unpacked here.
    UnboundImage,
    /// The volume cannot be provided, since its content would come from a cloud or from a plugin that does not run
    /// here.
    Unavailable,
}

impl Backing {
    /// Finds where the data is kept for a volume that a pod declares itself, without a claim.
    pub fn of_inline(volume: &Volume, bindings: &Bindings) -> Self {
        let place = match volume {
            Volume { empty_dir: Some(_), .. }
            | Volume { secret: Some(_), .. }
            | Volume { config_map: Some(_), .. }
            | Volume { downward_api: Some(_), .. }
            | Volume { projected: Some(_), .. } => Place::Pod,
            Volume { host_path: Some(source), .. } => Place::host_path(source),
            Volume { nfs: Some(source), .. } => Place::nfs(&source.server, &source.path),
            Volume { iscsi: Some(source), .. } => Place::iscsi(&source.iqn, source.lun),
            Volume { fc: Some(source), .. } => Place::fibre_channel(source),
            Volume { image: Some(source), .. } => {
                match bindings.find(source.reference.as_deref().unwrap_or_default()).map(|binding| &binding.source) {
                    Some(ImageSource::Image { id, .. }) => Place::Image { id: id.clone() },
                    _ => Place::UnboundImage,
                }
            }
            _ => Place::Unavailable,
        };
        Self { place, bytes: None, ownership: Ownership::of(volume.host_path.is_some(), volume.nfs.is_some()) }
    }

    pub fn of_persistent(volume: &PersistentVolume) -> Self {
        let spec = volume.spec.clone().unwrap_or_default();
        let ownership = Ownership::of(spec.host_path.is_some(), spec.nfs.is_some());
        let place = (volume.folder().map(|folder| Place::Remote { folder, path: String::new() }))
            .or(spec.host_path.as_ref().map(Place::host_path))
            .or(spec.local.map(|source| Place::Disk { path: source.path, type_: HostPathType::Unchecked }))
            .or(spec.nfs.map(|source| Place::nfs(&source.server, &source.path)))
            .or(spec.iscsi.map(|source| Place::iscsi(&source.iqn, source.lun)))
            .or(spec.fc.as_ref().map(Place::fibre_channel));
        let bytes = || (parse_millis(&spec.capacity?.get("storage")?.0).ok()? / 1000).try_into().ok();
        Self { place: place.unwrap_or(Place::Unavailable), bytes: bytes(), ownership }
    }
}

impl Place {
    fn host_path(source: &HostPathVolumeSource) -> Self {
        let type_ = source.type_.as_deref().and_then(|name| name.parse().ok()).unwrap_or_default();
        Self::Disk { path: source.path.clone(), type_ }
    }

    /// Returns where an NFS export's data is kept on this machine. All exports of a server share a folder, since
    /// exports may be nested.
    fn nfs(server: &str, path: &str) -> Self {
        Self::remote(Digest::of(&[&"nfs", &server.to_lowercase()]), path)
    }

    /// Returns where an iSCSI LUN's data is kept on this machine. The portal is ignored, since all portals of a target
    /// lead to the same data.
    fn iscsi(target: &str, lun: i32) -> Self {
        Self::remote(Digest::of(&[&"iscsi", &target, &lun]), "")
    }

    fn fibre_channel(source: &FCVolumeSource) -> Self {
        let mut names: Vec<_> = source.target_wwns.iter().chain(&source.wwids).flatten().cloned().collect();
        names.sort();
        Self::remote(Digest::of(&[&"fc", &names.join(","), &source.lun.unwrap_or_default()]), "")
    }

    fn remote(identity: Digest, path: &str) -> Self {
        Self::Remote { folder: identity.uuid().to_string(), path: path.to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn inline(source: &str) -> Place {
        Backing::of_inline(&serde_saphyr::from_str(&format!("{{name: data, {source}}}")).unwrap(), &Bindings::default())
            .place
    }

    fn persistent(source: &str) -> Place {
        let volume = format!("{{apiVersion: v1, kind: PersistentVolume, spec: {{{source}}}}}");
        Backing::of_persistent(&serde_saphyr::from_str(&volume).unwrap()).place
    }

    #[test]
    fn the_same_storage_is_one_place_however_a_pod_gets_it() {
        let sources = [
            "hostPath: {path: /a}",
            "nfs: {server: a, path: /a}",
            "nfs: {server: b, path: /a}",
            "iscsi: {targetPortal: a, iqn: a, lun: 0}",
            "iscsi: {targetPortal: a, iqn: a, lun: 1}",
            "fc: {targetWWNs: [a], lun: 0}",
            "fc: {wwids: [b]}",
        ];
        assert_eq!(sources.map(inline), sources.map(persistent));
        assert!(sources.map(inline).iter().array_combinations().all(|[one, other]| one != other));
        assert_eq!(persistent("local: {path: /a}"), inline("hostPath: {path: /a}"));
    }

    #[test]
    fn two_drivers_do_not_share_a_handle() {
        let [ours, theirs] = ["csi.fauxmetal.test", "csi.example.com"]
            .map(|driver| persistent(&format!("csi: {{driver: {driver}, volumeHandle: a}}")));
        assert_ne!(ours, theirs);
        assert_eq!(
            ours,
            Place::Remote { folder: "ffe9aaea-a2a2-4504-8174-df0b80599ef0".into(), path: String::new() },
            "as clusters have stored it"
        );
    }

    #[test]
    fn what_nothing_here_could_fill_is_no_empty_folder() {
        for source in ["csi: {driver: a}", "gitRepo: {repository: a}", "cinder: {volumeID: a}"] {
            assert_eq!(inline(source), Place::Unavailable);
        }
        assert_eq!(inline("image: {reference: a}"), Place::UnboundImage);
        assert_eq!(persistent("cephfs: {monitors: [a]}"), Place::Unavailable);
    }
}
