//! Reading and replacing the files in the folder of a cluster's VMs.

use std::{fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

pub(super) fn read_versioned<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let read = || {
        let text = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text?,
        };
        let Versioned { version, content: () } = serde_json::from_slice(&text)?;
        ensure!(version == FORMAT_VERSION, "it has format {version}, and this release reads {FORMAT_VERSION}");
        Ok(Some(serde_json::from_slice::<Versioned<T>>(&text)?.content))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub(super) fn write_versioned(path: &Path, content: &impl Serialize) -> Result<()> {
    replace(path, |file| Ok(serde_json::to_writer_pretty(file, &Versioned { version: FORMAT_VERSION, content })?))
}

/// Replaces a file in one step. A VM that has the old one open keeps it.
pub(super) fn replace(path: &Path, write: impl FnOnce(&mut fs::File) -> Result<()>) -> Result<()> {
    let replace = || {
        let folder = path.parent().context("it is in no folder")?;
        fs::create_dir_all(folder)?;
        let mut file = NamedTempFile::new_in(folder)?;
        write(file.as_file_mut())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        anyhow::Ok(())
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
