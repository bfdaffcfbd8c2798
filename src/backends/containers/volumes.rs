//! The files of Secret, ConfigMap, downward API and projected volumes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use itertools::Itertools;
use k8s_openapi::api::core::v1::{
    ConfigMapProjection, DownwardAPIProjection, KeyToPath, Pod, SecretProjection, Volume, VolumeProjection,
};

use super::{
    environment,
    sources::{Sources, ValueSource},
};
use crate::model::{pod::PodExt, sandbox::Allocatable};

const DEFAULT_MODE: i32 = 0o644;
/// The kubelet's name for the symlink to a volume's current files. Programs that watch a volume rely on this name.
const PRESENT: &str = "..data";

/// Each file's content and mode.
pub type Files = BTreeMap<PathBuf, (Vec<u8>, u32)>;

/// A Secret, ConfigMap, downward API or projected volume. All four types are represented as a projected volume.
pub struct Projection {
    parts: Vec<VolumeProjection>,
    mode: Option<i32>,
}

/// The volumes of a pod that some container mounts, and whose files are projected.
pub fn projections(pod: &Pod) -> impl Iterator<Item = (&Volume, Projection)> {
    let mounts = || pod.containers().flat_map(|container| container.volume_mounts.iter().flatten());
    let mounted = pod.volumes().filter(move |volume| mounts().any(|mount| mount.name == volume.name));
    mounted.filter_map(|volume| Some((volume, Projection::of(volume)?)))
}

/// The message of the event `FailedMount`.
pub fn failure(volume: &Volume, cause: &str) -> String {
    format!("MountVolume.SetUp failed for volume {:?} : {cause}", volume.name)
}

impl Projection {
    /// Returns `None` for a volume whose files are not projected, such as an emptyDir or a claim.
    pub fn of(volume: &Volume) -> Option<Self> {
        let (volume, mut part) = (volume.clone(), VolumeProjection::default());
        let mode = if let Some(projected) = volume.projected {
            return Some(Self { parts: projected.sources.unwrap_or_default(), mode: projected.default_mode });
        } else if let Some(it) = volume.secret {
            part.secret = Some(SecretProjection { name: it.secret_name?, items: it.items, optional: it.optional });
            it.default_mode
        } else if let Some(it) = volume.config_map {
            part.config_map = Some(ConfigMapProjection { name: it.name, items: it.items, optional: it.optional });
            it.default_mode
        } else {
            let it = volume.downward_api?;
            part.downward_api = Some(DownwardAPIProjection { items: it.items });
            it.default_mode
        };
        Some(Self { parts: vec![part], mode })
    }

    pub fn sources(&self) -> impl Iterator<Item = ValueSource> {
        self.parts.iter().filter_map(stored_part).map(|(source, ..)| source)
    }

    /// Whether the file at this path of the volume is a service account's token.
    pub fn is_token(&self, file: &Path) -> bool {
        self.parts.iter().flat_map(|part| &part.service_account_token).any(|token| Path::new(&token.path) == file)
    }

    /// Works out the volume's files. An error has the real kubelet's wording.
    pub fn files(&self, pod: &Pod, allocatable: &Allocatable, sources: &Sources) -> Result<Files, String> {
        let mut files = Files::new();
        let mut add = |path: &str, content: Vec<u8>, mode: Option<i32>| {
            let for_group = if pod.fs_group().is_some() { 0o440 } else { 0 };
            files.insert(path.into(), (content, mode.or(self.mode).unwrap_or(DEFAULT_MODE).unsigned_abs() | for_group));
        };
        for part in &self.parts {
            for item in part.downward_api.iter().flat_map(|downward| downward.items.iter().flatten()) {
                let field = item.field_ref.as_ref().map(|field| environment::pod_field(pod, &field.field_path));
                let resource =
                    || Some(environment::resource_field(pod, allocatable, item.resource_field_ref.as_ref()?, ""));
                add(&item.path, field.or_else(resource).unwrap_or_default().into_bytes(), item.mode);
            }
            let Some((source, items, is_optional)) = stored_part(part) else { continue };
            let Some(data) = sources.get(&source, is_optional)? else { continue };
            if items.is_empty() {
                data.values.iter().chain(&data.binary).for_each(|(key, content)| add(key, content.clone(), None));
            }
            for KeyToPath { key, path, mode } in items {
                let mode = if part.service_account_token.is_some() { token_mode(pod) } else { mode };
                match data.values.get(&key).or_else(|| data.binary.get(&key)) {
                    Some(content) => add(&path, content.clone(), mode),
                    None if is_optional == Some(true) => {}
                    None => return Err(missing_key(&source, &key)),
                }
            }
        }
        Ok(files)
    }
}

