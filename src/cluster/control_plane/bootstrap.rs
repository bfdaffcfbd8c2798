//! What every new cluster's store begins with: the CRDs, and Kubernetes' own roles and priorities. Copying them into etcd from the cache
//! is much quicker than having the API server validate and write each.
//!
//! Namespaces, ConfigMaps, Services and leases are not among them, since they hold a cluster's identity, keys and ports.

use std::{
    fs,
    io::Write,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::{binaries::Binaries, commands::ETCD_SOCKET, flags::Flags, objects::crds, paths, process::Program};
use crate::{
    api::identity::Digest,
    etcd_client::{Entry, Etcd},
};

const FORMAT_VERSION: u32 = 1;

/// Under `/registry`.
const FOLDERS: [&str; 7] = [
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "clusterroles",
    "clusterrolebindings",
    "roles",
    "rolebindings",
    "priorityclasses",
];

pub struct BootstrapCache {
    file: PathBuf,
    /// Of all that the entries depend on.
    digest: Uuid,
    etcd: Etcd,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    digest: Uuid,
    entries: Vec<Entry>,
}

impl BootstrapCache {
    /// None if the user's own arguments may change what the API server stores, or how.
    pub fn of(folder: &Path, binaries: &Binaries, flags: &Flags) -> Option<Self> {
        flags.apiserver_args.is_empty().then_some(())?;
        let program = binaries.path(&Program::KubeApiserver.to_string()).metadata().ok()?;
        let digest = Digest::of(&[
            &FORMAT_VERSION,
            &json!(FOLDERS),
            &program.size(),
            &program.mtime(),
            &json!(crds::all(flags.strict)),
        ]);
        let name = format!("bootstrap/{}.json", if flags.strict { "strict" } else { "plain" });
        Some(Self {
            file: paths::cache().ok()?.join(name),
            digest: digest.uuid(),
            etcd: Etcd::at(folder, ETCD_SOCKET).ok()?,
        })
    }

    /// Fills an empty etcd, and returns whether it did. A file that is damaged or out of date is passed over.
    pub async fn restore(&self) -> Result<bool> {
        let saved = fs::read(&self.file).ok().and_then(|text| serde_json::from_slice::<Saved>(&text).ok());
        let Some(saved) = saved.filter(|saved| saved.digest == self.digest) else { return Ok(false) };
        self.etcd.write_all(&saved.entries).await.map(|()| true)
    }

    /// Nothing but the API server and the CRDs' installation may have written to etcd yet.
    pub async fn save(&self) -> Result<()> {
        let mut entries = Vec::new();
        for folder in FOLDERS {
            entries.extend(self.etcd.read_folder(&format!("/registry/{folder}")).await?);
        }
        let folder = self.file.with_file_name("");
        fs::create_dir_all(&folder)?;
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec(&Saved { digest: self.digest, entries })?)?;
        Ok(file.persist(&self.file).map(drop)?)
    }
}
