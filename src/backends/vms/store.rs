//! Answers the engine's requests for VMs, as an API server would.

use std::mem;

use anyhow::{Result, bail};
use serde_json::Value;

use super::{agent, lifecycle::Hypervisor, record::VmRecord, state::State};
use crate::{
    api::meta::Meta,
    engine::{Action, Change, Effect, ExternalStore, Outcome, RawObject, Refusal, Watch},
    model::domain::Domain,
};

impl ExternalStore for Hypervisor {
    fn watch(&self) -> Watch {
        Watch::of::<Domain>()
    }

    /// Returns the changes to the VMs since the last poll. While libvirt does not answer, each VM keeps its last known
    /// state, so that none is reported as gone.
    fn poll(&self) -> Vec<Change> {
        let state = &mut *self.lock();
        let result = if state.changes.is_some() { self.refresh(state) } else { self.resume(state) };
        let failure = result.err().map(|error| format!("{error:#}"));
        if let Some(failure) = failure.as_ref().filter(|_| failure != state.last_error) {
            tracing::warn!("cannot read the state of the VMs: {failure}");
        }
        state.last_error = failure;
        state.changes.replace(Vec::new()).unwrap_or_else(|| {
            vec![Change::Listed(state.records.values().flat_map(|record| RawObject::new(&record.domain)).collect())]
        })
    }

    fn request(&self, effect: &Effect) -> Outcome {
        self.answer(effect).unwrap_or_else(|error| Outcome::Refused(Refusal(format!("{error:#}"))))
    }
}

impl Hypervisor {
    fn answer(&self, effect: &Effect) -> Result<Outcome> {
        let state = &mut *self.lock();
        Ok(match (&effect.action, state.records.get(&effect.target.key.name).cloned()) {
            (Action::Create(_), Some(_)) => Outcome::Conflict,
            (Action::Create(domain), None) => {
                let record = self.new_record(state, serde_json::from_value(domain.clone())?)?;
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

    fn patch(&self, state: &mut State, mut record: VmRecord, patch: &Value) -> Result<Outcome> {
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
            Some(order) => self.carry_out(state, record, order.action)?,
            None => self.store(state, record)?,
        }))
    }
}
