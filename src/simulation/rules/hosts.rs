//! Checks that hosts go through their states in order, and end up clean or in service.

use serde_json::json;

use crate::{
    api::{BareMetalHost, HostErrorType, HostState, keys, meta::Meta},
    engine::Verb,
    model::power::Chassis,
    simulation::{
        objects::{consumer_of, has_credentials, is_alive, is_held_off},
        refused,
        rule::{EmulatorWrite, Present, RuleSet, rules},
    },
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: rules![host_states_come_in_order, a_paused_or_detached_host_keeps_its_state],
    every_second: &[],
    once_converged: rules![hosts_are_clean_or_in_service],
};

fn host_states_come_in_order(write: &EmulatorWrite) -> Option<String> {
    use HostState::*;
    let (before, after) = write.update::<BareMetalHost>()?;
    let (from, to) = (before.state(), after.state());
    let is_next = match (from, to) {
        (New, Registering)
        | (Registering, Inspecting | ExternallyProvisioned)
        | (Inspecting, Preparing)
        | (Preparing | Deprovisioning, Available)
        | (Available, Provisioning)
        | (Provisioning, Provisioned)
        | (Provisioning | Provisioned, Deprovisioning) => true,
        (Provisioning | Provisioned, PoweringOffBeforeDelete) => false,
        (_, PoweringOffBeforeDelete | Deleting) => after.is_deleting(),
        _ => from == to,
    };
    (!is_next).then(|| format!("host {} went from {from:?} to {to:?}", after.short_name()))
}

fn a_paused_or_detached_host_keeps_its_state(write: &EmulatorWrite) -> Option<String> {
    let (before, after) = write.update::<BareMetalHost>()?;
    let is_steady = matches!(before.state(), HostState::Available | HostState::Provisioned);
    let is_detached = before.annotation(keys::DETACHED).is_some() && is_steady && !before.is_deleting();
    let is_frozen = is_detached || before.annotation(keys::PAUSED).is_some();
    (is_frozen && before.state() != after.state())
        .then(|| format!("host {} became {}", after.short_name(), after.state()))
}

fn hosts_are_clean_or_in_service(present: &Present) -> Option<String> {
    let cluster = present.cluster;
    let is_settled = |host: &BareMetalHost| {
        let is_claimed = host.consuming_machine().is_some();
        let state = match (host.spec.externally_provisioned, is_claimed) {
            (true, _) => HostState::ExternallyProvisioned,
            (false, true) => HostState::Provisioned,
            (false, false) => HostState::Available,
        };
        host.state() == state
            && Chassis::of(host).is_on() == is_claimed
            && host.status.as_ref().is_some_and(|status| status.powered_on == is_claimed && status.error_type.is_none())
            && host.annotation(keys::QUARANTINED).is_none()
    };
    // A host whose BMC Secret is missing may stay in its current state, but must report a registration error.
    let cannot_log_in = |host: &BareMetalHost| {
        let error = host.status.as_ref().and_then(|status| status.error_type);
        !has_credentials(cluster, host) && error == Some(HostErrorType::Registration)
    };
    // While a host's Machine is being deleted or remediated, a refused write that delays the Machine delays the host
    // too.
    let is_refused = |host: &BareMetalHost| {
        let machine = consumer_of(cluster, host).filter(|machine| machine.is_deleting() || is_held_off(host));
        present.is_refused(host, &[Verb::Patch, Verb::PatchStatus])
            || present.still_holds(machine.and_then(|machine| refused::drain_and_teardown(present, machine)))
    };
    let is_done = |host: &BareMetalHost| is_alive(host) && (is_settled(host) || cannot_log_in(host));
    let host = cluster.all().find(|host| !is_done(host) && !is_refused(host))?;
    Some(format!("host {} is left as {}", host.short_name(), json!(host)))
}
