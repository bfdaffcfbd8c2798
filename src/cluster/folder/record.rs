//! A cluster's record: the file in its folder that stores its initial numbers of Machines and hosts, its ports and its
//! flags between commands.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{paths::RECORD_FILE, shape::Shape};
use crate::{
    cluster::control_plane::{binaries::Binaries, flags::Flags, ports::Ports},
    controllers::descriptor::Disabled,
    model::openshift::OpenShift,
    system::durable,
};

/// The version of the whole cluster's stored format, including its API objects. `cluster::migration` handles the
/// changes from one version to the next.
const FORMAT_VERSION: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRecord {
    version: u32,
    pub shape: Shape,
    /// The version of OpenShift whose Kubernetes the control plane runs. An upgrade changes it.
    #[serde(default = "openshift_of_version_1")]
    pub openshift: OpenShift,
    pub ports: Ports,
    pub bin_dir: Option<PathBuf>,
    /// The files and folders that have been given to `up --apply` so far.
    #[serde(default)]
    pub applied: BTreeSet<PathBuf>,
    /// The controllers that the emulator is started without.
    #[serde(default)]
    pub disabled: Disabled,
    #[serde(flatten)]
    pub flags: Flags,
    /// Whether the first `up` finished. If not, the next `up` creates the cluster afresh.
    pub installed: bool,
}

impl ClusterRecord {
    pub fn new(shape: Shape, openshift: OpenShift, ports: Ports, bin_dir: Option<PathBuf>, flags: Flags) -> Self {
        let (applied, disabled) = Default::default();
        Self { version: FORMAT_VERSION, shape, openshift, ports, bin_dir, applied, disabled, flags, installed: false }
    }

    pub fn load(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = folder.join(RECORD_FILE);
        let read = || {
            let text = fs::read(&path)?;
            let Versioned { version } = serde_json::from_slice(&text)?;
            ensure_readable(version)?;
            anyhow::Ok(serde_json::from_slice(&text)?)
        };
        read().with_context(|| path.display().to_string())
    }

    pub fn ensure_readable(&self) -> Result<()> {
        ensure_readable(self.version)
    }

    /// Returns the content of `fauxmetal.json` for a new cluster that starts from a snapshot of the cluster that `self`
    /// describes.
    pub fn of_copy(&self, ports: Ports, bin_dir: Option<PathBuf>) -> Self {
        Self { ports, bin_dir, applied: BTreeSet::new(), installed: false, ..self.clone() }
    }

    /// Returns the control plane's programs, which are fetched if need be.
    pub async fn binaries(&self) -> Result<Binaries> {
        Binaries::obtain(self.bin_dir.as_deref(), self.openshift).await
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        durable::write(&folder.join(RECORD_FILE), serde_json::to_vec_pretty(self)?)
    }

    /// Whether the cluster is as an earlier release left it, so that `up` must migrate it.
    pub fn is_outdated(&self) -> bool {
        self.version < FORMAT_VERSION
    }

    pub fn mark_as_migrated(&mut self) {
        self.version = FORMAT_VERSION;
    }
}

/// Returns the version of OpenShift for a record of format version 1. Such a record lacks the field `openshift`, since
/// fauxmetal supported only 4.21 then.
fn openshift_of_version_1() -> OpenShift {
    OpenShift::V4_21
}

fn ensure_readable(version: u32) -> Result<()> {
    ensure!(version <= FORMAT_VERSION, "it has format {version}, and this release reads up to {FORMAT_VERSION}");
    Ok(())
}
