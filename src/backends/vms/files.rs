//! Reading and writing the versioned files in the folder of a cluster's VMs.

use std::{fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::system::durable;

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
    durable::write_with(path, |file| {
        Ok(serde_json::to_writer_pretty(file, &Versioned { version: FORMAT_VERSION, content })?)
    })
}
