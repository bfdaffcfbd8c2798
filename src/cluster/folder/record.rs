//! What a cluster remembers outside its API server.

use std::{
    collections::BTreeSet,
    fs::{self, DirEntry},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::{flags::Flags, paths::RECORD_FILE, ports::Ports, shape::Shape};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    version: u32,
    pub shape: Shape,
    pub ports: Ports,
    pub bin_dir: Option<PathBuf>,
    /// What `--apply` has named so far.
    #[serde(default)]
    pub applied: BTreeSet<PathBuf>,
    /// The controllers that the emulator is started without.
    #[serde(default)]
    pub disabled: BTreeSet<String>,
    #[serde(flatten)]
    pub flags: Flags,
    /// Whether the first `up` reached its end. If not, the next one starts afresh.
    pub installed: bool,
}

impl Record {
    pub(super) fn new(shape: Shape, ports: Ports, bin_dir: Option<PathBuf>, flags: Flags) -> Self {
        let (applied, disabled) = Default::default();
        Self { version: FORMAT_VERSION, shape, ports, bin_dir, applied, disabled, flags, installed: false }
    }

    pub(super) fn load(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = folder.join(RECORD_FILE);
        let read = || {
            let text = fs::read(&path)?;
            let Versioned { version } = serde_json::from_slice(&text)?;
            ensure!(version == FORMAT_VERSION, "it has format {version}, and this release reads {FORMAT_VERSION}");
            Ok(serde_json::from_slice(&text)?)
        };
        read().with_context(|| path.display().to_string())
    }

    /// Replaces the record in one step.
    pub(super) fn save(&self, folder: &Path) -> Result<()> {
        let write = || {
            let mut file = NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec_pretty(self)?)?;
            file.as_file().sync_all()?;
            file.persist(folder.join(RECORD_FILE))?;
            anyhow::Ok(())
        };
        write().with_context(|| format!("cannot write to {}", folder.display()))
    }
}

/// Whether this is the temporary file of a [`Record::save`] that was killed: `.tmp` and six letters or digits.
pub(super) fn is_unfinished(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    let random = name.to_str().and_then(|name| name.strip_prefix(".tmp"));
    random.is_some_and(|random| random.len() == 6 && random.chars().all(|c| c.is_ascii_alphanumeric()))
        && entry.file_type().is_ok_and(|type_| type_.is_file())
}
