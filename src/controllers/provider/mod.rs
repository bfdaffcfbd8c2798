//! The providers that give Machines their instances.

pub mod baremetal;
mod libvirt;

use std::sync::Arc;

use itertools::chain;

use crate::{
    api::{Machine, Metal3Remediation, NAMESPACE},
    controllers::{
        descriptor::{Controller, Name, Needs, Why},
        hardware, links,
        machine::{
            self,
            actuator::{Actuator, Observed},
            blocker::Blocker,
            pending::{Misconfigured, Pending},
        },
    },
    engine::{Plan, View, Watch},
};

pub const MACHINE: Controller = Controller {
    name: Name::new("machine"),
    needs: Needs::AnyCluster,
    watches: |_| machine::watches(),
    planners: |_| chain!(machine::planners(actuator()), baremetal::planners(), libvirt::planners()).collect(),
    webhooks: |_| machine::webhooks::all(),
    why: Why::given(links::are_known),
};

pub const REMEDIATION: Controller = Controller {
    name: Name::new("remediation"),
    needs: Needs::AnyCluster,
    watches: |_| [machine::watches(), vec![Watch::of::<Metal3Remediation>().within(NAMESPACE)]].concat(),
    planners: |_| baremetal::remediation::planners().into(),
    webhooks: |_| baremetal::remediation::webhooks::all(),
    why: Why::given(links::are_known),
};

pub const CAPACITY: Controller = Controller {
    name: Name::new("capacity"),
    needs: Needs::AnyCluster,
    watches: |_| hardware::watches(),
    planners: |_| vec![baremetal::capacity::planner()],
    webhooks: |_| Vec::new(),
    why: Why::given(links::are_known),
};

pub const AUTOSCALE_TO_HOSTS: Controller = Controller {
    name: Name::new("autoscale-to-hosts"),
    needs: Needs::AnyCluster,
    watches: |_| hardware::watches(),
    planners: |_| vec![baremetal::autoscale::planner()],
    webhooks: |_| Vec::new(),
    why: Why::given(links::are_known),
};

pub fn actuator() -> Arc<dyn Actuator> {
    Arc::new(ByMachine)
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
