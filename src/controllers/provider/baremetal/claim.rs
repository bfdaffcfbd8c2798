//! Makes the writes that give a host to a Machine and take it back. [`links::Claim`](crate::controllers::links::Claim)
//! reads the result.

use super::spec::Request;
use crate::{
    api::{BareMetalHost, HostState, Machine, error_reason, keys, meta::Meta},
    engine::Effect,
    model::stored::Claimant,
};

/// Claims a host in a single write, whose resourceVersion guards against a second claimant.
pub(super) fn make(host: &BareMetalHost, machine: &Machine, request: &Request) -> Option<Effect> {
    Effect::patch(host, |host| {
        hand_to(host, machine);
        request.write_to(host);
    })
}

/// Claims a host that is already installed. Unlike [`make`] it sets no image, since a new image would
/// cause the host to be wiped.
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

/// Removes the image and user data from a host's spec and asks for power-off, so that the host is deprovisioned.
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

/// Returns the annotations by which a Machine names its host and the host's state.
pub(super) fn annotations(host: &BareMetalHost) -> [(&'static str, String); 2] {
    // An `available` host is about to be provisioned, unless it is paused, detached or in error. It is reported as
    // `provisioning` at once, which saves a write to the Machine.
    let is_held_back = [keys::PAUSED, keys::DETACHED].iter().any(|key| host.annotation(key).is_some())
        || host.status.as_ref().is_some_and(|status| status.error_type.is_some());
    let state = match host.state() {
        HostState::Available if !is_held_back => HostState::Provisioning,
        state => state,
    };
    [(keys::HOST, host.key().to_string()), (keys::INSTANCE_STATE, state.to_string())]
}

/// Whether the Machine's status already reports that no host is available.
pub(super) fn lacks_host(machine: &Machine) -> bool {
    machine.status.as_ref().and_then(|status| status.error_reason.as_deref())
        == Some(error_reason::INSUFFICIENT_RESOURCES)
}
