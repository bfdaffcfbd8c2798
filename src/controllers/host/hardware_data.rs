//! Keeps a HardwareData object for each inspected host. If a user has created a HardwareData for a new host, the host
//! takes its hardware details from that object.
//!
//! No host waits for its HardwareData to be written. Only an inspection changes the details, so creating or deleting a
//! Machine causes no write here.

use std::convert::Infallible;

use kube::{Resource, ResourceExt};

use super::{
    admission,
    draft::{Draft, Flow, Stop},
    inventory,
};
use crate::{
    api::{BareMetalHost, HardwareData, HardwareDetails, keys, meta::Meta},
    engine::{Effect, Lookup, Plan, View},
};

/// Copies an inspected host's details into its HardwareData.
pub fn publish(view: &View, host: &BareMetalHost) -> Plan<Infallible> {
    let is_active = admission::is_admitted(host) && !host.is_deleting() && host.annotation(keys::PAUSED).is_none();
    let Some(details) = inspected_details(host).filter(|_| is_active) else { return Plan::idle() };
    let fill = |data: &mut HardwareData| {
        if data.controller().is_none() {
            data.owner_references_mut().extend(host.controller_owner_ref(&()));
        }
        data.add_finalizer(HardwareData::FINALIZER);
        if !inventory::is_stored_as(details, &data.spec.hardware) {
            data.spec.hardware = Some(details.clone());
        }
    };
    match view.get::<HardwareData>(&host.key()) {
        Some(data) if data.is_deleting() || is_anothers(data, host) => Plan::idle(),
        Some(data) => Plan::of(Effect::patch(data, fill)),
        None => {
            let mut data = HardwareData::new(host.short_name(), Default::default());
            data.metadata.namespace = host.namespace();
            fill(&mut data);
            Plan::of(Effect::create(&data))
        }
    }
}

/// Removes a HardwareData's finalizer once its host is being deleted or is gone, so that the garbage collector can
/// delete the HardwareData.
pub fn release(view: &View, data: &HardwareData) -> Plan<Infallible> {
    let host = view.get::<BareMetalHost>(&data.key());
    if host.is_some_and(|host| !host.is_deleting() && !is_anothers(data, host)) {
        return Plan::idle();
    }
    Plan::of(Effect::patch(data, |data| data.remove_finalizer(HardwareData::FINALIZER)))
}

/// If a host has no hardware details yet, copies them from the HardwareData that has the host's name.
pub fn load(draft: &mut Draft) -> Flow {
    if draft.status.hardware.is_some() || draft.host.is_deleting() {
        return Ok(());
    }
    let Lookup::Known(data) = draft.view.lookup::<HardwareData>(&draft.host.key()) else { return Ok(()) };
    if data.spec.hardware.is_none() || is_anothers(data, draft.host) {
        return Ok(());
    }
    draft.status.hardware.clone_from(&data.spec.hardware);
    draft.announce("UpdateHardwareDetails", "Set HardwareDetails from hardware data or annotation");
    Err(Stop::Yield)
}

/// Returns the host's details if its last inspection has ended, and was not skipped.
fn inspected_details(host: &BareMetalHost) -> Option<&HardwareDetails> {
    let status = host.status.as_ref()?;
    let is_inspected = status.operation_history.inspect.end.is_some() && !inventory::is_inspection_disabled(host);
    status.hardware.as_ref().filter(|_| is_inspected)
}

/// Whether the object has another controlling owner than this host, such as an earlier host that had the same name.
fn is_anothers(data: &HardwareData, host: &BareMetalHost) -> bool {
    data.controller().is_some_and(|owner| owner.uid != host.id())
}
