//! Applies a host's faults to its VM, and removes a VM whose owner has gone.

use std::convert::Infallible;

use super::{domains::order, kubelet};
use crate::{
    api::{
        BareMetalHost, FaultType, Machine,
        domain::{Domain, OwnerKind, PowerAction},
        meta::Meta,
    },
    engine::{Effect, Object, Plan, Planner, View},
    hardware::faults,
};

pub fn planner() -> Planner {
    Planner::for_each("libvirt", plan)
}

pub(super) fn plan(view: &View, domain: &Domain) -> Plan<Infallible> {
    let step = match domain.spec.owner.kind {
        OwnerKind::BareMetalHost => match owner::<BareMetalHost>(view, domain) {
            Ok(host) => apply_faults(view, host, domain).map(|write| write.on_behalf_of(host)),
            Err(reaping) => Some(*reaping),
        },
        OwnerKind::Machine => owner::<Machine>(view, domain).err().map(|reaping| *reaping),
    };
    Plan::of(step)
}

/// The owner, or else the next step of removing what it left.
fn owner<'a, K: Object>(view: &View<'a>, domain: &Domain) -> Result<&'a K, Box<Effect>> {
    let (key, uid) = (domain.spec.owner.key(), &domain.spec.owner.uid);
    let found = view.get::<K>(&key).filter(|owner| owner.id() == uid);
    found.ok_or_else(|| Box::new(view.confirm::<K>(&key, uid).unwrap_or_else(|| Effect::delete(domain))))
}

fn apply_faults(view: &View, host: &BareMetalHost, domain: &Domain) -> Option<Effect> {
    if domain.has_power() && faults::active(view, host, FaultType::PowerLoss).is_some() {
        return order(view, domain, PowerAction::CutPower).ok().flatten();
    }
    Effect::patch(domain, |after| after.spec.kubelet = kubelet::mode(view, host, domain.instance()))
}
