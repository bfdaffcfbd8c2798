//! Simulates the controllers of Kubernetes itself. They always see the cluster's true state.

use std::collections::BTreeSet;

use itertools::{Itertools, chain};
use k8s_openapi::api::{
    apps::v1::ReplicaSet,
    core::v1::{Node, Pod},
    policy::v1::PodDisruptionBudget,
};
use kube::{Resource, ResourceExt, api::ObjectMeta};

use super::{
    attach_detach,
    history::ClusterState,
    objects::{is_pod_ready, is_under_budget, node_name, tolerates_everything},
};
use crate::{
    api::meta::Meta,
    engine::{Action, Effect, ObjectId},
    model::{
        node::NodeExt,
        program_switch::{ProgramSwitch, SwitchStatus},
    },
};

pub fn next_writes(cluster: ClusterState) -> Vec<Effect> {
    let budgets = cluster.all().filter_map(|budget| count_budget(cluster, budget));
    let pods = cluster.all().filter_map(|workload| add_pod(cluster, workload));
    let switches = cluster.all().filter_map(switch_programs);
    chain!(budgets, pods, switches, attach_detach::next_writes(cluster), collect_garbage(cluster)).collect()
}

/// Answers a `ProgramSwitch`, which is an upgrade's request to restart the control plane with another release's
/// binaries. The first attempt is always reported as failed, so that every upgrade has to recover from a failure.
fn switch_programs(switch: &ProgramSwitch) -> Option<Effect> {
    let is_done = switch.status.is_some();
    let failure = (!is_done).then(|| "the API server did not start".to_owned());
    Effect::patch_status(switch, |switch| switch.status = Some(SwitchStatus { is_done, failure }))
}

/// Updates a disruption budget's status. Every budget in the simulation has a whole number as `minAvailable`.
fn count_budget(cluster: ClusterState, budget: &PodDisruptionBudget) -> Option<Effect> {
    use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString::Int;
    let Int(required) = *budget.spec.as_ref()?.min_available.as_ref()? else { return None };
    let pods = cluster.all::<Pod>().filter(|pod| is_under_budget(pod, budget)).collect_vec();
    let healthy = pods.iter().filter(|pod| is_pod_ready(pod) && !pod.is_deleting()).count() as i32;
    Effect::patch_status(budget, |after| {
        let status = after.status.get_or_insert_default();
        status.observed_generation = budget.metadata.generation;
        (status.expected_pods, status.current_healthy, status.desired_healthy) = (pods.len() as i32, healthy, required);
        status.disruptions_allowed = (healthy - required).max(0);
    })
}

/// Plays both the ReplicaSet controller and the scheduler: creates a missing pod on the emptiest schedulable Node.
fn add_pod(cluster: ClusterState, workload: &ReplicaSet) -> Option<Effect> {
    let spec = workload.spec.as_ref()?;
    let is_own = |pod: &&Pod| pod.controller().is_some_and(|owner| owner.uid == workload.id());
    let pods = cluster.all::<Pod>().filter(is_own).filter(|pod| !pod.is_deleting()).collect_vec();
    if pods.len() as i32 >= spec.replicas? {
        return None;
    }
    let template = spec.template.clone()?;
    let tolerated = template.spec.iter().flat_map(|spec| spec.tolerations.iter().flatten()).collect_vec();
    let is_tolerant = template.spec.as_ref().is_some_and(tolerates_everything);
    let is_open = |node: &Node| {
        let is_tolerated = |key| tolerated.iter().any(|toleration| toleration.key.as_ref() == Some(key));
        !node.is_cordoned() && node.taints().iter().all(|taint| is_tolerated(&taint.key))
    };
    let is_schedulable = |node: &&Node| node.is_ready() && (is_tolerant || is_open(node));
    let load = |node: &&Node| pods.iter().filter(|pod| node_name(pod) == node.short_name()).count();
    let node = cluster.all::<Node>().filter(is_schedulable).min_by_key(load)?;

    let metadata = ObjectMeta {
        name: Some(format!("{}-{}", workload.short_name(), cluster.version)),
        namespace: workload.namespace(),
        owner_references: Some(Vec::from_iter(workload.controller_owner_ref(&()))),
        ..template.metadata?
    };
    let mut pod = Pod { metadata, spec: template.spec, status: None };
    pod.spec.as_mut()?.node_name = Some(node.name_any());
    Some(Effect::create(&pod))
}

/// Deletes, in the background, each object whose owners are all gone.
fn collect_garbage(cluster: ClusterState) -> Vec<Effect> {
    let all = cluster.kinds().flat_map(|kind| cluster.all_stored(kind).map(move |found| (kind, found))).collect_vec();
    let living: BTreeSet<_> = all.iter().filter_map(|(_, (_, stored))| stored.meta.uid.as_ref()).collect();
    let garbage = all.iter().filter_map(|(kind, (key, stored))| {
        let ObjectMeta { uid, owner_references, deletion_timestamp, resource_version, .. } = &stored.meta;
        if deletion_timestamp.is_some() || owner_references.as_ref()?.iter().any(|owner| living.contains(&owner.uid)) {
            return None;
        }
        Some(Effect {
            target: ObjectId { kind: (*kind).clone(), key: (*key).clone() },
            action: Action::Delete { uid: uid.clone()?, version: resource_version.clone(), grace_seconds: None },
            events: Vec::new(),
            waiter: None,
        })
    });
    garbage.collect()
}
