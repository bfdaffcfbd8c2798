//! Which objects are held up by refused writes, their own or those of an object that they cannot do without.
//!
//! Each function gives the time of the last such refusal, so that a promise of time can count from there.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};

use super::{
    objects::{hosts_of, node_name, node_of},
    rule::Present,
};
use crate::{
    api::{BareMetalHost, Machine, meta::Meta, node::NodeExt},
    engine::Verb::{self, Create, Delete, Evict, Patch, PatchStatus},
};

/// How long a teardown may go on after its host is released, since each finalizer is reported before it is overridden.
const AFTER_RELEASE: Duration = Duration::from_secs(5);

/// What a deletion cannot do without, even when it is forced.
pub fn teardown(present: &Present, machine: &Machine) -> Option<Timestamp> {
    let hosts = present.cluster.all::<BareMetalHost>().map(|host| {
        present.last_refusal(host, &[Patch, PatchStatus]).filter(|_| is_or_was_just_held(present, host, machine))
    });
    let node = node_of(present.cluster, machine);
    // The pods are deleted once the Node is gone, which a refusal may have put off.
    let gone = machine.node_ref().filter(|_| node.is_none()).map(|link| &*link.name);
    let left_pods = gone.and_then(|name| pods_on(present, name, &[Delete]));
    let removal = gone
        .filter(|name| present.cluster.named::<Node>(name).is_none())
        .and_then(|name| present.last_refusal_by_name::<Node>(name, &[Patch, Delete]));
    let own = present.last_refusal(machine, &[Patch, PatchStatus]);
    hosts.chain([own, node.and_then(|node| present.last_refusal(node, &[Patch, Delete])), left_pods, removal]).max()?
}

fn is_or_was_just_held(present: &Present, host: &BareMetalHost, machine: &Machine) -> bool {
    let is_held = |host: &BareMetalHost| host.consuming_machine().is_some_and(|it| it.name == machine.short_name());
    let mut recent =
        present.cluster.writes_to(host).rev().take_while(|write| !present.is_overdue(write.at, AFTER_RELEASE));
    is_held(host) || recent.any(|write| write.before().is_some_and(is_held))
}

/// What an ordinary deletion or a power cycle needs: a teardown, a drain, and the Node's registration.
pub fn drain_and_teardown(present: &Present, machine: &Machine) -> Option<Timestamp> {
    let drain = node_of(present.cluster, machine).and_then(|node| drain(present, node));
    let mut hosts = hosts_of(present.cluster, machine);
    let registration = hosts.find_map(|host| present.last_refusal_by_name::<Node>(host.short_name(), &[Create]));
    teardown(present, machine).max(drain).max(registration)
}

/// What an update of a Node needs: its annotations, a drain, and a reboot.
pub fn update(present: &Present, node: &Node) -> Option<Timestamp> {
    let reboot = present.last_refusal_by_name::<BareMetalHost>(node.short_name(), &[PatchStatus]);
    present.last_refusal(node, &[Patch]).max(drain(present, node)).max(reboot)
}

/// Pods are evicted and then stopped. Where no kubelet stops them, the Node must be marked as unreachable.
fn drain(present: &Present, node: &Node) -> Option<Timestamp> {
    let marking = present.last_refusal(node, &[PatchStatus]);
    pods_on(present, node.short_name(), &[Evict, PatchStatus, Delete]).max(marking).filter(|_| node.is_cordoned())
}

pub fn pods_on(present: &Present, node: &str, verbs: &[Verb]) -> Option<Timestamp> {
    let pods = present.cluster.all::<Pod>().filter(|pod| node_name(pod) == node);
    pods.filter_map(|pod| present.last_refusal(pod, verbs)).max()
}
