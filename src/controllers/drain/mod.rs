//! Cordoning a Node and evicting its pods, for Machine deletion and pool updates alike.
//!
//! It does what `kubectl drain --force --ignore-daemonsets --delete-emptydir-data` does, without the polling.

mod budget;
#[cfg(test)]
mod tests;

use std::{fmt, time::Duration};

use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{Node, Pod, Taint},
    policy::v1::PodDisruptionBudget,
};
use kube::ResourceExt;

use self::budget::Allowances;
pub use self::budget::{BudgetHold, selects};
use crate::{
    api::{
        keys,
        meta::{Meta, ObjectKey},
        node::{NodeExt, UNSCHEDULABLE_TAINT, add_taint, remove_taint},
        object::ObjectId,
        pod::PodExt,
        reason::{Code, Explain, Reason, Remedy},
    },
    engine::{Effect, Index, Plan, RefusedRequest, Verb, View},
};

const MIRROR_POD: &str = "kubernetes.io/config.mirror";
/// A finalizer that the Job controller takes off at once.
const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
/// No kubelet will finish the pods of an unreachable Node, so they get this long and are not awaited after it.
const UNREACHABLE_GRACE_SECONDS: u32 = 1;

const PODS_BY_NODE: Index<Pod, String> =
    Index::new("drain/node", |pod| pod.spec.iter().filter_map(|spec| spec.node_name.clone()).collect());

/// A pod that keeps a Node from being empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Holdout {
    pub pod: ObjectKey,
    pub cause: Cause,
}

/// Why a pod is still there, the cause that is least likely to pass by itself first.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Budget(BudgetHold),
    Refused(Box<RefusedRequest>),
    Finalizers(Vec<String>),
    Stopping { grace_seconds: i64 },
}

impl Cause {
    fn rank(&self) -> u8 {
        match self {
            Self::Budget(_) => 0,
            Self::Refused(_) => 1,
            Self::Finalizers(_) => 2,
            Self::Stopping { .. } => 3,
        }
    }
}

impl fmt::Display for Holdout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pod = &self.pod;
        match &self.cause {
            Cause::Budget(hold) => write!(f, "pod {pod} cannot be evicted: {hold}"),
            Cause::Refused(refused) => write!(f, "pod {pod} cannot be evicted: {}", refused.message),
            Cause::Finalizers(names) => write!(f, "pod {pod} is held by finalizer {}", names.join(", ")),
            Cause::Stopping { grace_seconds } => {
                write!(f, "pod {pod} has not stopped (grace period {grace_seconds}s)")
            }
        }
    }
}

impl Explain for Holdout {
    fn explain(&self, _: &ObjectId) -> Reason {
        let pod = ObjectId::keyed::<Pod>(&self.pod);
        let reason = |code| Reason::new(code, self).naming([pod.clone()]);
        match &self.cause {
            Cause::Budget(hold) => {
                let budgets = hold.budgets().iter().map(ObjectId::keyed::<PodDisruptionBudget>);
                let delete = Remedy::Delete(pod.clone()).risking("an outage of the workload, or the loss of its data");
                reason(Code::DisruptionBudget).naming(budgets).with_remedy(delete)
            }
            Cause::Refused(refused) => reason(Code::EvictionRefused).caused_by(refused.reason()),
            Cause::Finalizers(_) => reason(Code::PodFinalizer),
            Cause::Stopping { .. } => reason(Code::PodStopping)
                .with_remedy(Remedy::ForceDelete(pod.clone()).risking("the pod running on beside its successor")),
        }
    }
}

/// Cordons a Node for good. It takes over an update's cordon, so that the update cannot lift it.
pub fn cordon(node: &Node) -> Option<Effect> {
    if node.is_cordoned() && node.annotation(keys::CORDONED_FOR_UPDATE).is_none() {
        return None;
    }
    Effect::patch(node, |node| {
        node.remove_annotation(keys::CORDONED_FOR_UPDATE);
        mark_unschedulable(node);
    })
}

/// Cordons a Node until [`lift_update_cordon`]. A cordon that is there already stays its owner's.
pub fn cordon_for_update(node: &mut Node) {
    if !node.is_cordoned() {
        node.annotate(keys::CORDONED_FOR_UPDATE, "");
        mark_unschedulable(node);
    }
}

pub fn lift_update_cordon(node: &mut Node) {
    if node.annotation(keys::CORDONED_FOR_UPDATE).is_some() {
        node.remove_annotation(keys::CORDONED_FOR_UPDATE);
        node.spec.get_or_insert_default().unschedulable = None;
        remove_taint(node, UNSCHEDULABLE_TAINT);
    }
}

/// Setting the taint too spares the controller manager a write.
fn mark_unschedulable(node: &mut Node) {
    node.spec.get_or_insert_default().unschedulable = Some(true);
    add_taint(node, Taint { key: UNSCHEDULABLE_TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() });
}

