//! What the hypervisor holds in memory.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{libvirt::Libvirt, record::VmRecord};
use crate::{
    api::meta::Meta,
    engine::{Change, RawObject},
    model::domain::Domain,
};

#[derive(Default)]
pub struct State {
    pub records: BTreeMap<String, VmRecord>,
    /// The last resourceVersion that was given out. It is not saved, since no cache outlives this process either.
    version: u64,
    /// The changes that the next poll reports. This is `None` before the first poll.
    pub changes: Option<Vec<Change>>,
    /// The connection is opened when it is first needed, so that a cluster without VMs needs no libvirt.
    pub libvirt: Option<Box<dyn Libvirt>>,
    pub has_switch: bool,
    pub last_error: Option<String>,
}

impl State {
    /// Gives a record's Domain its next resourceVersion, and queues the change for the next poll.
    pub fn publish(&mut self, mut record: VmRecord) -> Result<RawObject> {
        let object = self.stamp(&mut record.domain)?;
        self.records.insert(record.domain.short_name().to_owned(), record);
        self.changes.iter_mut().for_each(|changes| changes.push(Change::Applied(object.clone())));
        Ok(object)
    }

    pub fn forget(&mut self, mut record: VmRecord) -> Result<()> {
        let object = self.stamp(&mut record.domain)?;
        self.records.remove(record.domain.short_name());
        self.changes.iter_mut().for_each(|changes| changes.push(Change::Deleted(object.clone())));
        Ok(())
    }

    fn stamp(&mut self, domain: &mut Domain) -> Result<RawObject> {
        self.version += 1;
        domain.metadata.resource_version = Some(self.version.to_string());
        Ok(RawObject::new(domain)?)
    }

    pub fn in_libvirt(&self) -> Vec<VmRecord> {
        self.records.values().filter(|record| record.is_in_libvirt).cloned().collect()
    }
}
