//! A cache of the etcd entries that every new cluster begins with: the CRDs, and Kubernetes' own roles and priority
//! classes. Copying them into etcd is much quicker than having the API server validate and write each.
//!
//! Namespaces, ConfigMaps, Services and leases are not cached, since they hold a cluster's identity, keys and ports.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::{binaries::Binaries, commands::ETCD_SOCKET, flags::Flags, process::Program};
use crate::{
    api::identity::Digest,
    cluster::{folder::paths, objects::crds},
    model::openshift::OpenShift,
    system::{
        durable,
        etcd::{Entry, Etcd},
    },
};

const FORMAT_VERSION: u32 = 1;

/// The etcd key prefixes, under `/registry`, whose entries are cached on disk and copied into each new cluster's etcd.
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
    /// A hash of everything that the cached etcd entries depend on, which tells a stale file from a current one.
    digest: Uuid,
    etcd: Etcd,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    digest: Uuid,
    entries: Vec<Entry>,
}

impl BootstrapCache {
    /// Returns the on-disk cache of the etcd entries that a new cluster begins with, or `None` if it cannot be used.
    /// Extra arguments for the API server rule the cache out, since they may change what the server stores, or how.
    pub fn of(folder: &Path, binaries: &Binaries, openshift: OpenShift, flags: &Flags) -> Option<Self> {
        flags.apiserver_args.is_empty().then_some(())?;
        let program = binaries.path(&Program::KubeApiserver.to_string()).metadata().ok()?;
        let digest =
            Digest::of(&[&FORMAT_VERSION, &json!(FOLDERS), &program.size(), &program.mtime(), &json!(crds::all())]);
        Some(Self {
            file: paths::cache().ok()?.join(format!("bootstrap/{openshift}.json")),
            digest: digest.uuid(),
            etcd: Etcd::at(folder, ETCD_SOCKET).ok()?,
        })
    }

    /// Copies the entries from the cache file into an empty etcd, and returns whether it did. Nothing is copied if the
    /// file is missing, damaged or out of date.
    pub async fn restore(&self) -> Result<bool> {
        let saved = fs::read(&self.file).ok().and_then(|text| serde_json::from_slice::<Saved>(&text).ok());
        let Some(saved) = saved.filter(|saved| saved.digest == self.digest) else { return Ok(false) };
        self.etcd.write_all(&saved.entries).await.map(|()| true)
    }

    /// Copies everything under `FOLDERS` from etcd into the cache file, from which later clusters are filled. Call this
    /// right after the CRDs are installed, before any other client has written to the cluster.
    pub async fn save(&self) -> Result<()> {
        let mut entries = Vec::new();
        for folder in FOLDERS {
            entries.extend(self.etcd.read_folder(&format!("/registry/{folder}")).await?);
        }
        durable::write(&self.file, serde_json::to_vec(&Saved { digest: self.digest, entries })?)
    }
}
