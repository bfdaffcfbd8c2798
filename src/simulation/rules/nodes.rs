//! Checks that a Machine keeps its nodeRef (guarantee G2), that a Node reflects its host, and that no Node or lease
//! outlives its Machine (guarantee G4).

use std::time::Duration;

use k8s_openapi::api::{certificates::v1::CertificateSigningRequest, coordination::v1::Lease, core::v1::Node};

use crate::{
    api::{
        BareMetalHost, Machine, NAMESPACE, NodeRef,
        meta::{Meta, ObjectKey},
    },
    engine::Verb,
    model::{
        node::NodeExt,
        power::{Boot, Chassis},
    },
    simulation::{
        history::{ClusterState, Write},
        objects::{consumer_of, is_valid, machine_of, runs_node},
        rule::{EmulatorWrite, Present, RuleSet, rules},
    },
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: rules![a_node_ref_is_never_cleared_or_renamed, a_machine_links_only_to_its_own_node],
    every_second: rules![a_cleared_node_ref_is_put_back],
    once_converged: rules![
        every_node_has_its_machine,
        a_running_instance_has_its_node,
        a_node_is_ready_exactly_if_its_host_runs,
        every_lease_has_its_node
    ],
};

/// A cleared nodeRef must be back within this time, which allows for a few requests and a back-off after a period of
/// failing requests.
const REPAIR_TIME: Duration = Duration::from_secs(6);

fn first_link<'a>(cluster: ClusterState<'a>, machine: &Machine) -> Option<&'a NodeRef> {
    let versions = cluster.writes_to(machine).filter_map(|write| write.after::<Machine>());
    versions.filter(|version| version.id() == machine.id()).find_map(Machine::node_ref)
}

fn a_node_ref_is_never_cleared_or_renamed(write: &EmulatorWrite) -> Option<String> {
    let (before, after) = write.update::<Machine>().filter(|(before, after)| before.node_ref() != after.node_ref())?;
    let (first, now) = (&first_link(write.cluster, before)?.name, after.node_ref().map(|node| &node.name));
    (now != Some(first)).then(|| format!("the nodeRef of {} went from {first} to {now:?}", after.short_name()))
}

/// Checks that a Machine's nodeRef names a Node that registered from a host while this Machine held that host.
fn a_machine_links_only_to_its_own_node(write: &EmulatorWrite) -> Option<String> {
    let (before, machine) = write.update::<Machine>()?;
    let link = machine.node_ref().filter(|link| before.node_ref() != Some(link))?;
    let name = ObjectKey::cluster(&link.name);
    let mut nodes = write.cluster.writes_to_key::<Node>(&name).filter_map(|write| write.after::<Node>());
    let is_own = nodes.find(|node| node.id() == link.uid).is_some_and(|node| {
        let name = ObjectKey::new(NAMESPACE, &link.name);
        let mut hosts = write.cluster.writes_to_key::<BareMetalHost>(&name).filter_map(Write::after::<BareMetalHost>);
        hosts.any(|host| {
            host.consuming_machine() == Some(machine.key()) && Chassis::of(host).instance == node.instance()
        })
    });
    (!is_own).then(|| format!("{} was linked to another's {link:?}", machine.short_name()))
}

fn a_cleared_node_ref_is_put_back(present: &Present) -> Option<String> {
    let cluster = present.cluster;
    cluster.all::<Machine>().filter(|machine| machine.node_ref().is_none()).find_map(|machine| {
        let link = first_link(cluster, machine)?;
        let clearing =
            cluster.writes_to(machine).rfind(|write| write.before().and_then(Machine::node_ref).is_some())?;
        let problem = || format!("{} is left without its nodeRef to {}", machine.short_name(), link.name);
        present
            .is_overdue_after(clearing.at, present.last_refusal(machine, &[Verb::PatchStatus]), REPAIR_TIME)
            .then(problem)
    })
}

