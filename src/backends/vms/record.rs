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
use crate::{
    engine::Row,
    model::domain::{Domain, DomainStatus},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VmRecord {
    pub domain: Domain,
    /// The guest image that the VM's volume is an overlay of. The path is stored for each VM, so that the VM keeps this
    /// image when a later release of fauxmetal builds a different one.
    pub image: PathBuf,
    /// Whether libvirt may hold a domain or a volume for the VM. This is set before libvirt is first asked to create
    /// either, so that a crash leaks nothing.
    pub is_in_libvirt: bool,
}

impl Row for VmRecord {
    type Object = Domain;

    fn object_mut(&mut self) -> &mut Domain {
        &mut self.domain
    }
}

impl VmRecord {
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

/// Returns the VMs for which libvirt may hold a domain or a volume. They are read from their record files, without
/// connecting to libvirt.
pub fn recorded_domains(folder: &VmFolder) -> Result<Vec<Domain>> {
    Ok(VmRecord::all(folder)?.into_iter().filter(|record| record.is_in_libvirt).map(|record| record.domain).collect())
}

/// Deletes the damaged files among the VMs' records in the folder at `path`, so that the others can be used. Returns
/// how many there were.
pub fn discard_damaged_records(path: &Path) -> Result<usize> {
    let mut damaged = VmFolder::record_files(path)?;
    damaged.retain(|file| read_versioned::<VmRecord>(file).is_err());
    damaged.iter().try_for_each(fs::remove_file)?;
    Ok(damaged.len())
}
