//! What the hypervisor holds in memory.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{libvirt::Libvirt, record::Record};
use crate::{
    api::{domain::Domain, meta::Meta},
    engine::{Change, RawObject},
};

#[derive(Default)]
pub struct State {
    pub records: BTreeMap<String, Record>,
    /// The last resourceVersion. It need not outlast this process, since no cache does.
    version: u64,
    /// What the next poll reports. None before the first.
    pub changes: Option<Vec<Change>>,
    /// Opened when it is first needed, so that a cluster without VMs needs no libvirt.
    pub libvirt: Option<Box<dyn Libvirt>>,
    pub has_switch: bool,
    pub last_error: Option<String>,
}

impl State {
    /// Gives a record its next version, and has the next poll report it.
    pub fn publish(&mut self, mut record: Record) -> Result<RawObject> {
        let object = self.stamp(&mut record.domain)?;
        self.records.insert(record.domain.short_name().to_owned(), record);
        self.changes.iter_mut().for_each(|changes| changes.push(Change::Applied(object.clone())));
        Ok(object)
    }

    pub fn forget(&mut self, mut record: Record) -> Result<()> {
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

    pub fn in_libvirt(&self) -> Vec<Record> {
        self.records.values().filter(|record| record.is_in_libvirt).cloned().collect()
    }
}