fn every_node_has_its_machine(present: &Present) -> Option<String> {
    let is_linked = |node: &Node| {
        let link = machine_of(present.cluster, node).and_then(Machine::node_ref);
        link.is_some_and(|link| link.name == node.short_name() && link.uid == node.id())
    };
    // The controller ignores a Machine that has lost its cluster label or providerSpec. If that happened before the
    // annotation `fauxmetal.test/instance` was written, nothing tells which Node is the Machine's, so that Node may
    // stay unlinked.
    let awaits_repair = |node: &Node| {
        let host = present.cluster.local::<BareMetalHost>(node.short_name());
        host.and_then(|host| consumer_of(present.cluster, host))
            .is_some_and(|machine| !is_valid(machine) && machine.instance().is_none())
    };
    // A Node may stay unlinked if writes to its Machine's status, which holds the nodeRef, are refused. A Node without
    // a Machine may remain if its deletion is refused. It may also remain if writes to its host are refused, since the
    // host is cleaned before the Node is deleted.
    let is_refused = |node: &Node| {
        let host = present.cluster.local::<BareMetalHost>(node.short_name());
        let patches = [Verb::Patch, Verb::PatchStatus];
        match machine_of(present.cluster, node) {
            Some(machine) => present.is_refused(machine, &[Verb::PatchStatus]),
            None => {
                present.is_refused(node, &[Verb::Patch, Verb::Delete])
                    || host.is_some_and(|host| {
                        present.is_refused(host, &patches)
                            || consumer_of(present.cluster, host)
                                .is_some_and(|machine| present.is_refused(machine, &patches))
                    })
            }
        }
    };
    let node = present.cluster.all().find(|node| !is_linked(node) && !awaits_repair(node) && !is_refused(node))?;
    Some(format!("no Machine refers to Node {}", node.short_name()))
}

/// Checks that each running host has its Node. A kubelet registers only once a boot, so a Node that a user removed
/// during this boot may be missing.
fn a_running_instance_has_its_node(present: &Present) -> Option<String> {
    let cluster = present.cluster;
    let was_removed_by_a_user = |host: &BareMetalHost, boot: Boot| {
        let writes = || cluster.writes_to_key::<Node>(&ObjectKey::cluster(host.short_name()));
        let last = writes().next_back().and_then(Write::before::<Node>).filter(|node| node.boot_id() == Some(boot.id));
        // A user can remove the Node in two ways: by deleting it, or by removing the last finalizer from a Node that
        // was already being deleted.
        let removes = |write: &Write| write.verb == Verb::Delete || write.after.is_none();
        last.is_some_and(|last| {
            writes()
                .filter(|write| write.before::<Node>().is_some_and(|node| node.id() == last.id()))
                .any(|write| write.is_by_user() && removes(write))
        })
    };
    let lacks_its_node = |host: &&BareMetalHost| {
        let Chassis { instance: Some(_), boot: Some(boot), .. } = Chassis::of(host) else { return false };
        let refusal = present.last_refusal_by_name::<Node>(host.short_name(), &[Verb::Create]);
        !cluster.all().any(|node| runs_node(host, node))
            && !was_removed_by_a_user(host, boot)
            && !present.still_holds(refusal)
            && !present.is_creation_refused::<CertificateSigningRequest>("")
    };
    Some(format!("host {} runs and has no Node", cluster.all().find(lacks_its_node)?.short_name()))
}

fn a_node_is_ready_exactly_if_its_host_runs(present: &Present) -> Option<String> {
    let is_wrong = |node: &&Node| {
        if present.cluster.all().any(|host| runs_node(host, node)) { !node.is_ready() } else { !node.is_unreachable() }
    };
    let node = present.cluster.all().filter(is_wrong).find(|node| !present.is_refused(*node, &[Verb::PatchStatus]))?;
    Some(format!("Node {} is left with {:?}", node.short_name(), node.condition("Ready")))
}

fn every_lease_has_its_node(present: &Present) -> Option<String> {
    let cluster = present.cluster;
    let lease = cluster.all::<Lease>().find(|lease| cluster.named::<Node>(lease.short_name()).is_none())?;
    Some(format!("the lease of Node {} is left", lease.short_name()))
}
