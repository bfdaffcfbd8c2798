//! Runs the power cycle that the Machine annotation `host.metal3.io/external-remediation` asks for. Its progress is
//! kept in further annotations on the Machine.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    backup,
    cycle::{Cycle, is_curable},
    wait::Wait,
};
use crate::{
    api::{
        Machine, duration, keys,
        meta::{Meta, whole_seconds},
    },
    controllers::machine::health,
    engine::{Effect, Plan, View},
};

/// How long to wait for the Node to return after the power cycle, if no MachineHealthCheck gives a
/// `nodeStartupTimeout`.
const POWER_ON_TIMEOUT: Duration = Duration::from_mins(20);
const MARKS: [&str; 3] = [keys::EXTERNAL_REMEDIATION, keys::POWERED_OFF_FOR_REMEDIATION, keys::POWER_ON_DEADLINE];

pub fn wants_host_off(machine: &Machine) -> bool {
    is_requested(machine) && machine.annotation(keys::POWERED_OFF_FOR_REMEDIATION).is_none()
}

/// Plans the next step of the power cycle. The Node's labels and annotations are restored even if the annotation that
/// asked for the power cycle has been removed.
pub fn plan(view: &View, machine: &Machine) -> Plan<Wait> {
    let is_under_way = MARKS.iter().any(|key| machine.annotation(key).is_some()) || backup::exists(machine);
    if !is_under_way || !is_curable(machine) {
        return Plan::idle();
    }
    let Some(cycle) = Cycle::of(view, machine, keys::FENCED_FOR_MACHINE.to_owned()) else {
        return Plan::wait(Wait::Host);
    };
    if wants_host_off(machine) {
        let fencing = cycle.fence(machine);
        return if fencing.is_done() { Plan::of(mark_fenced(view, machine)) } else { fencing };
    }
    match cycle.returned_node() {
        Ok(node) => Plan::of(backup::restore(node, machine).or_else(|| Effect::patch(machine, finish))),
        Err(wait) => {
            let deadline = machine.annotation(keys::POWER_ON_DEADLINE).and_then(|time| time.parse::<Timestamp>().ok());
            let is_late = is_requested(machine) && deadline.is_some_and(|deadline| view.has_reached(deadline));
            Plan::wait(wait).and(cycle.replace().filter(|_| is_late))
        }
    }
}

fn is_requested(machine: &Machine) -> bool {
    machine.annotation(keys::EXTERNAL_REMEDIATION).is_some()
}

fn mark_fenced(view: &View, machine: &Machine) -> Option<Effect> {
    let timeout = health::startup_timeout(view, machine).unwrap_or(POWER_ON_TIMEOUT);
    Effect::patch(machine, |machine| {
        machine.annotate(keys::POWERED_OFF_FOR_REMEDIATION, "");
        machine.annotate(keys::POWER_ON_DEADLINE, whole_seconds(duration::after(view.now(), timeout)));
    })
}

fn finish(machine: &mut Machine) {
    MARKS.iter().for_each(|key| machine.remove_annotation(key));
    backup::discard(machine);
}
