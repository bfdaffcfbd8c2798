//! Runs a host that has no BMC details. OpenShift's assisted installer and agent-based installer create such hosts.
//!
//! Upstream's controller never touches such a host. But if the host is externally provisioned, a server is running
//! behind it, and that server has to be emulated for its Node to register.

use super::{
    draft::{Draft, Flow, Stop},
    inventory, provisioning,
    wait::Wait,
};
use crate::{
    api::{OperationalStatus, meta::Meta},
    controllers::{hardware::Command, links},
};

/// Starts the server of an externally provisioned host that is online or has a Machine. Without a BMC, no change to
/// the spec switches the server off again.
pub fn manage(draft: &mut Draft) -> Flow {
    let (view, host) = (draft.view, draft.host);
    let has_machine = || links::machine_of_host(view, host).is_some_and(|machine| !machine.is_deleting());
    let should_run = host.spec.externally_provisioned && (host.spec.online || has_machine());
    if should_run && !draft.chassis().is_on() {
        // `status.poweredOn` shows what the BMC last reported. This host has no BMC to report the start, so the field's
        // old value is put back afterwards.
        let reading = draft.status.powered_on;
        let started = start(draft);
        draft.status.powered_on = reading;
        if started.is_ok() || draft.status.error_type.is_none() {
            show_as_discovered(draft);
        }
        return started;
    }
    if draft.status.error_type.is_some() {
        show_as_discovered(draft);
    }
    if draft.chassis().is_on() { Ok(()) } else { Err(Wait::Unmanaged.into()) }
}

pub fn show_as_discovered(draft: &mut Draft) {
    draft.clear_error();
    draft.status.operational_status = OperationalStatus::Discovered;
}

fn start(draft: &mut Draft) -> Flow {
    if draft.chassis().instance.is_some() {
        return draft.run(Command::PowerOn);
    }
    // A VM takes its size and address from the hardware details in the host's stored status. So if the details have
    // changed, the plan ends here to write them, and the next plan starts the server.
    let stored = draft.status.hardware.clone();
    inventory::take(draft)?;
    if draft.status.hardware != stored {
        return Err(Stop::Yield);
    }
    provisioning::adopt(draft)
}
