//! Answers questions about API objects and their relations, for the simulation's actions and invariant checks.
//!
//! The simulation does not reuse the controllers' helpers for these questions, or it would share their mistakes.

use k8s_openapi::api::{
    core::v1::{Node, PersistentVolumeClaim, Pod, PodSpec, Secret},
    policy::v1::PodDisruptionBudget,
    storage::v1::VolumeAttachment,
};
use kube::ResourceExt;
use serde_json::Value;

use super::history::ClusterState;
use crate::{
    api::{
        BareMetalHost, ClusterVersion, Machine, MachineSet, Metal3Remediation, keys,
        machine_condition::DELETION_FORCED, meta::Meta,
    },
    engine::Object,
    model::{etcd::ETCD_NAMESPACE, node::NodeExt, power::Chassis, storage::DRIVER},
};

/// The OpenShift release that simulated upgrades go to. Some simulated clusters already start on it.
pub const NEW_RELEASE: &str = "4.21.0";
pub const FOREIGN_FINALIZER: &str = "example.com/hold";
pub const ROLE_INFRA: &str = "node-role.kubernetes.io/infra";
/// The namespace of the users' workloads.
pub const SHOP: &str = "shop";
pub const SERVING_SECRET: &str = "service.beta.openshift.io/serving-cert-secret-name";
pub const INJECT_AUTHORITY: &str = "service.beta.openshift.io/inject-cabundle";
pub const AUTHORITY_KEY: &str = "service-ca.crt";

pub fn from_json<K: Object>(json: Value) -> K {
    serde_json::from_value(json).unwrap()
}

pub fn is_alive(object: &impl Meta) -> bool {
    !object.is_deleting()
}

/// The object with the same UID in another state of the cluster.
pub fn same_object<'a, K: Object>(cluster: ClusterState<'a>, object: &K) -> Option<&'a K> {
    cluster.get::<K>(&object.key()).filter(|found| found.id() == object.id())
}

pub fn is_forced(machine: &Machine) -> bool {
    machine.condition(DELETION_FORCED).is_some_and(|forced| forced.is_true())
}

pub fn consumer_of<'a>(cluster: ClusterState<'a>, host: &BareMetalHost) -> Option<&'a Machine> {
    cluster.get(&host.consuming_machine()?)
}

/// Whether the host is on, and still has the installed system (the instance) whose kubelet registered the Node.
pub fn runs_node(host: &BareMetalHost, node: &Node) -> bool {
    let chassis = Chassis::of(host);
    chassis.is_on() && chassis.instance == node.instance()
}

pub fn hosts_of<'a>(cluster: ClusterState<'a>, machine: &Machine) -> impl Iterator<Item = &'a BareMetalHost> {
    let name = machine.short_name();
    cluster.all::<BareMetalHost>().filter(move |host| {
        host.spec.consumer_ref.as_ref().is_some_and(|consumer| consumer.name.as_deref() == Some(name))
    })
}

pub fn node_of<'a>(cluster: ClusterState<'a>, machine: &Machine) -> Option<&'a Node> {
    let instance = machine.instance()?;
    cluster.all::<Node>().find(|node| node.instance() == Some(instance))
}

pub fn machine_of<'a>(cluster: ClusterState<'a>, node: &Node) -> Option<&'a Machine> {
    let instance = node.instance()?;
    cluster.all::<Machine>().find(|machine| machine.instance() == Some(instance))
}

pub fn is_member(machine: &Machine, set: &MachineSet) -> bool {
    is_alive(machine)
        && machine.label(keys::MACHINE_SET) == Some(set.short_name())
        && machine.controller().is_none_or(|owner| owner.uid == set.id())
}

pub fn members_of<'a>(cluster: ClusterState<'a>, set: &MachineSet) -> impl Iterator<Item = &'a Machine> {
    cluster.all::<Machine>().filter(|machine| is_member(machine, set))
}

/// Whether the Machine has the cluster label and a providerSpec. As in upstream, the controller ignores a Machine that
/// lacks either, until the Machine is deleted.
pub fn is_valid(machine: &Machine) -> bool {
    machine.label(keys::CLUSTER).is_some() && machine.spec.provider_spec.value.is_some()
}

pub fn is_marked_for_deletion(machine: &Machine) -> bool {
    keys::DELETE_MACHINE.iter().any(|key| machine.annotation(key).is_some())
}

pub fn has_credentials(cluster: ClusterState, host: &BareMetalHost) -> bool {
    cluster.local::<Secret>(&host.spec.bmc.credentials_name).is_some()
}

pub fn asks_for_power_cycle(machine: &Machine) -> bool {
    machine.annotation(keys::EXTERNAL_REMEDIATION).is_some()
}

pub fn is_being_remediated(cluster: ClusterState, machine: &Machine) -> bool {
    asks_for_power_cycle(machine) || cluster.get::<Metal3Remediation>(&machine.key()).is_some()
}

/// Whether a remediation has asked for the host to stay off.
pub fn is_held_off(host: &BareMetalHost) -> bool {
    host.annotations()
        .keys()
        .any(|key| key == keys::FENCED_FOR_MACHINE || key.starts_with(keys::FENCED_FOR_REMEDIATION))
}

/// Whether the Node's host is really off, its status says so, and a remediation keeps it off.
pub fn is_fenced(cluster: ClusterState, node: &Node) -> bool {
    cluster.local::<BareMetalHost>(node.short_name()).is_some_and(|host| {
        is_held_off(host) && !Chassis::of(host).is_on() && host.status.as_ref().is_some_and(|status| !status.powered_on)
    })
}

pub fn is_upgraded(version: &ClusterVersion) -> bool {
    let latest = version.status.as_ref().and_then(|status| status.history.first());
    latest.is_some_and(|it| it.version == NEW_RELEASE && it.state == "Completed")
}

pub fn has_new_kubelet(node: &Node) -> bool {
    node.status.iter().flat_map(|status| &status.node_info).any(|info| info.kubelet_version.starts_with("v1.34."))
}

pub fn is_pod_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub fn is_under_budget(pod: &Pod, budget: &PodDisruptionBudget) -> bool {
    let labels = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref()?.match_labels.as_ref());
    labels.is_some_and(|labels| labels.iter().all(|(key, value)| pod.label(key) == Some(value)))
}

pub fn node_name(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default()
}

pub fn is_guard(pod: &Pod) -> bool {
    pod.key().namespace == ETCD_NAMESPACE
}

pub fn tolerates_everything(pod: &PodSpec) -> bool {
    pod.tolerations.iter().flatten().any(|toleration| toleration.key.is_none())
}

/// Returns a pod's volume claim. A pod in the simulation has at most one.
pub fn claim_of<'a>(cluster: ClusterState<'a>, pod: &Pod) -> Option<&'a PersistentVolumeClaim> {
    let source = pod.spec.as_ref()?.volumes.as_ref()?.first()?.persistent_volume_claim.as_ref()?;
    cluster.get(&pod.key().sibling(&source.claim_name))
}

pub fn volume_name(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim.spec.as_ref()?.volume_name.as_deref()
}

/// The name under which a Node's status lists a volume.
pub fn listed_name(volume: &str) -> String {
    format!("kubernetes.io/csi/{DRIVER}^{volume}")
}

pub fn is_listed_in_use(node: &Node, volume: &str) -> bool {
    node.status.iter().flat_map(|status| &status.volumes_in_use).any(|names| names.contains(&listed_name(volume)))
}

pub fn is_attached(attachment: &VolumeAttachment) -> bool {
    attachment.status.as_ref().is_some_and(|status| status.attached)
}
