//! Finds which Machine, host and Node belong together. All planners and the `why` command use these lookups.
//!
//! ```text
//! Machine ── the host's consumerRef, and the claimant's UID ── host
//! Machine ── the instance ID ── Node
//! host    ── the Node's providerID, and the instance ID ── Node
//! ```
//!
//! Upstream links by name, providerID and IP, but these stay the same when a host is provisioned again. The instance ID
//! tells one installation on a host from the next.

pub mod release;
pub mod volumes;

use k8s_openapi::api::core::v1::Node;

use crate::{
    api::{
        BareMetalHost, Machine, NAMESPACE,
        admission_config::{SINGLETON, SchedulerConfig},
        identity::InstanceId,
        keys,
        meta::{Meta, ObjectKey},
    },
    engine::{Index, View, Watch},
    model::{
        node::NodeExt,
        power::Chassis,
        stored::{Claimant, NodeLink},
    },
};

const NODES_BY_INSTANCE: Index<Node, InstanceId> = Index::new("instance", |node| Vec::from_iter(node.instance()));
const MACHINES_BY_INSTANCE: Index<Machine, InstanceId> =
    Index::new("instance", |machine| Vec::from_iter(machine.instance()));
const HOSTS_BY_CLAIM: Index<BareMetalHost, ObjectKey> =
    Index::new("claim", |host| Vec::from_iter(Claim::on(host).map(|claim| claim.machine)));

/// Returns the watches that this module's lookups need.
pub fn watches() -> Vec<Watch> {
    vec![Watch::of::<Machine>().within(NAMESPACE), Watch::of::<BareMetalHost>(), Watch::of::<Node>()]
}

/// A Machine's claim on a host, as the host's `spec.consumerRef` and its annotation `fauxmetal.test/claimed-by` state
/// it.
pub struct Claim<'a> {
    pub machine: ObjectKey,
    /// The Machine's UID, from the host's annotation `claimed-by`. It is `None` if that annotation is missing or names
    /// another Machine, as when the `consumerRef` was written by hand.
    pub uid: Option<&'a str>,
    /// Whether someone removed the `consumerRef`. The Machine has then lost its instance, but
    /// must still clean the host.
    pub is_broken: bool,
}

impl<'a> Claim<'a> {
    pub fn on(host: &'a BareMetalHost) -> Option<Self> {
        let claimant = host.annotation(keys::CLAIMED_BY).and_then(Claimant::parse);
        if host.spec.consumer_ref.is_none() {
            let Claimant { name, uid } = claimant?;
            return Some(Self { machine: ObjectKey::new(NAMESPACE, name), uid: Some(uid), is_broken: true });
        }
        let machine = host.consuming_machine()?;
        let uid = claimant.filter(|claimant| claimant.name == machine.name).map(|claimant| claimant.uid);
        Some(Self { machine, uid, is_broken: false })
    }

    /// Whether this Machine made the claim, rather than an earlier Machine with the same name.
    pub fn is_by(&self, machine: &Machine) -> bool {
        self.machine == machine.key() && self.uid.is_none_or(|uid| uid == machine.id())
    }
}

/// Returns the host that this Machine has claimed. If by mistake there are several, prefers the host that the Machine's
/// annotation names.
pub fn host_of_machine<'a>(view: &View<'a>, machine: &Machine) -> Option<&'a BareMetalHost> {
    let holds = |claim: Claim| claim.is_by(machine) && (!claim.is_broken || machine.is_deleting());
    let mut hosts = view.find(&HOSTS_BY_CLAIM, &machine.key());
    hosts.retain(|host| Claim::on(host).is_some_and(holds));
    hosts.iter().find(|host| Some(host.key()) == chosen_host(machine)).or(hosts.first()).copied()
}

/// Returns the host that the Machine's annotation `metal3.io/BareMetalHost` names. That annotation is written before
/// the host is claimed, so the Machine may not hold the host.
pub fn chosen_host(machine: &Machine) -> Option<ObjectKey> {
    machine.annotation(keys::HOST).map(ObjectKey::parse)
}

/// The Machine that holds this host.
pub fn machine_of_host<'a>(view: &View<'a>, host: &BareMetalHost) -> Option<&'a Machine> {
    let claim = Claim::on(host).filter(|claim| !claim.is_broken)?;
    view.get(&claim.machine).filter(|machine| claim.is_by(machine))
}

