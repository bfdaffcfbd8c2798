//! The snapshots in a cluster's folder.
//!
//! Each snapshot is a manifest `NAME.json`, and a folder of contents that is named by the ID in the manifest. The
//! manifest is written last and atomically, so a failed save leaves an earlier snapshot of the same name intact.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{name::SnapshotName, objects::Objects};
use crate::{
    api::meta::whole_seconds,
    backends::containers::remove_tree,
    cluster::{
        folder::{
            paths::{RESTORING_FILE, SNAPSHOTS_FOLDER},
            record::ClusterRecord,
        },
        local::Cluster,
    },
    emulator::control::Memory,
    model::image::Binding,
    system::durable,
};

/// The version of a snapshot's format, both in a cluster's folder and in an exported file.
pub const FORMAT_VERSION: u32 = 1;
/// The subfolder of a snapshot's contents that holds the data of pods and volumes.
pub const DATA_FOLDER: &str = "data";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub version: u32,
    pub name: SnapshotName,
    pub id: Uuid,
    pub saved_at: Timestamp,
    pub objects: usize,
    pub cluster: ClusterRecord,
    pub memory: Memory,
    pub bindings: Vec<Binding>,
    pub ipmi_ports: Vec<u16>,
}

impl Manifest {
    pub fn parse(text: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = serde_json::from_slice(text).context("its manifest is damaged")?;
        ensure!(
            version == FORMAT_VERSION,
            "it has format {version}, and this release reads format {FORMAT_VERSION}; use the release that saved it"
        );
        serde_json::from_slice(text).context("its manifest is damaged")
    }

    /// The IDs of the unpacked images that the snapshot's image bindings use.
    pub fn images(&self) -> impl Iterator<Item = &str> {
        self.bindings.iter().filter_map(|binding| binding.source.image_id()).unique()
    }
}

/// What `snapshot list` shows of a snapshot.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub name: SnapshotName,
    /// When the snapshot was saved. This field and `objects` are `None` if the snapshot cannot be read.
    pub saved_at: Option<Timestamp>,
    pub objects: Option<usize>,
}

/// A snapshot that is open for reading.
pub struct Snapshot {
    pub manifest: Manifest,
    pub contents: PathBuf,
    pub objects: Objects,
}

impl Cluster {
    /// The cluster's snapshots, sorted by name.
    pub fn snapshots(&self) -> Result<Vec<Summary>> {
        self.ensure_exists()?;
        let summaries = self.snapshot_names()?.into_iter().map(|name| {
            let manifest = self.manifest(&name).ok();
            let (saved_at, objects) = manifest.map(|it| (whole_seconds(it.saved_at), it.objects)).unzip();
            Summary { name, saved_at, objects }
        });
        Ok(summaries.collect())
    }

    pub async fn delete_snapshot(&self, name: &SnapshotName) -> Result<()> {
        self.ensure_exists()?;
        let _lock = self.lock().await?;
        self.ensure_snapshot_exists(name)?;
        if self.unfinished_restore()?.as_ref() == Some(name) {
            self.ensure_no_restore_is_unfinished()?;
        }
        fs::remove_file(self.manifest_file(name)).with_context(|| format!("cannot delete snapshot {name}"))?;
        self.remove_unlisted_contents()
    }

    /// The IDs of the unpacked images that a snapshot needs, so that they must stay even if they are not bound now.
    pub(in crate::cluster) fn images_of_snapshots(&self) -> Result<Vec<String>> {
        let manifests = self.snapshot_names()?.into_iter().flat_map(|name| self.manifest(&name));
        Ok(manifests.flat_map(|manifest| manifest.images().map(str::to_owned).collect_vec()).collect())
    }

