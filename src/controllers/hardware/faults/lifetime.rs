//! Takes a Fault through its life: sets its `status.since` and `status.inForce`, and deletes it when it ends.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;

use super::{
    pods::first_outdated,
    targets::{hosts_of, is_cured},
};
use crate::{
    api::{
        BareMetalHost, Fault, FaultStatus, FaultType, Misfit, TargetKind,
        duration::{self, DurationError},
        keys,
        meta::{Meta, ObjectKey, whole_milliseconds},
    },
    controllers::links,
    engine::{Effect, Event, Plan, Planner, View},
    model::{
        node::NodeExt,
        object::ObjectId,
        power::Chassis,
        reason::{Code, Explain, Reason, Remedy},
    },
};

pub fn planner() -> Planner {
    // The planner is debounced, since each plan for a fault on a MachineSet scans the whole set until the fault is in
    // force.
    Planner::for_each(plan).debounced(Duration::ZERO)
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum Wait {
    #[error("host {} has yet to show the fault", .0.name)]
    Host(ObjectKey),
    #[error("pod {0} has yet to show the fault")]
    Pod(ObjectKey),
    #[error(transparent)]
    Misfit(Misfit),
    #[error("the fault lasts until it is deleted, since spec.duration cannot be read: {0}")]
    BadDuration(DurationError),
}

impl Explain for Wait {
    fn explain(&self, fault: &ObjectId) -> Reason {
        match self {
            Self::Host(host) => {
                Reason::new(Code::FaultNotInForce, self).naming([ObjectId::keyed::<BareMetalHost>(host)])
            }
            Self::Pod(pod) => Reason::new(Code::FaultNotInForce, self).naming([ObjectId::keyed::<Pod>(pod)]),
            Self::BadDuration(_) | Self::Misfit(_) => {
                Reason::new(Code::InvalidSpec, self).with_remedy(Remedy::Edit(fault.clone()))
            }
        }
    }
}

fn plan(view: &View, fault: &Fault) -> Plan<Wait> {
    // The finalizer keeps a deleted Fault until the emulator has stopped applying it. So a client that waits for the
    // Fault to disappear knows that the fault is over.
    if fault.is_deleting() {
        let release = Effect::patch(fault, |fault| fault.remove_finalizer(keys::FAULT_FINALIZER));
        return Plan::of(release.filter(|_| first_outdated(view, fault).is_none()));
    }
    if let Some(write) = Effect::patch(fault, |fault| fault.add_finalizer(keys::FAULT_FINALIZER)) {
        return Plan::of(write);
    }

    let since = fault.since().unwrap_or(whole_milliseconds(view.now()));
    let duration = fault.spec.duration.as_deref().map(duration::parse);
    let has_expired = matches!(duration, Some(Ok(duration)) if view.has_elapsed(since, duration));
    if fault.since().is_some() && (has_expired || has_ended_with_a_boot(view, fault)) {
        return Plan::of(Effect::delete(fault));
    }

    let obstacle = if fault.is_in_force() { None } else { obstacle(view, fault) };
    let status = FaultStatus { since: Some(since), in_force: obstacle.is_none() };
    let plan = match (obstacle, duration) {
        (Some(wait), _) => Plan::wait(wait),
        (None, Some(Err(error))) => {
            let wait = Wait::BadDuration(error);
            Plan::wait(wait.clone()).reporting(Event::warning(fault, "InvalidDuration", wait))
        }
        (None, _) => Plan::idle(),
    };
    plan.and(Effect::patch_status(fault, |fault| fault.status = Some(status)))
}

/// Returns why the Fault's `status.inForce` cannot be set yet, or `None` if it can.
fn obstacle(view: &View, fault: &Fault) -> Option<Wait> {
    let misfit = fault.spec.misfit().map(Wait::Misfit);
    misfit
        .or_else(|| first_unaffected(view, fault).map(|host| Wait::Host(host.key())))
        .or_else(|| first_outdated(view, fault).map(Wait::Pod))
}

/// Whether a reboot has ended the fault. A fault on a MachineSet never ends this way, because it must also apply to the
/// set's future Machines.
fn has_ended_with_a_boot(view: &View, fault: &Fault) -> bool {
    fault.spec.ends_at_next_boot()
        && fault.spec.target.kind != TargetKind::MachineSet
        && hosts_of(view, &fault.spec.target).iter().any(|host| is_cured(fault, host))
}

/// Finds a targeted host on which the fault has not taken effect yet. Only `PowerLoss` and `KubeletUnhealthy` are
/// waited for. The other types affect later operations, so there is nothing to wait for.
fn first_unaffected<'a>(view: &View<'a>, fault: &Fault) -> Option<&'a BareMetalHost> {
    let is_ready = |host: &BareMetalHost| links::node_of_host(view, host).is_some_and(NodeExt::is_ready);
    hosts_of(view, &fault.spec.target).into_iter().find(|host| match fault.spec.type_ {
        FaultType::PowerLoss => Chassis::of(host).is_on(),
        FaultType::KubeletUnhealthy => is_ready(host) && !is_cured(fault, host),
        _ => false,
    })
}
