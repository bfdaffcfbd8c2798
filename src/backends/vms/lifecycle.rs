//! Makes, starts, stops and removes VMs.

use std::{
    fs, mem,
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::{
    archives,
    folder::VmFolder,
    libvirt::Libvirt,
    machine,
    record::VmRecord,
    seed::{self, Credentials},
    switch, xml,
};
use crate::{
    api::meta::Meta,
    engine::{RawObject, Table},
    model::domain::{Domain, DomainState, DomainStatus, LEAST_MEMORY_MIB, PowerAction},
};

/// A Node's name can be no longer than this, since the kubelet puts it into a label.
const LONGEST_NAME: usize = 63;
/// How long `fauxmetal stop` waits for the guests to shut down before it cuts their power.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);

type Connect = dyn Fn() -> Result<Box<dyn Libvirt>> + Send + Sync;
type Issue = dyn Fn(&Domain) -> Result<Credentials> + Send + Sync;

pub struct Hypervisor {
    pub(super) folder: VmFolder,
    connect: Box<Connect>,
    issue: Box<Issue>,
    state: Mutex<State>,
}

/// The hypervisor's in-memory state.
#[derive(Default)]
pub(super) struct State {
    pub records: Table<VmRecord>,
    /// The connection is opened when it is first needed, so that a cluster without VMs needs no libvirt.
    libvirt: Option<Box<dyn Libvirt>>,
    has_switch: bool,
    pub last_error: Option<String>,
}

impl State {
    fn in_libvirt(&self) -> Vec<VmRecord> {
        self.records.rows().filter(|record| record.is_in_libvirt).cloned().collect()
    }
}

impl Hypervisor {
    /// Opens the hypervisor for the VMs in `folder`. `issue` makes the credentials with which a VM joins the cluster.
    pub fn open(
        folder: VmFolder,
        connect: impl Fn() -> Result<Box<dyn Libvirt>> + Send + Sync + 'static,
        issue: impl Fn(&Domain) -> Result<Credentials> + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut state = State::default();
        for record in VmRecord::all(&folder)? {
            state.records.put(record)?;
        }
        Ok(Self { folder, connect: Box::new(connect), issue: Box::new(issue), state: Mutex::new(state) })
    }

    /// Shuts all VMs down. They start again when the cluster's emulator next starts.
    pub fn shut_down(&self) -> Result<()> {
        let state = &mut *self.lock();
        let mut running = state.in_libvirt();
        for record in &running {
            // Errors are ignored: a VM that cannot be asked to shut down, such as a paused one, has its power cut
            // below.
            let _ = self.with_libvirt(state, |libvirt| libvirt.shut_down(self.folder.uuid(&record.domain)));
        }
        let deadline = Instant::now() + SHUTDOWN_TIMEOUT;
        while !running.is_empty() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(100));
            self.refresh(state)?;
            running = state.in_libvirt().into_iter().filter(|record| record.domain.has_power()).collect();
        }
        running
            .iter()
            .try_for_each(|record| self.with_libvirt(state, |it| it.destroy(self.folder.uuid(&record.domain))))
    }

    /// Removes every domain and volume of the cluster, and its pool.
    pub fn remove_all(&self) -> Result<()> {
        let state = &mut *self.lock();
        Vec::from_iter(state.records.rows().cloned()).into_iter().try_for_each(|record| self.delete(state, record))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        // A poisoned lock is safe to use, since every step can be repeated after an interruption.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` on the connection to libvirt, which is opened if need be. A failure closes the connection, since a
    /// broken connection may be the cause.
    fn with_libvirt<T>(&self, state: &mut State, work: impl FnOnce(&dyn Libvirt) -> Result<T>) -> Result<T> {
        let libvirt = state.libvirt.take().map_or_else(&self.connect, Ok)?;
        let result = work(&*libvirt)?;
        state.libvirt = Some(libvirt);
        Ok(result)
    }

    /// Asks libvirt for the state of each domain, and saves any changed state in the VM's record.
    pub(super) fn refresh(&self, state: &mut State) -> Result<()> {
        for mut record in state.in_libvirt() {
            let found = self.with_libvirt(state, |libvirt| libvirt.state(self.folder.uuid(&record.domain)))?;
            if mem::replace(&mut record.status().state, found) != found {
                self.store(state, record)?;
            }
        }
        Ok(())
    }

    /// Starts the VMs that were switched off by `fauxmetal stop` or by a restart of this machine, and the VMs whose
    /// first boot was interrupted.
    pub(super) fn resume(&self, state: &mut State) -> Result<()> {
        self.refresh(state)?;
        for record in state.in_libvirt() {
            self.ensure_switch(state)?;
            let was_on = record.domain.spec.ordered(PowerAction::Boot).is_some();
            let status = record.domain.observed();
            if was_on && (status.state == DomainState::Shutoff || status.boots == 0) {
                self.carry_out(state, record, PowerAction::Boot)?;
            }
        }
        Ok(())
    }

    pub(super) fn store(&self, state: &mut State, record: VmRecord) -> Result<RawObject> {
        record.save(&self.folder)?;
        state.records.put(record)
    }

    /// Boots a VM, shuts it down or cuts its power. A failure is written to the Domain's status, so that planners can
    /// show it.
    pub(super) fn carry_out(&self, state: &mut State, mut record: VmRecord, action: PowerAction) -> Result<RawObject> {
        let uuid = self.folder.uuid(&record.domain);
        let result = match action {
            PowerAction::Boot => self.boot(state, &mut record).inspect(|()| {
                record.status().boots += 1;
                record.status().booted_at = Timestamp::now();
            }),
            PowerAction::ShutDown => self.with_libvirt(state, |libvirt| libvirt.shut_down(uuid)),
            PowerAction::CutPower => self.with_libvirt(state, |libvirt| libvirt.destroy(uuid)),
        };
        let failure = result.with_context(|| format!("VM {}", record.domain.spec.node)).err();
        record.status().failure = failure.map(|error| format!("{error:#}"));
        if record.is_in_libvirt
            && let Ok(found) = self.with_libvirt(state, |libvirt| libvirt.state(uuid))
        {
            record.status().state = found;
        }
        self.store(state, record)
    }

    /// Builds the record that is kept on disk for a new VM. Nothing is made in libvirt before its first boot.
    pub(super) fn new_record(&self, state: &State, mut domain: Domain) -> Result<VmRecord> {
        let is_free = |slot: &u8| state.records.rows().all(|other| other.domain.observed().slot != *slot);
        let slot = (1..=u8::MAX).find(is_free).with_context(|| format!("a cluster holds at most {} VMs", u8::MAX))?;
        let (name, uuid) = (self.folder.domain_name(&domain), self.folder.uuid(&domain).to_string());
        domain.status = Some(DomainStatus { name, uuid, slot, ..DomainStatus::default() });
        Ok(VmRecord::new(domain, self.folder.settings.image.clone()))
    }

    fn boot(&self, state: &mut State, record: &mut VmRecord) -> Result<()> {
        let (folder, uuid) = (&self.folder, self.folder.uuid(&record.domain));
        let is_first = record.domain.observed().boots == 0;
        if is_first {
            record.image.clone_from(&folder.settings.image);
        }
        let (found, accelerator) = self.with_libvirt(state, |it| Ok((it.state(uuid)?, it.accelerator()?)))?;
        self.ensure_bootable(state, record, found)?;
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

    /// Checks, before anything is made, that the VM can boot: its name, its memory, its image and its sockets.
    fn ensure_bootable(&self, state: &State, record: &VmRecord, found: DomainState) -> Result<()> {
        let VmRecord { domain, image, .. } = record;
        let (node, memory) = (&domain.spec.node, domain.spec.memory_mib);
        ensure!(
            found != DomainState::Undefined || domain.observed().boots == 0,
            "its domain was undefined by hand; delete its Machine, or deprovision its host"
        );
        ensure!(node.len() <= LONGEST_NAME, "a real kubelet's name has at most {LONGEST_NAME} characters");
        let is_namesake = |other: &VmRecord| {
            other.is_in_libvirt && other.domain.spec.node == *node && other.domain.id() != domain.id()
        };
        ensure!(!state.records.rows().any(is_namesake), "another VM has that name");
        ensure!(memory >= LEAST_MEMORY_MIB, "it has {memory} MiB of memory, and needs at least {LEAST_MEMORY_MIB}");
        ensure!(image.is_dir(), "its image {} is missing; run `fauxmetal image build`", image.display());
        self.folder.ensure_sockets_fit()?;
        if found.has_power() { Ok(()) } else { machine::ensure_memory(1, memory) }
    }

    fn ensure_switch(&self, state: &mut State) -> Result<()> {
        if !state.has_switch {
            switch::start(&self.folder.switch_socket(), &self.folder.ports())
                .context("cannot start the VMs' network")?;
            state.has_switch = true;
        }
        Ok(())
    }

    /// Removes a VM's domain, volume and files. Each removal is tried even if the earlier ones found nothing to remove,
    /// so an interrupted deletion can be repeated.
    pub(super) fn delete(&self, state: &mut State, record: VmRecord) -> Result<()> {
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
        state.records.remove(record)
    }
}
