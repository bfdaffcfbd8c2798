//! Container images for the VMs, so that they need no registry.
//!
//! A running VM is sent the image archive. For VMs that boot later, the archive is kept on a disk that all VMs share.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufReader, Seek},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::Deserialize;
use uuid::Uuid;

use super::{agent, folder::VmFolder, seed::header};
use crate::{api::identity::Digest, model::domain::Domain, system::durable};

/// An OCI or docker archive.
pub struct Archive {
    file: File,
    pub images: Vec<String>,
    /// The archive's file name on the disk that all VMs share: a hash of its images' names, and then a random suffix
    /// that differs each time the archive is loaded.
    entry: String,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        let images = image_names(&file).ok().flatten().with_context(|| {
            let how = "`docker save` or `podman save` write one; decompress it if it is compressed";
            format!("{} is not an OCI or docker archive ({how})", path.display())
        })?;
        ensure!(!images.is_empty(), "{} names no image, so no pod could use it; save it by its tag", path.display());
        let entry = format!("{:032x}-{}", Digest::of(&[&images.join(" ")]).0, Uuid::new_v4().simple());
        Ok(Self { file, images, entry })
    }

    /// Stores the archive on the disk that all VMs share, so that VMs which boot later get its images. It replaces any
    /// earlier archive of the same images.
    pub fn keep(&mut self, folder: &VmFolder) -> Result<()> {
        ensure_disk(folder)?;
        let same_images = self.entry.split('-').next().unwrap_or_default();
        durable::write_with(&folder.archives(), |disk| {
            let mut new = tar::Builder::new(disk);
            for entry in tar::Archive::new(File::open(folder.archives())?).entries()? {
                let entry = entry?;
                if !entry.path_bytes().starts_with(same_images.as_bytes()) {
                    new.append(&entry.header().clone(), entry)?;
                }
            }
            self.file.rewind()?;
            new.append_data(&mut header(self.file.metadata()?.len()), &self.entry, &self.file)?;
            Ok(new.finish()?)
        })
    }

    /// Sends the archive to a running guest, and returns once the guest's runtime has imported it.
    pub fn send(&mut self, folder: &VmFolder, domain: &Domain) -> Result<()> {
        self.file.rewind()?;
        agent::import(&folder.agent_socket(domain), &self.entry, self.file.metadata()?.len(), &self.file)
    }
}

/// Creates the disk that holds the image archives for all VMs, if it is missing. Every VM has this disk attached, so
/// the disk must exist even before an archive is loaded.
pub(super) fn ensure_disk(folder: &VmFolder) -> Result<()> {
    if folder.archives().exists() {
        return Ok(());
    }
    durable::write_with(&folder.archives(), |disk| Ok(tar::Builder::new(disk).finish()?))
}

/// Lists the images in an archive. Returns `None` for a tar archive that is neither an OCI nor a docker one.
fn image_names(file: &File) -> Result<Option<Vec<String>>> {
    #[derive(Deserialize)]
    struct DockerImage {
        #[serde(rename = "RepoTags")]
        tags: Option<Vec<String>>,
    }
    #[derive(Deserialize)]
    struct OciIndex {
        manifests: Vec<OciImage>,
    }
    #[derive(Deserialize)]
    struct OciImage {
        #[serde(default)]
        annotations: BTreeMap<String, String>,
    }

    let mut names: Option<Vec<String>> = None;
    for entry in tar::Archive::new(file).entries_with_seek()? {
        let entry = entry?;
        let path = entry.path()?.to_string_lossy().into_owned();
        match path.trim_start_matches("./") {
            "manifest.json" => {
                let images: Vec<DockerImage> = serde_json::from_reader(BufReader::new(entry))?;
                names.get_or_insert_default().extend(images.into_iter().flat_map(|image| image.tags).flatten());
            }
            "index.json" => {
                let index: OciIndex = serde_json::from_reader(BufReader::new(entry))?;
                let keys = ["io.containerd.image.name", "org.opencontainers.image.ref.name"];
                let name = |image: &OciImage| keys.iter().find_map(|key| image.annotations.get(*key)).cloned();
                names.get_or_insert_default().extend(index.manifests.iter().filter_map(name));
            }
            _ => {}
        }
    }
    Ok(names.map(|names| names.into_iter().sorted().dedup().collect()))
}
