//! A cluster's VMs: the [`ExternalStore`] behind the kind [`Domain`], and the only module that talks to libvirt.
//!
//! Each VM has a record in the cluster's folder, which is written before anything is made for it and removed
//! after all else. Every step in between can be repeated, so a crash leaks nothing. libvirt is only ever asked
//! for UUIDs that follow from the cluster's random ID, so nothing foreign is touched, whatever its name.

mod agent;
pub mod archives;
#[cfg(feature = "libvirt")]
mod connection;
mod files;
mod folder;
mod libvirt;
pub mod machine;
mod record;
mod seed;
mod steps;
mod switch;
#[cfg(test)]
#[cfg(feature = "libvirt")]
mod tests;
mod xml;

use std::{
    collections::BTreeMap,
    mem,
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
pub use folder::{Settings, VmFolder};
use jiff::Timestamp;
pub use libvirt::{Accelerator, Libvirt, connect};
use record::Record;
pub use record::{discard_damaged_records, recorded_domains};
pub use seed::Credentials;
use serde_json::Value;

use crate::{
    api::{
        domain::{Domain, DomainState, PowerAction},
        meta::Meta,
    },
    engine::{Action, Change, Effect, ExternalStore, Outcome, RawObject, Refusal, Watch},
};

/// How long `stop` lets the guests shut down.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(20);

type Connect = dyn Fn() -> Result<Box<dyn Libvirt>> + Send + Sync;
type Issue = dyn Fn(&Domain) -> Result<Credentials> + Send + Sync;

pub struct Hypervisor {
    folder: VmFolder,
    connect: Box<Connect>,
    issue: Box<Issue>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    records: BTreeMap<String, Record>,
    /// The last resourceVersion. It need not outlast this process, since no cache does.
    version: u64,
    /// What the next poll reports. None before the first.
    changes: Option<Vec<Change>>,
    /// Opened when it is first needed, so that a cluster without VMs needs no libvirt.
    libvirt: Option<Box<dyn Libvirt>>,
    has_switch: bool,
    last_complaint: Option<String>,
}

impl Hypervisor {
    /// `issue` makes the keys with which a VM joins the cluster.
    pub fn open(
        folder: VmFolder,
        connect: impl Fn() -> Result<Box<dyn Libvirt>> + Send + Sync + 'static,
        issue: impl Fn(&Domain) -> Result<Credentials> + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut state = State::default();
        for record in Record::all(&folder)? {
            state.publish(record)?;
        }
        Ok(Self { folder, connect: Box::new(connect), issue: Box::new(issue), state: Mutex::new(state) })
    }

    /// Shuts all VMs down. They start again when an emulator next opens the store.
    pub fn shut_down(&self) -> Result<()> {
        let state = &mut *self.lock();
        let mut running = state.in_libvirt();
        for record in &running {
            // One that cannot be asked, such as a paused one, has its power cut below.
            let _ = self.with_libvirt(state, |libvirt| libvirt.shut_down(self.folder.uuid(&record.domain)));
        }
        let deadline = Instant::now() + SHUTDOWN_PATIENCE;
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
        state
            .records
            .values()
            .cloned()
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|record| self.delete(state, record))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        // Every step can be repeated, so one that broke off spoils nothing.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A failure closes the connection, which may be what failed.
    fn with_libvirt<T>(&self, state: &mut State, work: impl FnOnce(&dyn Libvirt) -> Result<T>) -> Result<T> {
        let libvirt = state.libvirt.take().map_or_else(&self.connect, Ok)?;
        let result = work(&*libvirt)?;
        state.libvirt = Some(libvirt);
        Ok(result)
    }

    /// Asks libvirt for the state of each domain.
    fn refresh(&self, state: &mut State) -> Result<()> {
        for mut record in state.in_libvirt() {
            let found = self.with_libvirt(state, |libvirt| libvirt.state(self.folder.uuid(&record.domain)))?;
            if mem::replace(&mut record.status().state, found) != found {
                self.store(state, record)?;
            }
        }
        Ok(())
    }

    /// Starts the VMs that `stop`, or a restart of this machine, has switched off, and those whose first boot broke off.
    fn resume(&self, state: &mut State) -> Result<()> {
        self.refresh(state)?;
        for record in state.in_libvirt() {
            self.ensure_switch(state)?;
            let was_on = record.domain.spec.ordered(PowerAction::Boot).is_some();
            let status = record.domain.observed();
            if was_on && (status.state == DomainState::Shutoff || status.boots == 0) {
                self.obey(state, record, PowerAction::Boot)?;
            }
        }
        Ok(())
    }

    fn store(&self, state: &mut State, record: Record) -> Result<RawObject> {
        record.save(&self.folder)?;
        state.publish(record)
    }

    fn answer(&self, effect: &Effect) -> Result<Outcome> {
        let state = &mut *self.lock();
        Ok(match (&effect.action, state.records.get(&effect.target.key.name).cloned()) {
            (Action::Create(_), Some(_)) => Outcome::Conflict,
            (Action::Create(domain), None) => {
                let record = self.admit(state, serde_json::from_value(domain.clone())?)?;
                Outcome::Object(self.store(state, record)?)
            }
            (Action::DryRun(_) | Action::Evict { .. } | Action::List { .. } | Action::Discover { .. }, _) => {
                bail!("a VM cannot be asked to {}", effect.action)
            }
            (_, None) => Outcome::NotFound,
            (Action::Read { .. }, Some(record)) => Outcome::Object(RawObject::new(&record.domain)?),
            (Action::Delete { uid, .. }, Some(record)) if uid != record.domain.id() => Outcome::Conflict,
            (Action::Delete { .. }, Some(record)) => self.delete(state, record).map(|()| Outcome::Accepted)?,
            (Action::Patch(_, patch), Some(record)) => self.patch(state, record, patch)?,
        })
    }

    fn patch(&self, state: &mut State, mut record: Record, patch: &Value) -> Result<Outcome> {
        let mut patched = serde_json::to_value(&record.domain)?;
        json_patch::merge(&mut patched, patch);
        let old = mem::replace(&mut record.domain, serde_json::from_value(patched)?);
        let new = &record.domain;
        if old.metadata.resource_version != new.metadata.resource_version {
            return Ok(Outcome::Conflict);
        }
        if old.spec.kubelet != new.spec.kubelet && new.has_power() {
            agent::set_kubelet_mode(&self.folder.agent_socket(new), new.spec.kubelet)?;
        }
        Ok(Outcome::Object(match new.spec.order.filter(|order| old.spec.order != Some(*order)) {
            Some(order) => self.obey(state, record, order.action)?,
            None => self.store(state, record)?,
        }))
    }

    /// Carries out an order. If it fails, the status says why: planners must be able to show that.
    fn obey(&self, state: &mut State, mut record: Record, action: PowerAction) -> Result<RawObject> {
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
}

impl State {
    /// Gives a record its next version, and has the next poll report it.
    fn publish(&mut self, mut record: Record) -> Result<RawObject> {
        let object = self.stamp(&mut record.domain)?;
        self.records.insert(record.domain.short_name().to_owned(), record);
        self.changes.iter_mut().for_each(|changes| changes.push(Change::Applied(object.clone())));
        Ok(object)
    }

    fn forget(&mut self, mut record: Record) -> Result<()> {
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

    fn in_libvirt(&self) -> Vec<Record> {
        self.records.values().filter(|record| record.is_in_libvirt).cloned().collect()
    }
}

impl ExternalStore for Hypervisor {
    fn watch(&self) -> Watch {
        Watch::of::<Domain>()
    }

    /// While libvirt does not answer, the last known states stand: no VM is taken for gone.
    fn poll(&self) -> Vec<Change> {
        let state = &mut *self.lock();
        let result = if state.changes.is_some() { self.refresh(state) } else { self.resume(state) };
        let complaint = result.err().map(|error| format!("{error:#}"));
        if let Some(complaint) = complaint.as_ref().filter(|_| complaint != state.last_complaint) {
            tracing::warn!("cannot read the state of the VMs: {complaint}");
        }
        state.last_complaint = complaint;
        state.changes.replace(Vec::new()).unwrap_or_else(|| {
            vec![Change::Listed(state.records.values().flat_map(|record| RawObject::new(&record.domain)).collect())]
        })
    }

    fn request(&self, effect: &Effect) -> Outcome {
        self.answer(effect).unwrap_or_else(|error| Outcome::Refused(Refusal(format!("{error:#}"))))
    }
}
