//! What is kept on disk for one VM.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    files::{read_versioned, write_versioned},
    folder::VmFolder,
};
use crate::api::domain::{Domain, DomainStatus};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub domain: Domain,
    /// What its volume is an overlay of, which a later release must not swap.
    pub image: PathBuf,
    /// Set before libvirt is first asked to make something for it.
    pub is_in_libvirt: bool,
}

impl Record {
    pub fn new(domain: Domain, image: PathBuf) -> Self {
        Self { domain, image, is_in_libvirt: false }
    }

    pub fn all(folder: &VmFolder) -> Result<Vec<Self>> {
        VmFolder::record_files(&folder.path)?.iter().filter_map(|file| read_versioned(file).transpose()).collect()
    }

    pub fn status(&mut self) -> &mut DomainStatus {
        self.domain.status.get_or_insert_default()
    }

    pub fn save(&self, folder: &VmFolder) -> Result<()> {
        write_versioned(&folder.record(&self.domain), self)
    }

    /// Removes the VM's files, and this record last.
    pub fn remove(&self, folder: &VmFolder) -> io::Result<()> {
        let files = [VmFolder::seed, VmFolder::console, VmFolder::agent_socket, VmFolder::port, VmFolder::record];
        files.into_iter().try_for_each(|file| match fs::remove_file(file(folder, &self.domain)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        })
    }
}

/// The VMs that libvirt has something of, as last recorded. Reading them needs no libvirt.
pub fn recorded_domains(folder: &VmFolder) -> Result<Vec<Domain>> {
    Ok(Record::all(folder)?.into_iter().filter(|record| record.is_in_libvirt).map(|record| record.domain).collect())
}

/// Deletes the damaged records in the folder at `path`, so that the others can be used. Returns how many there were.
pub fn discard_damaged_records(path: &Path) -> Result<usize> {
    let mut damaged = VmFolder::record_files(path)?;
    damaged.retain(|file| read_versioned::<Record>(file).is_err());
    damaged.iter().try_for_each(fs::remove_file)?;
    Ok(damaged.len())
}
