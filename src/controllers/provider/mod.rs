//! The providers that give Machines their instances.

pub mod baremetal;
mod libvirt;

use std::sync::Arc;

use itertools::chain;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::CustomResourceExt;

use crate::{
    api::{
        BareMetalHost, Machine, MachineSet, Metal3Remediation, Metal3RemediationTemplate, NAMESPACE, with_older_version,
    },
    controllers::{
        descriptor::{Controller, Name, Needs, Right, Why, may},
        hardware, links,
        machine::{
            self,
            actuator::{Actuator, Observed},
            blocker::Blocker,
            pending::{Misconfigured, Pending},
        },
    },
    engine::{
        Plan,
        Verb::{Delete, Evict, Patch, PatchStatus},
        View, Watch,
    },
};

pub const MACHINE: Controller = Controller {
    name: machine::LIFECYCLE,
    needs: Needs::AnyCluster,
    watches: |_| machine::watches(),
    planners: |_| chain!(machine::planners(actuator()), baremetal::planners(), libvirt::planners()).collect(),
    webhooks: |_| machine::webhooks::all(),
    crds: |_| vec![Machine::crd()],
    rights: |_| machine_rights(),
    why: Why::IF_EMULATED,
};

pub const REMEDIATION: Controller = Controller {
    name: Name::new("remediation"),
    needs: Needs::AnyCluster,
    watches: |_| [machine::watches(), vec![Watch::of::<Metal3Remediation>().within(NAMESPACE)]].concat(),
    planners: |_| baremetal::remediation::planners().into(),
    webhooks: |_| baremetal::remediation::webhooks::all(),
    crds: |_| [Metal3Remediation::crd(), Metal3RemediationTemplate::crd()].map(with_older_version).into(),
    rights: |_| remediation_rights(),
    why: Why::IF_EMULATED,
};

pub const CAPACITY: Controller = Controller {
    name: Name::new("capacity"),
    needs: Needs::AnyCluster,
    watches: |_| hardware::watches(),
    planners: |_| vec![baremetal::capacity::planner()],
    webhooks: |_| Vec::new(),
    crds: |_| Vec::new(),
    rights: |_| vec![may::<MachineSet>(&[Patch])],
    why: Why::IF_EMULATED,
};

pub const AUTOSCALE_TO_HOSTS: Controller = Controller {
    name: Name::new("autoscale-to-hosts"),
    needs: Needs::AnyCluster,
    watches: |_| hardware::watches(),
    planners: |_| vec![baremetal::autoscale::planner()],
    webhooks: |_| Vec::new(),
    crds: |_| Vec::new(),
    rights: |_| vec![may::<MachineSet>(&[Patch])],
    why: Why::IF_EMULATED,
};

fn machine_rights() -> Vec<Right> {
    vec![
        may::<Machine>(&[Patch, PatchStatus]),
        may::<BareMetalHost>(&[Patch, PatchStatus]),
        may::<Node>(&[Patch, Delete]),
        may::<Pod>(&[Evict, Delete]),
    ]
}

fn remediation_rights() -> Vec<Right> {
    vec![
        may::<Metal3Remediation>(&[Patch, PatchStatus]),
        may::<Machine>(&[Patch, Delete]),
        may::<BareMetalHost>(&[Patch]),
        may::<Node>(&[Patch, Delete]),
        may::<Pod>(&[Delete]),
    ]
}

pub fn actuator() -> Arc<dyn Actuator> {
    Arc::new(ByMachine)
}

/// Whether a Machine runs on a VM of its own, without a BareMetalHost.
pub fn has_own_vm(view: &View, machine: &Machine) -> bool {
    libvirt::serves(view, machine) && links::host_of_machine(view, machine).is_none()
}

/// An actuator that delegates to the bare-metal or the libvirt actuator. It picks by the host or VM that the Machine
/// already has, or else by the Machine's providerSpec.
struct ByMachine;

impl ByMachine {
    fn pick(view: &View, machine: &Machine) -> &'static dyn Actuator {
        if has_own_vm(view, machine) { &libvirt::Libvirt } else { &baremetal::BareMetal }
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
