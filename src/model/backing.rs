//! Where the data of a volume is kept for a pod that really runs.

use k8s_openapi::api::core::v1::{FCVolumeSource, HostPathVolumeSource, PersistentVolume, Volume};
use serde::{Deserialize, Serialize};

use super::{quantity::parse_millis, storage::VolumeExt};
use crate::api::identity::Digest;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backing {
    pub place: Place,
    /// The capacity of a PersistentVolume, which is the size of its device in block mode.
    pub bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Place {
    /// A folder that is removed with the pod.
    Pod,
    /// A path on the disk of the pod's host.
    Disk { path: String, is_file: bool },
    /// A path in network storage, which is emulated by a folder that every Node reaches. The folder's name is a digest
    /// of what identifies the storage, such as its server or its handle. Existing clusters have data under these names,
    /// so the names must never change.
    Remote { folder: String, path: String },
    /// The volume cannot be provided, since its content would come from a cloud or from a plugin that does not run
    /// here.
    Unavailable,
}

impl Backing {
    /// Finds the backing of a volume that a pod declares itself, without a claim.
    pub fn of_inline(volume: &Volume) -> Self {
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
            _ => Place::Unavailable,
        };
        Self { place, bytes: None }
    }

    pub fn of_persistent(volume: &PersistentVolume) -> Self {
        let spec = volume.spec.clone().unwrap_or_default();
        let place = (volume.folder().map(|folder| Place::Remote { folder, path: String::new() }))
            .or(spec.host_path.as_ref().map(Place::host_path))
            .or(spec.local.map(|source| Place::Disk { path: source.path, is_file: false }))
            .or(spec.nfs.map(|source| Place::nfs(&source.server, &source.path)))
            .or(spec.iscsi.map(|source| Place::iscsi(&source.iqn, source.lun)))
            .or(spec.fc.as_ref().map(Place::fibre_channel));
        let bytes = || (parse_millis(&spec.capacity?.get("storage")?.0).ok()? / 1000).try_into().ok();
        Self { place: place.unwrap_or(Place::Unavailable), bytes: bytes() }
    }
}

impl Place {
    fn host_path(source: &HostPathVolumeSource) -> Self {
        let is_file = matches!(source.type_.as_deref(), Some("File" | "FileOrCreate"));
        Self::Disk { path: source.path.clone(), is_file }
    }

    /// Returns the place of an NFS export. All exports of a server share a folder, since exports may be nested.
    fn nfs(server: &str, path: &str) -> Self {
        Self::remote(Digest::of(&[&"nfs", &server.to_lowercase()]), path)
    }

    /// Returns the place of an iSCSI LUN. The portal is ignored, since all portals of a target lead to the same data.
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
        Backing::of_inline(&serde_saphyr::from_str(&format!("{{name: data, {source}}}")).unwrap()).place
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
        for source in ["csi: {driver: a}", "gitRepo: {repository: a}", "image: {reference: a}", "cinder: {volumeID: a}"]
        {
            assert_eq!(inline(source), Place::Unavailable);
        }
        assert_eq!(persistent("cephfs: {monitors: [a]}"), Place::Unavailable);
    }
}