/// Evicts the pods of a cordoned Node. The plan is done once none is left that a drain waits for.
pub fn evict(view: &View, node: &Node) -> Plan<Holdout> {
    let grace = node.is_unreachable().then_some(UNREACHABLE_GRACE_SECONDS);
    let mut allowances = Allowances::default();
    let mut plan = Plan::idle();
    for pod in pods_on(view, node.short_name()).into_iter().filter(|pod| is_awaited(view, pod, grace)) {
        let refused = view.refusals(&ObjectId::of(pod)).into_iter().find(|refused| refused.verb == Verb::Evict);
        let (eviction, cause) = match eviction(pod, grace) {
            None => (None, lingering(pod)),
            // A pod that cannot be evicted leaves its budget's allowance to the others.
            Some(eviction) => match (allowances.spend(view, pod, refused.is_none().into()), refused) {
                (Err(hold), _) => (None, Cause::Budget(hold)),
                (Ok(()), Some(refused)) => (Some(eviction), Cause::Refused(Box::new(refused.clone()))),
                (Ok(()), None) => (Some(eviction), lingering(pod)),
            },
        };
        plan = plan.and(eviction);
        if plan.waiting.as_ref().is_none_or(|worst: &Holdout| cause.rank() < worst.cause.rank()) {
            plan.waiting = Some(Holdout { pod: pod.key(), cause });
        }
    }
    if plan.is_done() {
        // A pod that was bound just before the cordon may not have reached the cache.
        return Plan::of(view.confirm_selected::<Pod>(format!("spec.nodeName={}", node.short_name()), node.id()));
    }
    plan
}

/// Each pod that would hold a drain of this Node even if it were the only one to go. It is for reports.
pub fn holdouts(view: &View, node: &Node) -> Vec<Holdout> {
    let grace = node.is_unreachable().then_some(UNREACHABLE_GRACE_SECONDS);
    let awaited = pods_on(view, node.short_name()).into_iter().filter(|pod| is_awaited(view, pod, grace));
    let holdout = |pod: &Pod| {
        let mut finalizers = pod.finalizers().to_vec();
        finalizers.retain(|name| name != JOB_TRACKING);
        let cause = match Allowances::default().spend(view, pod, 0) {
            Err(hold) => Cause::Budget(hold),
            Ok(()) if !finalizers.is_empty() && grace.is_none() => Cause::Finalizers(finalizers),
            Ok(()) => return None,
        };
        Some(Holdout { pod: pod.key(), cause })
    };
    awaited.filter_map(holdout).collect()
}

/// Deletes the pods that are still bound to a Node that is gone. Kubernetes would leave them for most
/// of a minute, and for good if a new Node took the name first.
pub fn sweep(view: &View, node_name: &str) -> Vec<Effect> {
    if view.named::<Node>(node_name).is_some() {
        return Vec::new();
    }
    let mut stranded = pods_on(view, node_name);
    stranded.retain(|pod| !pod.awaits_finalizers());
    let Some(newest) = stranded.iter().max_by_key(|pod| pod.created_at()) else { return Vec::new() };
    match view.confirm::<Node>(&ObjectKey::cluster(node_name), newest.id()) {
        Some(read) => vec![read],
        None => stranded.into_iter().map(Effect::delete_now).collect(),
    }
}

pub fn pods_on<'a>(view: &View<'a>, node_name: &str) -> Vec<&'a Pod> {
    view.find(&PODS_BY_NODE, &node_name.to_owned())
}

fn is_awaited(view: &View, pod: &Pod, short_grace: Option<u32>) -> bool {
    let is_given_up = short_grace
        .zip(pod.deleted_at())
        .is_some_and(|(grace, deleted)| view.has_elapsed(deleted, Duration::from_secs(grace.into())));
    !is_given_up && pod.annotation(MIRROR_POD).is_none() && !is_live_daemon(view, pod)
}

fn is_live_daemon(view: &View, pod: &Pod) -> bool {
    let owner = pod.controller().filter(|owner| owner.kind == "DaemonSet" && owner.api_version == "apps/v1");
    let may_exist =
        |key: ObjectKey| view.get::<DaemonSet>(&key).is_some() || view.may_lack::<DaemonSet>(&key.namespace);
    !pod.is_finished() && owner.is_some_and(|owner| may_exist(pod.key().sibling(&owner.name)))
}

/// None for a pod that is already terminating, unless its grace period is to be cut short.
fn eviction(pod: &Pod, short_grace: Option<u32>) -> Option<Effect> {
    let would_hasten = short_grace.is_some_and(|grace| grace_seconds(pod) > grace.into());
    (!pod.is_deleting() || would_hasten).then(|| Effect::evict(pod, short_grace))
}

fn lingering(pod: &Pod) -> Cause {
    if pod.awaits_finalizers() {
        Cause::Finalizers(pod.finalizers().to_vec())
    } else {
        Cause::Stopping { grace_seconds: grace_seconds(pod) }
    }
}

fn grace_seconds(pod: &Pod) -> i64 {
    let asked = pod.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds);
    pod.metadata.deletion_grace_period_seconds.or(asked).unwrap_or_default()
}