    pub(super) fn open_snapshot(&self, name: &SnapshotName) -> Result<Snapshot> {
        self.ensure_snapshot_exists(name)?;
        let open = || {
            let manifest = self.manifest(name)?;
            let contents = self.contents_folder(manifest.id);
            ensure!(contents.join(DATA_FOLDER).is_dir(), "{} is missing", contents.join(DATA_FOLDER).display());
            Ok(Snapshot { objects: Objects::open(&contents)?, manifest, contents })
        };
        open().with_context(|| format!("cannot read snapshot {name}"))
    }

    /// Adds a snapshot. `fill` writes a new folder of contents and returns the manifest (the snapshot's description),
    /// which is then stored under the snapshot's name.
    pub(super) async fn add_snapshot(&self, fill: impl AsyncFnOnce(&Path, Uuid) -> Result<Manifest>) -> Result<()> {
        let id = Uuid::new_v4();
        let add = async {
            let contents = self.contents_folder(id);
            fs::create_dir_all(&contents).with_context(|| format!("cannot make {}", contents.display()))?;
            let manifest = fill(&contents, id).await?;
            if !self.is_throwaway {
                durable::sync_file_system(&contents).context("cannot write the snapshot to the disk")?;
            }
            durable::write(&self.manifest_file(&manifest.name), serde_json::to_vec(&manifest)?)
        };
        let added = add.await;
        added.and(self.remove_unlisted_contents())
    }

    /// Returns the name of the snapshot whose restore has begun and not finished, for example because the command was
    /// killed.
    pub(in crate::cluster) fn unfinished_restore(&self) -> Result<Option<SnapshotName>> {
        let path = self.folder.join(RESTORING_FILE);
        let read = || match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            name => name?.parse().map(Some),
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn ensure_no_restore_is_unfinished(&self) -> Result<()> {
        let Some(name) = self.unfinished_restore()? else { return Ok(()) };
        bail!("the restore of snapshot {name} has not finished; `{}` finishes it", self.command_line("up"))
    }

    fn ensure_snapshot_exists(&self, name: &SnapshotName) -> Result<()> {
        let list = self.command_line("snapshot list");
        ensure!(
            self.manifest_file(name).is_file(),
            "cluster {} has no snapshot {name}; `{list}` shows them",
            self.name
        );
        Ok(())
    }

    fn manifest(&self, name: &SnapshotName) -> Result<Manifest> {
        Manifest::parse(&fs::read(self.manifest_file(name))?)
    }

    fn snapshot_names(&self) -> Result<Vec<SnapshotName>> {
        let names = self.snapshot_files()?.into_iter().filter_map(|file| file.strip_suffix(".json")?.parse().ok());
        Ok(names.sorted().collect())
    }

    /// Removes the contents of snapshots that were deleted, replaced or never finished.
    fn remove_unlisted_contents(&self) -> Result<()> {
        // Nothing is removed if a manifest cannot be read. A later release may have written that manifest, and any of
        // the folders may belong to it.
        let listed: Result<Vec<_>> = self.snapshot_names()?.iter().map(|name| Ok(self.manifest(name)?.id)).collect();
        let Ok(listed) = listed else { return Ok(()) };
        for id in self.snapshot_files()?.iter().flat_map(|file| file.parse()).filter(|id| !listed.contains(id)) {
            let folder = self.contents_folder(id);
            remove_tree(&folder).with_context(|| format!("cannot remove {}", folder.display()))?;
        }
        Ok(())
    }

    fn snapshot_files(&self) -> Result<Vec<String>> {
        let folder = self.folder.join(SNAPSHOTS_FOLDER);
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot read {}", folder.display()))?,
        };
        Ok(entries.flatten().flat_map(|entry| entry.file_name().into_string()).collect())
    }

    fn manifest_file(&self, name: &SnapshotName) -> PathBuf {
        self.folder.join(SNAPSHOTS_FOLDER).join(format!("{name}.json"))
    }

    fn contents_folder(&self, id: Uuid) -> PathBuf {
        self.folder.join(SNAPSHOTS_FOLDER).join(id.to_string())
    }
}
