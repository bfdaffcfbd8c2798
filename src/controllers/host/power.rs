//! Switches a host in a steady state on and off, as `spec.online` and the reboot annotations ask.

use kube::ResourceExt;

use super::{
    annotations::{self, Reboot, RebootMode},
    draft::{Draft, Flow, Stop},
    wait::Wait,
};
use crate::{
    api::{
        HostErrorType, HostState, keys,
        meta::{Meta, whole_milliseconds},
    },
    controllers::hardware::Command,
    model::bmc::Reset,
};

pub fn manage(draft: &mut Draft) -> Flow {
    read(draft)?;
    let host = draft.host;
    let requests = reboot_requests(draft);
    let wants_cycle = requests.iter().any(|(key, _)| key == keys::REBOOT);
    if host.annotation(keys::REBOOT).is_some() && !draft.status.powered_on {
        draft.remove_annotation(keys::REBOOT)?;
    }
    if wants_cycle && host.spec.disable_power_off {
        return reboot_in_place(draft);
    }

    let wants_power = host.spec.disable_power_off || (host.spec.online && requests.is_empty());
    let hard = draft.status.error_count > 0 || requests.iter().any(|(_, reboot)| reboot.mode == RebootMode::Hard);
    let changes = wants_power != draft.status.powered_on;
    if changes && requests.is_empty() && Reset::unnoticed(host).is_some() {
        return Err(Stop::Yield);
    }
    if changes {
        switch(draft, if wants_power { Command::PowerOn } else { Command::PowerOff { hard } })?;
    }
    if draft.has_error(HostErrorType::PowerManagement) {
        draft.clear_error();
    }
    match requests.into_iter().find(|(key, _)| key != keys::REBOOT) {
        Some((key, _)) if host.spec.online && !wants_power => Err(Wait::HeldOff(key).into()),
        _ => Ok(()),
    }
}

pub fn switch(draft: &mut Draft, command: Command) -> Flow {
    draft.run(command)?;
    match command {
        Command::PowerOff { hard: true } => draft.announce("PowerOff", "Host powered off"),
        Command::PowerOff { hard: false } => draft.announce("PowerOff", "Host soft powered off"),
        _ => draft.announce("PowerOn", "Host powered on"),
    }
    Ok(())
}

/// Copies the BMC's power reading into `status.poweredOn`, in a write of its own.
fn read(draft: &mut Draft) -> Flow {
    let is_on = draft.chassis().is_on();
    if draft.status.powered_on == is_on || draft.hardware.reach_bmc(draft.view, draft.host).is_err() {
        return Ok(());
    }
    draft.status.powered_on = is_on;
    Err(Stop::Yield)
}

/// Returns the key and the options of each reboot annotation that applies now. On a host that is neither provisioned
/// nor externally provisioned, only those with `force` apply.
fn reboot_requests(draft: &mut Draft) -> Vec<(String, Reboot)> {
    let is_provisioned = matches!(draft.state(), HostState::Provisioned | HostState::ExternallyProvisioned);
    let keys = draft.host.annotations().keys().filter(|key| key.split('/').next() == Some(keys::REBOOT));
    let requests = keys.filter_map(|key| Some((key.clone(), annotations::options::<Reboot>(draft, key)?)));
    requests.filter(|(_, reboot)| is_provisioned || reboot.force).collect()
}

fn reboot_in_place(draft: &mut Draft) -> Flow {
    let asked_at = whole_milliseconds(draft.view.first_seen(keys::REBOOT));
    if draft.chassis().since < asked_at {
        return draft.run(Command::Reboot);
    }
    draft.remove_annotation(keys::REBOOT)
}
