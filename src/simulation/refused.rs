//! Tells which objects are held up by refused writes, either their own or those of an object that they depend on.
//!
//! Each function returns the time of the latest refusal that holds up an object, so that an invariant check's time
//! limit can count from that time.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};

use super::{
    objects::{hosts_of, node_name, node_of},
    rule::Present,
};
use crate::{
    api::{BareMetalHost, Machine, meta::Meta},
    engine::Verb::{self, Create, Delete, Evict, Patch, PatchStatus},
    model::node::NodeExt,
};

/// How long a Machine's deletion may go on after its host is released. The remaining steps are not instant, because
/// each finalizer that blocks them is first reported and only then removed. During this time, an earlier refused write
/// to the host still explains the Machine's delay.
const AFTER_RELEASE: Duration = Duration::from_secs(5);

/// Returns when the API server last refused a write that the Machine's deletion needs even when it is forced. Those are
/// the writes to the Machine, its host and its Node, and the deletions of the pods that are left once the Node is gone.
pub fn teardown(present: &Present, machine: &Machine) -> Option<Timestamp> {
    let hosts = present.cluster.all::<BareMetalHost>().map(|host| {
        present.last_refusal(host, &[Patch, PatchStatus]).filter(|_| is_or_was_just_held(present, host, machine))
    });
    let node = node_of(present.cluster, machine);
    // A deletion removes the Node first, and then the pods that were left on it. So once the Node is gone, two refusals
    // can still explain a delay: a refusal to delete those pods, and an earlier refusal to remove the Node.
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

/// Returns when the API server last refused a write that the Machine's ordinary deletion or power cycle needs. Those
/// are the writes that [`teardown`] covers, and those for the drain and the Node's registration.
pub fn drain_and_teardown(present: &Present, machine: &Machine) -> Option<Timestamp> {
    let drain = node_of(present.cluster, machine).and_then(|node| drain(present, node));
    let mut hosts = hosts_of(present.cluster, machine);
    let registration = hosts.find_map(|host| present.last_refusal_by_name::<Node>(host.short_name(), &[Create]));
    teardown(present, machine).max(drain).max(registration)
}

/// Returns when the API server last refused a write that a Node's config update needs. Those are the writes for the
/// Node's annotations, its drain and its reboot.
pub fn update(present: &Present, node: &Node) -> Option<Timestamp> {
    let reboot = present.last_refusal_by_name::<BareMetalHost>(node.short_name(), &[PatchStatus]);
    present.last_refusal(node, &[Patch]).max(drain(present, node)).max(reboot)
}

/// Returns when the API server last refused a write that a cordoned Node's drain needs. Those writes evict and stop the
/// pods, or mark the Node as unreachable if its kubelet cannot stop them.
fn drain(present: &Present, node: &Node) -> Option<Timestamp> {
    let marking = present.last_refusal(node, &[PatchStatus]);
    pods_on(present, node.short_name(), &[Evict, PatchStatus, Delete]).max(marking).filter(|_| node.is_cordoned())
}

pub fn pods_on(present: &Present, node: &str, verbs: &[Verb]) -> Option<Timestamp> {
    let pods = present.cluster.all::<Pod>().filter(|pod| node_name(pod) == node);
    pods.filter_map(|pod| present.last_refusal(pod, verbs)).max()
}