/// Returns the Node of this Machine's instance. Another Node that merely has the same name is never returned.
pub fn node_of_machine<'a>(view: &View<'a>, machine: &Machine) -> Option<&'a Node> {
    node_of_instance(view, machine.instance()?)
}

/// Returns the Machine's `status.nodeRef`. The copy in the condition `NodeLinked` is preferred, because the nodeRef is
/// restored from that copy if someone clears or changes it.
pub fn node_ref(machine: &Machine) -> Option<NodeLink<'_>> {
    NodeLink::of(machine).or_else(|| machine.node_ref().map(|node| NodeLink { name: &node.name, uid: &node.uid }))
}

/// Finds a Machine's Node by the name in its nodeRef, as upstream does. A Machine that another controller manages has
/// no other link to its Node.
pub fn node_by_ref<'a>(view: &View<'a>, machine: &Machine) -> Option<&'a Node> {
    view.named(node_ref(machine)?.name)
}

pub fn machine_of_node<'a>(view: &View<'a>, node: &Node) -> Option<&'a Machine> {
    machine_of_instance(view, node.instance()?)
}

pub fn machine_of_instance<'a>(view: &View<'a>, instance: InstanceId) -> Option<&'a Machine> {
    view.find_one(&MACHINES_BY_INSTANCE, &instance)
}

/// The Machine that a Node was registered for or linked to, which may be gone.
pub fn last_machine_of_node(node: &Node) -> Option<ObjectKey> {
    node.annotation(keys::NODE_MACHINE).map(ObjectKey::parse)
}

/// The Node of the instance that is on this host now.
pub fn node_of_host<'a>(view: &View<'a>, host: &BareMetalHost) -> Option<&'a Node> {
    node_of_instance(view, Chassis::of(host).instance?)
}

/// Returns the host on which this Node's instance is installed, or `None` once that host has been wiped.
pub fn host_of_node<'a>(view: &View<'a>, node: &Node) -> Option<&'a BareMetalHost> {
    let instance = node.instance()?;
    view.get(&last_host_of_node(node)?).filter(|host| Chassis::of(host).instance == Some(instance))
}

/// Returns the host that a Node registered from, even if that host has since been wiped or reinstalled.
pub fn last_host_of_node(node: &Node) -> Option<ObjectKey> {
    BareMetalHost::parse_provider_id(node.spec.as_ref()?.provider_id.as_deref()?).map(|(key, _)| key)
}

pub fn node_of_instance<'a>(view: &View<'a>, instance: InstanceId) -> Option<&'a Node> {
    view.find_one(&NODES_BY_INSTANCE, &instance)
}

/// Whether ordinary pods may run on the masters, as `spec.mastersSchedulable` of OpenShift's Scheduler object says.
/// Only a cluster created by `fauxmetal up` has that object.
pub fn are_masters_schedulable(view: &View) -> bool {
    let scheduler = view.among_known(|| view.named::<SchedulerConfig>(SINGLETON));
    scheduler.is_some_and(|scheduler| scheduler.spec.masters_schedulable)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::{from_value, json};

    use super::*;
    use crate::engine::Snapshot;

    fn machine(uid: &str, deleted: Option<Timestamp>) -> Machine {
        let metadata = json!({"namespace": NAMESPACE, "name": "a", "uid": uid, "deletionTimestamp": deleted});
        from_value(json!({"metadata": metadata, "spec": {}})).unwrap()
    }

    #[test]
    fn a_claim_is_its_own_machines_and_a_broken_one_counts_only_for_the_deletion() {
        let mut host = BareMetalHost::default();
        host.annotate(keys::CLAIMED_BY, "a/first");
        host.spec.consumer_ref = Some(BareMetalHost::consumer_ref_to(&ObjectKey::new(NAMESPACE, "a")));
        let holds = |host: &BareMetalHost, machine: Machine| {
            let mut cluster = Snapshot::default();
            host_of_machine(&cluster.put(host.clone()).view(Timestamp::UNIX_EPOCH), &machine).is_some()
        };
        assert!(holds(&host, machine("first", None)) && !holds(&host, machine("second", None)));

        host.spec.consumer_ref = None;
        assert!(!holds(&host, machine("first", None)) && holds(&host, machine("first", Some(Timestamp::UNIX_EPOCH))));
    }
}
