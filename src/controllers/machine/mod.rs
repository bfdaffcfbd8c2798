//! The Machine API's controllers: sets, the Machine's lifecycle and deletion, the node link, and health checks.

pub mod actuator;
pub mod blocker;
pub mod deletion;
pub mod health;
pub mod lifecycle;
mod node_link;
pub mod pending;
pub mod set;
pub mod status;
pub mod webhooks;

use std::{fmt, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Node;
use kube::CustomResourceExt;

use self::actuator::Actuator;
use crate::{
    api::{
        Infrastructure, Machine, MachineHealthCheck, MachineSet, Metal3Remediation, Metal3RemediationTemplate,
        NAMESPACE, meta::Meta,
    },
    controllers::{
        descriptor::{Controller, Name, Needs, Right, Why, may},
        drain, hardware, links,
    },
    engine::{
        Plan, Planner,
        Verb::{Create, Delete, List, Patch, PatchStatus, Read},
        View, Watch,
    },
    model::{
        object::ObjectId,
        reason::{Explain, Reason},
    },
};

/// A MachineSet's status is debounced by this long, so that a burst of changes to its counts causes one write.
const SET_STATUS_DEBOUNCE: Duration = Duration::from_millis(100);

/// The name of the controller that runs [`planners`].
pub const LIFECYCLE: Name = Name::new("machine");

pub const SET: Controller = Controller {
    name: Name::new("machineset"),
    needs: Needs::AnyCluster,
    watches: |_| [links::watches(), vec![Watch::of::<MachineSet>().within(NAMESPACE)]].concat(),
    planners: |_| set_planners(),
    webhooks: |_| Vec::new(),
    crds: |_| vec![MachineSet::crd()],
    rights: |_| vec![may::<Machine>(&[Create, Patch, Delete]), may::<MachineSet>(&[PatchStatus])],
    why: Why::IF_EMULATED.and_for_upstream(),
};

pub const NODE_LINK: Controller = Controller {
    name: Name::new("nodelink"),
    needs: Needs::AnyCluster,
    watches: |_| links::watches(),
    planners: |options| {
        let may_set_phase = !options.disabled.contains(LIFECYCLE);
        vec![Planner::for_each(move |view, machine| node_link::plan(view, machine, may_set_phase))]
    },
    webhooks: |_| Vec::new(),
    crds: |_| Vec::new(),
    rights: |_| vec![may::<Machine>(&[PatchStatus]), may::<Node>(&[Patch])],
    why: Why::IF_EMULATED,
};

pub const HEALTH_CHECK: Controller = Controller {
    name: Name::new("machinehealthcheck"),
    needs: Needs::AnyCluster,
    watches: |_| [links::watches(), vec![Watch::of::<MachineHealthCheck>().within(NAMESPACE)]].concat(),
    planners: |_| vec![health::planner()],
    webhooks: |_| Vec::new(),
    crds: |_| vec![MachineHealthCheck::crd()],
    rights: |_| health_check_rights(),
    why: Why::IF_EMULATED.and_for_upstream(),
};

/// A health check may name a remediation template of any kind. These rights cover only Metal3's, so users must grant
/// the rights for any other.
fn health_check_rights() -> Vec<Right> {
    vec![
        may::<MachineHealthCheck>(&[PatchStatus]),
        may::<Machine>(&[Patch, Delete]),
        may::<Node>(&[Read]),
        may::<Metal3RemediationTemplate>(&[List]),
        may::<Metal3Remediation>(&[List, Create, Delete]),
    ]
}

fn set_planners() -> Vec<Planner> {
    const REPORTER: &str = "machineset_controller";
    vec![
        Planner::for_each(set::scale).reporting_as(REPORTER).debounced(Duration::ZERO),
        Planner::for_each(set::count).reporting_as(REPORTER).counting(SET_STATUS_DEBOUNCE),
    ]
}

/// The kinds that [`planners`] read.
pub fn watches() -> Vec<Watch> {
    [hardware::watches(), drain::watches(), vec![Watch::of::<Infrastructure>()]].concat()
}

/// Returns the planners of a Machine's lifecycle and deletion. They need an actuator, so the `Controller` that runs
/// them is defined in `controllers::provider`.
pub fn planners(actuator: Arc<dyn Actuator>) -> Vec<Planner> {
    vec![
        Planner::for_each(move |view, machine| plan(view, &*actuator, machine)).reporting_as("machine-controller"),
        Planner::single(deletion::gate::plan),
    ]
}

/// What a Machine waits for.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    Provisioning(pending::Pending),
    Deletion(blocker::Blocker),
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Provisioning(pending) => pending.fmt(f),
            Self::Deletion(blocker) => blocker.fmt(f),
        }
    }
}

impl Explain for Wait {
    fn explain(&self, machine: &ObjectId) -> Reason {
        match self {
            Self::Provisioning(pending) => pending.explain(machine),
            Self::Deletion(blocker) => blocker.explain(machine),
        }
    }
}

/// Plans a Machine's deletion or its provisioning. A deleting Machine is not validated. Upstream validates first, and
/// so never deletes a Machine that has lost a required label.
pub fn plan(view: &View, actuator: &dyn Actuator, machine: &Machine) -> Plan<Wait> {
    if machine.is_deleting() {
        deletion::plan(view, actuator, machine).map_wait(Wait::Deletion)
    } else {
        lifecycle::plan(view, actuator, machine).map_wait(Wait::Provisioning)
    }
}
