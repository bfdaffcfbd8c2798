//! The providers that give Machines their instances.

pub mod baremetal;
mod libvirt;

use std::sync::Arc;

use crate::{
    api::Machine,
    engine::{Plan, Planner, View},
    links,
    machine::{
        actuator::{Actuator, Observed},
        blocker::Blocker,
        pending::{Misconfigured, Pending},
    },
};

pub fn actuator() -> Arc<dyn Actuator> {
    Arc::new(ByMachine)
}

pub fn planners() -> Vec<Planner> {
    baremetal::planners().into_iter().chain(libvirt::planners()).collect()
}

/// Hands each Machine to the provider of its instance, or else to the one that its providerSpec names.
struct ByMachine;

impl ByMachine {
    fn pick(view: &View, machine: &Machine) -> &'static dyn Actuator {
        let is_vm = libvirt::serves(view, machine) && links::host_of_machine(view, machine).is_none();
        if is_vm { &libvirt::Libvirt } else { &baremetal::BareMetal }
    }
}

impl Actuator for ByMachine {
    fn observe(&self, view: &View, machine: &Machine) -> Observed {
        Self::pick(view, machine).observe(view, machine)
    }

    fn create(&self, view: &View, machine: &Machine) -> Result<Plan<Pending>, Misconfigured> {
        Self::pick(view, machine).create(view, machine)
    }

    fn remove(&self, view: &View, machine: &Machine) -> Plan<Blocker> {
        Self::pick(view, machine).remove(view, machine)
    }

    fn abandon(&self, view: &View, machine: &Machine) -> Plan<Blocker> {
        Self::pick(view, machine).abandon(view, machine)
    }
}
