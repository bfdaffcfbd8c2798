//! Answers the engine's requests for VMs.

use anyhow::Result;

use super::{agent, lifecycle::Hypervisor};
use crate::{
    engine::{Change, Checked, Effect, ExternalStore, Outcome, Watch},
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
        let result = if state.records.was_polled() { self.refresh(state) } else { self.resume(state) };
        let failure = result.err().map(|error| format!("{error:#}"));
        if let Some(failure) = failure.as_ref().filter(|_| failure != state.last_error) {
            tracing::warn!("cannot read the state of the VMs: {failure}");
        }
        state.last_error = failure;
        state.records.poll()
    }

    fn request(&self, effect: &Effect) -> Result<Outcome> {
        let state = &mut *self.lock();
        Ok(match state.records.check(effect)? {
            Checked::Answered(outcome) => outcome,
            Checked::Create(domain) => {
                let record = self.new_record(state, domain)?;
                Outcome::Object(self.store(state, record)?)
            }
            Checked::Patch { row: record, old } => {
                let new = &record.domain;
                if old.spec.kubelet != new.spec.kubelet && new.has_power() {
                    agent::set_kubelet_mode(&self.folder.agent_socket(new), new.spec.kubelet)?;
                }
                Outcome::Object(match new.spec.order.filter(|order| old.spec.order != Some(*order)) {
                    Some(order) => self.carry_out(state, record, order.action)?,
                    None => self.store(state, record)?,
                })
            }
            Checked::Delete(record) => self.delete(state, record).map(|()| Outcome::Accepted)?,
        })
    }
}