fn missing_key(source: &ValueSource, key: &str) -> String {
    match source {
        ValueSource::ConfigMap(_) => format!("configmap references non-existent config key: {key}"),
        _ => format!("references non-existent secret key: {key}"),
    }
}

/// A token is private to its owner if the kubelet knows whom to give it to: the pod's `fsGroup`, or the one user that
/// all containers run as. Otherwise it has the volume's mode.
fn token_mode(pod: &Pod) -> Option<i32> {
    let shared = pod.security_context().and_then(|context| context.run_as_user);
    let mut users = pod.containers().map(|it| it.security_context.as_ref().and_then(|it| it.run_as_user).or(shared));
    (pod.fs_group().is_some() || matches!(users.all_equal_value(), Ok(Some(_)))).then_some(0o600)
}

/// Takes one entry of a projected volume's `sources`. If its data comes from the API server, returns where the data is,
/// the keys that the entry picks, and whether the entry is optional.
fn stored_part(part: &VolumeProjection) -> Option<(ValueSource, Vec<KeyToPath>, Option<bool>)> {
    let picked = |items: &Option<Vec<KeyToPath>>| items.clone().unwrap_or_default();
    if let Some(it) = &part.secret {
        Some((ValueSource::Secret(it.name.clone()), picked(&it.items), it.optional))
    } else if let Some(it) = &part.config_map {
        Some((ValueSource::ConfigMap(it.name.clone()), picked(&it.items), it.optional))
    } else {
        let token = part.service_account_token.as_ref()?;
        let item = KeyToPath { key: ValueSource::TOKEN_KEY.to_owned(), path: token.path.clone(), mode: None };
        Some((ValueSource::token(token), vec![item], None))
    }
}

/// Replaces all files of a volume atomically, as the kubelet does: it writes them to a new folder, and then points the
/// symlink `..data` at that folder.
pub fn write(volume: &Path, files: &Files) -> io::Result<()> {
    fs::create_dir_all(volume)?;
    let version =
        volume.join(format!("..{}.{}", jiff::Timestamp::now().strftime("%Y_%m_%d_%H_%M_%S"), fastrand::u32(..)));
    fs::create_dir(&version)?;
    fs::set_permissions(&version, fs::Permissions::from_mode(0o755))?;
    for (path, (content, mode)) in files {
        let file = version.join(path);
        fs::create_dir_all(file.parent().unwrap_or(&version))?;
        fs::write(&file, content)?;
        fs::set_permissions(&file, fs::Permissions::from_mode(*mode))?;
    }
    let (version, new_link) = (version.file_name().unwrap_or_default(), version.with_added_extension("link"));
    symlink(version, &new_link)?;
    fs::rename(new_link, volume.join(PRESENT))?;

    let tops: BTreeSet<_> = files.keys().filter_map(|path| path.iter().next()).collect();
    for entry in fs::read_dir(volume)? {
        let (name, entry) = entry.map(|it| (it.file_name(), it.path()))?;
        // This function creates only symlinks, and entries whose names begin with `..`. Any other entry is the mount
        // point of a nested volume, and must stay.
        let is_ours = entry.is_symlink() || name.as_encoded_bytes().starts_with(b"..");
        if is_ours && name != PRESENT && name != version && !tops.contains(&*name) {
            // If the entry is a link, this removes the link itself and does not follow it.
            fs::remove_dir_all(entry)?;
        }
    }
    let mut new = tops.into_iter().filter(|top| !volume.join(top).is_symlink());
    new.try_for_each(|top| symlink(Path::new(PRESENT).join(top), volume.join(top)))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_volume_follows_its_source_and_keeps_no_old_file() {
        let items = json!([{"key": "a", "path": "deep/a", "mode": 0o400}, {"key": "b", "path": "b"}]);
        let volume = from_value(json!({"name": "v", "secret": {"secretName": "s", "items": items, "optional": true}}));
        let (projection, folder) = (Projection::of(&volume.unwrap()).unwrap(), tempfile::tempdir().unwrap());
        fs::write(folder.path().join("mount-point"), "").unwrap();
        for data in [&[("a", "1"), ("b", "2")][..], &[("a", "3")]] {
            let sources = Sources::default().with(ValueSource::Secret("s".into()), data);
            write(folder.path(), &projection.files(&Pod::default(), &Allocatable::new(), &sources).unwrap()).unwrap();
        }
        let file = folder.path().join("deep/a");
        assert_eq!(
            (fs::read(&file).unwrap(), file.metadata().unwrap().permissions().mode() & 0o777),
            (b"3".into(), 0o400)
        );
        assert_eq!(
            folder.path().read_dir().unwrap().count(),
            4,
            "only the version, its link, `deep` and the mount point are left"
        );
    }
}
