//! Checks that a host has at most one Machine and a Machine at most one host, and that no claim outlives its Machine
//! (guarantee G4).

use k8s_openapi::api::core::v1::Node;

use crate::{
    api::{BareMetalHost, HostState, keys, meta::Meta},
    engine::Verb,
    model::power::Chassis,
    simulation::{
        objects::{consumer_of, hosts_of, is_alive, is_forced},
        rule::{EmulatorWrite, Present, RuleSet, rules},
    },
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: rules![
        a_claim_never_overwrites_another,
        a_machine_claims_one_clean_host,
        a_living_machine_keeps_its_host,
        a_host_is_released_clean_or_under_quarantine
    ],
    every_second: &[],
    once_converged: rules![no_claim_is_leaked],
};

fn a_claim_never_overwrites_another(write: &EmulatorWrite) -> Option<String> {
    let (before, after) = write.update::<BareMetalHost>()?;
    let (old, new) = (before.spec.consumer_ref.as_ref()?, after.spec.consumer_ref.as_ref());
    let is_overwritten = new.map_or(before.consuming_machine().is_none(), |new| new != old);
    is_overwritten.then(|| format!("host {} was taken from {:?}", after.short_name(), old.name))
}

fn a_machine_claims_one_clean_host(write: &EmulatorWrite) -> Option<String> {
    let (host, claimed) = write.update::<BareMetalHost>().filter(|(host, _)| host.spec.consumer_ref.is_none())?;
    let (name, claimant) = (host.short_name(), claimed.consuming_machine()?.name);
    let problem = if host.state() != HostState::Available || host.annotation(keys::QUARANTINED).is_some() {
        "which is not clean".to_owned()
    } else if write.is_true_and_seen(|cluster| cluster.named::<Node>(name).is_some()) {
        "while a Node has its name".to_owned()
    } else {
        let other = hosts_of(write.cluster, consumer_of(write.cluster, claimed)?).next()?;
        format!("and has host {} already", other.short_name())
    };
    Some(format!("{claimant} claimed host {name}, {problem}"))
}

fn a_living_machine_keeps_its_host(write: &EmulatorWrite) -> Option<String> {
    let (host, machine) = write.teardown().filter(|(host, machine)| is_alive(*host) && is_alive(*machine))?;
    Some(format!("host {} was taken down under {}", host.short_name(), machine.short_name()))
}

fn a_host_is_released_clean_or_under_quarantine(write: &EmulatorWrite) -> Option<String> {
    let (before, after) = write.update::<BareMetalHost>()?;
    let claimant = before.consuming_machine().filter(|_| after.spec.consumer_ref.is_none())?.name;
    let chassis = Chassis::of(after);
    let is_running = chassis.instance.is_some() && chassis.is_on();
    let is_dirty =
        matches!(after.state(), HostState::Provisioning | HostState::Provisioned | HostState::Deprovisioning);
    let was_forced = || consumer_of(write.seen, before).is_some_and(is_forced);
    let is_quarantined = || after.annotation(keys::QUARANTINED).is_some() && was_forced();
    (is_running || (is_dirty && !is_quarantined()))
        .then(|| format!("{claimant} let go of host {}: {}, {chassis:?}", after.short_name(), after.state()))
}

fn no_claim_is_leaked(present: &Present) -> Option<String> {
    let is_leaked = |host: &&BareMetalHost| {
        host.spec.consumer_ref.is_some()
            && consumer_of(present.cluster, host).is_none()
            && !present.is_refused(*host, &[Verb::Patch, Verb::PatchStatus])
    };
    let host = present.cluster.all().find(is_leaked)?;
    Some(format!("host {} is still claimed by {:?}", host.short_name(), host.consuming_machine()))
}
