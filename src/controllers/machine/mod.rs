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

use std::{fmt, sync::Arc, time::Duration};

use self::actuator::Actuator;
use crate::{
    api::{
        Machine,
        meta::Meta,
        object::ObjectId,
        reason::{Explain, Reason},
    },
    engine::{Plan, Planner, View},
};

/// Counts that change in a burst are written once.
const SET_STATUS_DEBOUNCE: Duration = Duration::from_millis(100);

pub fn planners(actuator: Arc<dyn Actuator>) -> Vec<Planner> {
    const SET_REPORTER: &str = "machineset_controller";
    vec![
        Planner::for_each("machineset", set::scale).reporting_as(SET_REPORTER).debounced(Duration::ZERO),
        Planner::for_each("machineset", set::count).reporting_as(SET_REPORTER).debounced(SET_STATUS_DEBOUNCE),
        Planner::for_each("machine", move |view, machine| plan(view, &*actuator, machine))
            .reporting_as("machine-controller"),
        Planner::single("machine", deletion::gate::plan),
        Planner::for_each("nodelink", node_link::plan),
        health::planner(),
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

/// Deletion comes before validation, unlike upstream, where a Machine that lost a label never goes.
pub fn plan(view: &View, actuator: &dyn Actuator, machine: &Machine) -> Plan<Wait> {
    if machine.is_deleting() {
        deletion::plan(view, actuator, machine).map_wait(Wait::Deletion)
    } else {
        lifecycle::plan(view, actuator, machine).map_wait(Wait::Provisioning)
    }
}
