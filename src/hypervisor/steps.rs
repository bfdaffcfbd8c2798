//! Making and removing a VM, step by step.

use std::fs;

use anyhow::{Context, Result, ensure};
use uuid::Uuid;

use super::{Hypervisor, State, archives, machine, record::Record, seed, switch, xml};
use crate::api::{
    domain::{Domain, DomainState, DomainStatus, LEAST_MEMORY_MIB},
    meta::Meta,
};

/// A kubelet puts its name into a label.
const LONGEST_NAME: usize = 63;

impl Hypervisor {
    /// The record of a new VM, for which nothing is made before its first boot.
    pub(super) fn admit(&self, state: &State, mut domain: Domain) -> Result<Record> {
        let is_free = |slot: &u8| state.records.values().all(|other| other.domain.observed().slot != *slot);
        let slot = (1..=u8::MAX).find(is_free).with_context(|| format!("a cluster holds at most {} VMs", u8::MAX))?;
        let (name, uuid) = (self.folder.domain_name(&domain), self.folder.uuid(&domain).to_string());
        domain.metadata.uid = Some(Uuid::new_v4().to_string());
        domain.status = Some(DomainStatus { name, uuid, slot, ..DomainStatus::default() });
        Ok(Record::new(domain, self.folder.settings.image.clone()))
    }

    pub(super) fn boot(&self, state: &mut State, record: &mut Record) -> Result<()> {
        let (folder, uuid) = (&self.folder, self.folder.uuid(&record.domain));
        let is_first = record.domain.observed().boots == 0;
        if is_first {
            record.image.clone_from(&folder.settings.image);
        }
        let (found, accelerator) = self.with_libvirt(state, |it| Ok((it.state(uuid)?, it.accelerator()?)))?;
        self.ensure_fit(state, record, found)?;
        if !record.is_in_libvirt {
            record.is_in_libvirt = true;
            self.store(state, record.clone())?;
        }

        let domain = &record.domain;
        self.ensure_switch(state)?;
        fs::create_dir_all(folder.pool().folder)?;
        archives::ensure_disk(folder)?;
        self.with_libvirt(state, |libvirt| {
            libvirt.destroy(uuid)?;
            seed::write(&folder.seed(domain), domain, (self.issue)(domain)?).context("cannot write its seed")?;
            if is_first {
                libvirt.create_volume(&folder.pool(), &folder.volume_name(domain), &xml::volume(folder, record))?;
                libvirt.define(&xml::domain(folder, record, accelerator))?;
            }
            libvirt.start(uuid)
        })
    }

    /// What can be known before anything is made.
    fn ensure_fit(&self, state: &State, record: &Record, found: DomainState) -> Result<()> {
        let Record { domain, image, .. } = record;
        let (node, memory) = (&domain.spec.node, domain.spec.memory_mib);
        ensure!(
            found != DomainState::Undefined || domain.observed().boots == 0,
            "its domain was undefined by hand; delete its Machine, or deprovision its host"
        );
        ensure!(node.len() <= LONGEST_NAME, "a real kubelet's name has at most {LONGEST_NAME} characters");
        let is_namesake =
            |other: &Record| other.is_in_libvirt && other.domain.spec.node == *node && other.domain.id() != domain.id();
        ensure!(!state.records.values().any(is_namesake), "another VM has that name");
        ensure!(memory >= LEAST_MEMORY_MIB, "it has {memory} MiB of memory, and needs at least {LEAST_MEMORY_MIB}");
        ensure!(image.is_dir(), "its image {} is missing; run `fauxmetal image build`", image.display());
        self.folder.ensure_sockets_fit()?;
        if found.has_power() { Ok(()) } else { machine::ensure_memory(1, memory) }
    }

    pub(super) fn ensure_switch(&self, state: &mut State) -> Result<()> {
        if !state.has_switch {
            switch::start(&self.folder.switch_socket(), &self.folder.ports())
                .context("cannot start the VMs' network")?;
            state.has_switch = true;
        }
        Ok(())
    }

    /// Asks for each thing whether or not the ones before it were there.
    pub(super) fn delete(&self, state: &mut State, record: Record) -> Result<()> {
        let (folder, domain) = (&self.folder, &record.domain);
        if record.is_in_libvirt {
            let is_last = state.in_libvirt().len() == 1;
            self.with_libvirt(state, |libvirt| {
                libvirt.destroy(folder.uuid(domain))?;
                libvirt.undefine(folder.uuid(domain))?;
                libvirt.delete_volume(&folder.pool(), &folder.volume_name(domain))?;
                if is_last { libvirt.close_pool(&folder.pool()) } else { Ok(()) }
            })?;
        }
        record.remove(folder)?;
        state.forget(record)
    }
}
