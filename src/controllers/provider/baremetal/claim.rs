//! The writes that give a host to a Machine and take it back. [`links::Claim`](crate::links::Claim) reads the result.

use super::spec::Request;
use crate::{
    api::{BareMetalHost, HostState, Machine, error_reason, keys, meta::Meta, stored::Claimant},
    engine::Effect,
};

/// One write, whose resourceVersion is the guard against a second claimant.
pub(super) fn make(host: &BareMetalHost, machine: &Machine, request: &Request) -> Option<Effect> {
    Effect::patch(host, |host| {
        hand_to(host, machine);
        request.write_to(host);
    })
}

/// As [`make`], for a host that has an installation of its own. Another image would have it wiped.
pub(super) fn take_over(host: &BareMetalHost, machine: &Machine) -> Option<Effect> {
    Effect::patch(host, |host| hand_to(host, machine))
}

fn hand_to(host: &mut BareMetalHost, machine: &Machine) {
    host.spec.consumer_ref.get_or_insert_with(|| BareMetalHost::consumer_ref_to(&machine.key()));
    stamp(host, machine);
}

pub(super) fn stamp(host: &mut BareMetalHost, machine: &Machine) {
    host.annotate(keys::CLAIMED_BY, Claimant::from_machine(machine));
}

/// Takes back what the claim asked of the host, which then cleans itself.
pub(super) fn withdraw(host: &mut BareMetalHost) {
    (host.spec.image, host.spec.custom_deploy, host.spec.user_data) = (None, None, None);
    host.spec.online = host.spec.disable_power_off;
}

pub(super) fn release(host: &mut BareMetalHost) {
    host.spec.consumer_ref = None;
    host.remove_annotation(keys::CLAIMED_BY);
    // Old releases of the actuator put the Machine's finalizer on the host too.
    host.remove_finalizer(keys::MACHINE_FINALIZER);
}

/// What a Machine says of its host.
pub(super) fn annotations(host: &BareMetalHost) -> [(&'static str, String); 2] {
    // A host that has just been chosen is about to provision, so saying that it is available would waste a write.
    let is_held_back = [keys::PAUSED, keys::DETACHED].iter().any(|key| host.annotation(key).is_some())
        || host.status.as_ref().is_some_and(|status| status.error_type.is_some());
    let state = match host.state() {
        HostState::Available if !is_held_back => HostState::Provisioning,
        state => state,
    };
    [(keys::HOST, host.key().to_string()), (keys::INSTANCE_STATE, state.to_string())]
}

/// Whether the Machine has been told that no host is available.
pub(super) fn lacks_host(machine: &Machine) -> bool {
    machine.status.as_ref().and_then(|status| status.error_reason.as_deref())
        == Some(error_reason::INSUFFICIENT_RESOURCES)
}
