//! Cordoning a Node and evicting its pods, for Machine deletion and pool updates alike.
//!
//! It does what `kubectl drain --force --ignore-daemonsets --delete-emptydir-data` does, without the polling.

mod budget;
mod list;
#[cfg(test)]
mod tests;

use std::{fmt, time::Duration};

use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{Node, Pod},
    policy::v1::PodDisruptionBudget,
};
use kube::ResourceExt;

pub use self::budget::{BudgetHold, selects};
use self::{
    budget::Allowances,
    list::{Listed, cordon_taint},
};
use crate::{
    api::{
        keys,
        meta::{Meta, ObjectKey},
    },
    controllers::trimmed,
    engine::{Effect, Index, Lookup, Plan, RefusedRequest, Verb, View, Watch},
    model::{
        node::{NodeExt, UNSCHEDULABLE_TAINT, add_taint, remove_taint},
        object::ObjectId,
        pod::PodExt,
        reason::{Code, Explain, Reason, Remedy},
        stored::{DrainList, DrainPurpose},
    },
};

const MIRROR_POD: &str = "kubernetes.io/config.mirror";
/// The Job controller's finalizer on pods. That controller removes it promptly, so it is not reported as blocking a
/// drain.
const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
/// The grace period for pods on an unreachable Node. No kubelet will stop them, so the drain stops waiting for them
/// once this period is over.
const UNREACHABLE_GRACE_SECONDS: u32 = 1;

const PODS_BY_NODE: Index<Pod, String> =
    Index::new("drain/node", |pod| pod.spec.iter().filter_map(|spec| spec.node_name.clone()).collect());

/// The kinds that a drain reads.
pub fn watches() -> Vec<Watch> {
    vec![Watch::of::<Node>(), Watch::of::<Pod>(), Watch::of::<PodDisruptionBudget>(), trimmed::daemon_sets()]
}

/// A pod that keeps a Node from being empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Holdout {
    pub pod: ObjectKey,
    pub cause: Cause,
}

/// Why a pod is still on the Node. The causes that are least likely to clear by themselves come first.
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

/// Cordons a Node permanently. If a config update had cordoned it, that update can no longer uncordon it.
pub fn cordon(node: &Node) -> Option<Effect> {
    if node.is_cordoned() && node.annotation(keys::CORDONED_FOR_UPDATE).is_none() {
        return None;
    }
    Effect::patch(node, |node| {
        node.remove_annotation(keys::CORDONED_FOR_UPDATE);
        mark_unschedulable(node);
    })
}

/// Cordons a Node until [`lift_update_cordon`]. If someone else has cordoned it, their cordon will not be lifted.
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

/// Marks a Node unschedulable, and adds the matching taint to spare the controller manager a write. Any earlier drain's
/// list of pods is removed, because it lacks the pods that arrived while the Node was schedulable.
fn mark_unschedulable(node: &mut Node) {
    node.spec.get_or_insert_default().unschedulable = Some(true);
    add_taint(node, cordon_taint());
    DrainList::remove(node);
}

/// Evicts the pods of a cordoned Node. The plan is done once all the pods on the drain's [list] of pods to wait for are
/// gone.
pub fn evict(view: &View, node: &Node, purpose: &DrainPurpose) -> Plan<Holdout> {
    // The pods are listed live, because a pod that was bound just before the cordon may not have reached the cache.
    let read = view.confirm_selected::<Pod>(format!("spec.nodeName={}", node.short_name()), (node.id(), purpose));
    let Listed { pods, write } = listed(view, node, purpose);
    let plan = evict_each(view, pods, short_grace(node));
    match read.or(write) {
        Some(first) => Plan { effects: vec![first], ..plan },
        None => plan,
    }
}

fn evict_each(view: &View, pods: Vec<&Pod>, grace: Option<u32>) -> Plan<Holdout> {
    let mut allowances = Allowances::default();
    let mut plan = Plan::idle();
    for pod in pods {
        let refused = view.refusals(&ObjectId::of(pod)).into_iter().find(|refused| refused.verb == Verb::Evict);
        let (eviction, cause) = match eviction(pod, grace) {
            None => (None, lingering(pod)),
            // A pod whose eviction was refused takes no disruption from its budget, so that other pods can be evicted.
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
    plan
}

/// Lists the pods that would block this Node's drain if its Machine were deleted. Each pod is judged alone, as if no
/// other pod used up its budget. This is only for reports.
pub fn holdouts(view: &View, node: &Node) -> Vec<Holdout> {
    let grace = short_grace(node);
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
    listed(view, node, &DrainPurpose::Deletion).pods.into_iter().filter_map(holdout).collect()
}

/// Deletes the pods that are still bound to a Node that is gone. Kubernetes would delete them only after most of a
/// minute, and never if a new Node took the same name before then.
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

fn listed<'a>(view: &View<'a>, node: &Node, purpose: &DrainPurpose) -> Listed<'a> {
    let grace = short_grace(node);
    list::of(view, node, purpose, pods_on(view, node.short_name()), |pod| is_awaited(view, pod, grace))
}

fn short_grace(node: &Node) -> Option<u32> {
    node.is_unreachable().then_some(UNREACHABLE_GRACE_SECONDS)
}

fn is_awaited(view: &View, pod: &Pod, short_grace: Option<u32>) -> bool {
    let is_given_up = short_grace
        .zip(pod.deleted_at())
        .is_some_and(|(grace, deleted)| view.has_elapsed(deleted, Duration::from_secs(grace.into())));
    !is_given_up && pod.annotation(MIRROR_POD).is_none() && !is_live_daemon(view, pod)
}

fn is_live_daemon(view: &View, pod: &Pod) -> bool {
    let owner = pod.controller().filter(|owner| owner.kind == "DaemonSet" && owner.api_version == "apps/v1");
    let may_exist = |key: ObjectKey| !matches!(view.lookup::<DaemonSet>(&key), Lookup::Absent);
    !pod.is_finished() && owner.is_some_and(|owner| may_exist(pod.key().sibling(&owner.name)))
}

/// Returns the pod's eviction, or `None` if the pod is already terminating and its grace period needs no shortening.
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
