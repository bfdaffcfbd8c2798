//! Removes the reboot annotation with which a remediation keeps a host powered off, once the remediation no longer
//! needs it.
//!
//! The planner scans the hosts rather than the remediations, so it also finds an annotation whose remediation has been
//! deleted. No host therefore stays powered off, however a remediation ends.

use std::convert::Infallible;

use kube::ResourceExt;

use super::{by_annotation, by_object, cycle::is_curable};
use crate::{
    api::{BareMetalHost, Metal3Remediation, keys, meta::Meta},
    controllers::links,
    engine::{Effect, Index, Plan, View},
};

const HELD_OFF: Index<BareMetalHost, ()> = Index::new("fenced", |host| Vec::from_iter(holds(host).next().map(drop)));
const REMEDIATIONS_BY_UID: Index<Metal3Remediation, String> =
    Index::new("uid", |remediation| vec![remediation.id().to_owned()]);

pub fn plan(view: &View) -> Plan<Infallible> {
    let release = |host: &BareMetalHost| {
        Effect::patch(host, |after| {
            holds(host).filter(|hold| !is_wanted(view, host, hold)).for_each(|hold| after.remove_annotation(hold));
        })
    };
    view.find(&HELD_OFF, &()).into_iter().filter_map(release).collect()
}

fn holds(host: &BareMetalHost) -> impl Iterator<Item = &String> {
    let is_hold = |key: &&String| *key == keys::FENCED_FOR_MACHINE || key.starts_with(keys::FENCED_FOR_REMEDIATION);
    host.annotations().keys().filter(is_hold)
}

fn is_wanted(view: &View, host: &BareMetalHost, hold: &str) -> bool {
    let Some(machine) = links::machine_of_host(view, host) else { return false };
    let is_asked_for = match hold.strip_prefix(keys::FENCED_FOR_REMEDIATION) {
        Some(uid) => {
            let mut remediations = view.find(&REMEDIATIONS_BY_UID, &uid.to_owned()).into_iter();
            remediations.any(|remediation| by_object::wants_host_off(remediation) == Some(machine.id()))
        }
        None => by_annotation::wants_host_off(machine),
    };
    // If the Machine is being deleted, its host keeps the remediation's reboot annotation (`hold`) until the deletion
    // has set `spec.online` to false. Removing the annotation earlier would power the host on again.
    is_asked_for && (is_curable(machine) || (machine.is_deleting() && host.spec.online))
}
