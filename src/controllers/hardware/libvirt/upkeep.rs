//! Applies a host's faults to its VM, and removes a VM whose owner has gone.

use std::convert::Infallible;

use super::{domains::order, kubelet};
use crate::{
    api::{BareMetalHost, FaultType, Machine, meta::Meta},
    controllers::hardware::faults,
    engine::{Effect, Object, Plan, Planner, View},
    model::domain::{Domain, OwnerKind, PowerAction},
};

pub fn planner() -> Planner {
    Planner::for_each(plan)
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

/// Returns the host or Machine that owns the VM. If the cache lacks that owner, `Err` holds the request to send next:
/// first a live read to confirm that the owner is gone, and then the deletion of the VM.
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
