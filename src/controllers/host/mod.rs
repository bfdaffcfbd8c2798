//! The BareMetalHost controller.
//!
//! [`plan`] makes at most one state transition per write, so a watcher sees every state.

mod admission;
pub mod annotations;
mod conditions;
mod config_secrets;
mod credentials;
mod draft;
mod enrolment;
mod hardware_data;
mod inventory;
mod power;
mod provisioning;
mod raid;
mod registration;
mod root_device;
mod states;
mod unmanaged;
mod wait;
mod webhook;

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::CustomResourceExt;

use self::{
    draft::{Draft, Flow, Stop},
    wait::Wait,
};
use crate::{
    api::{BareMetalHost, HardwareData, keys, meta::Meta},
    controllers::{
        descriptor::{Controller, Name, Needs, Why, may},
        hardware, trimmed,
    },
    engine::{
        Plan, Planner,
        Verb::{Create, Patch, PatchStatus},
        View, Watch,
    },
};

pub const CONTROLLER: Controller = Controller {
    name: Name::new("host"),
    needs: Needs::AnyCluster,
    watches: |_| [watches_for_why(), vec![Watch::of::<HardwareData>()]].concat(),
    planners: |_| planners(),
    webhooks: |_| vec![webhook::webhook()],
    crds: |_| vec![BareMetalHost::crd(), HardwareData::crd()],
    rights: |_| {
        vec![
            may::<BareMetalHost>(&[Patch, PatchStatus]),
            may::<HardwareData>(&[Create, Patch]),
            may::<Secret>(&[Patch]),
        ]
    },
    why: Why::IF_EMULATED.reading_only(watches_for_why),
};

const REPORTER: &str = "metal3-baremetal-controller";

/// Returns the kinds that `why` lists for this controller. HardwareData is left out, since no host ever waits for it.
fn watches_for_why() -> Vec<Watch> {
    [hardware::watches(), vec![trimmed::secrets()]].concat()
}

fn planners() -> Vec<Planner> {
    let planners = [
        Planner::single(admission::plan).debounced(Duration::ZERO),
        Planner::for_each(plan),
        // This planner is debounced, since each plan reads all the hosts that share a Secret, and there may be many.
        Planner::for_each(credentials::plan).debounced(Duration::ZERO),
        Planner::for_each(hardware_data::publish),
        Planner::for_each(hardware_data::release),
    ];
    planners.map(|planner| planner.reporting_as(REPORTER)).into()
}

pub fn plan(view: &View, host: &BareMetalHost) -> Plan<Wait> {
    let mut draft = Draft::new(view, host);
    let flow = advance(&mut draft);
    draft.into_plan(flow.err())
}

/// The steps of one plan, in upstream's order.
fn advance(draft: &mut Draft) -> Flow {
    let host = draft.host;
    draft.notice_chassis();
    if host.annotation(keys::PAUSED).is_some() {
        return Err(Wait::Paused.into());
    }
    if !admission::is_admitted(host) {
        return Err(if admission::is_refused(host) { Wait::OverLimit.into() } else { Stop::Yield });
    }
    annotations::restore_status(draft)?;
    annotations::load_hardware_details(draft)?;
    hardware_data::load(draft)?;
    states::begin_deletion(draft)?;
    states::detach(draft)?;
    registration::ensure(draft)?;
    states::handle(draft)
}

#[cfg(test)]
mod tests;
