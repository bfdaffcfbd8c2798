//! Manages the folder that holds the files of a cluster's VMs. Also derives the libvirt names and UUIDs of the VMs and
//! their storage pool from the cluster's ID.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    files::{read_versioned, write_versioned},
    libvirt::Pool,
};
use crate::{
    api::{identity::Digest, meta::Meta},
    model::domain::Domain,
};

const SETTINGS_FILE: &str = "settings.json";
const RECORDS_FOLDER: &str = "domains";
/// Linux's limit on the path of a socket.
const LONGEST_SOCKET_PATH: usize = 107;

#[derive(Clone, Debug)]
pub struct VmFolder {
    pub path: PathBuf,
    pub settings: Settings,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub cluster: String,
    /// The cluster's ID. It is random, since a cluster of another user or under another `FAUXMETAL_HOME` may have the
    /// same name.
    pub id: String,
    /// The URI of libvirt, or `None` for the user's own session.
    pub uri: Option<String>,
    /// The guest image of new VMs.
    pub image: PathBuf,
}

impl Settings {
    pub fn new(cluster: &str, image: PathBuf) -> Self {
        Self { cluster: cluster.to_owned(), id: Uuid::new_v4().simple().to_string(), uri: None, image }
    }
}

impl VmFolder {
    pub fn load(path: PathBuf) -> Result<Option<Self>> {
        Ok(read_versioned(&path.join(SETTINGS_FILE))?.map(|settings| Self { path, settings }))
    }

    pub fn save(&self) -> Result<()> {
        write_versioned(&self.path.join(SETTINGS_FILE), &self.settings)
    }

    /// Lists the files that record each VM's state, in the folder at `path`. This works even if the folder's settings
    /// are lost.
    pub fn record_files(path: &Path) -> Result<Vec<PathBuf>> {
        let records = path.join(RECORDS_FOLDER);
        let entries = match fs::read_dir(&records) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot read {}", records.display()))?,
        };
        let files = entries.flatten().map(|entry| entry.path());
        Ok(files.filter(|file| file.extension().is_some_and(|ending| ending == "json")).collect())
    }

    pub fn ensure_sockets_fit(&self) -> Result<()> {
        let excess = self.path.join("agent-255").as_os_str().len().saturating_sub(LONGEST_SOCKET_PATH);
        ensure!(
            excess == 0,
            "the path {} is {excess} characters too long for the VMs' sockets; shorten FAUXMETAL_HOME or --name",
            self.path.display()
        );
        Ok(())
    }

    pub fn console(&self, domain: &Domain) -> PathBuf {
        self.file(domain, "log")
    }

    pub(super) fn uuid(&self, domain: &Domain) -> Uuid {
        Digest::of(&[&self.settings.id, &domain.short_name()]).uuid()
    }

    pub(super) fn domain_name(&self, domain: &Domain) -> String {
        format!("{}-{:.63}-{:.8}", self.settings.cluster, domain.spec.node, self.uuid(domain).to_string())
    }

    pub(super) fn pool(&self) -> Pool {
        Pool {
            name: format!("{}-{:.8}", self.settings.cluster, self.settings.id),
            uuid: Digest::of(&[&self.settings.id, &"pool"]).uuid(),
            folder: self.path.join("pool"),
        }
    }

    pub(super) fn volume_name(&self, domain: &Domain) -> String {
        format!("{}.qcow2", domain.instance())
    }

    pub(super) fn records(&self) -> PathBuf {
        self.path.join(RECORDS_FOLDER)
    }

    pub(super) fn record(&self, domain: &Domain) -> PathBuf {
        self.file(domain, "json")
    }

    pub(super) fn seed(&self, domain: &Domain) -> PathBuf {
        self.file(domain, "seed")
    }

    pub(super) fn archives(&self) -> PathBuf {
        self.path.join("archives.tar")
    }

    pub(super) fn agent_socket(&self, domain: &Domain) -> PathBuf {
        self.path.join(format!("agent-{}", domain.observed().slot))
    }

    pub(super) fn switch_socket(&self) -> PathBuf {
        self.path.join("switch")
    }

    /// The folder with each VM's socket, to which the virtual Ethernet switch sends that VM's frames.
    pub(super) fn ports(&self) -> PathBuf {
        self.path.join("ports")
    }

    pub(super) fn port(&self, domain: &Domain) -> PathBuf {
        self.ports().join(domain.observed().slot.to_string())
    }

    fn file(&self, domain: &Domain, ending: &str) -> PathBuf {
        self.records().join(format!("{}.{ending}", domain.instance()))
    }
}
