//! Why a Deployment, StatefulSet, DaemonSet or Job is not as it should be, or why a namespace is still terminating.
//!
//! [`workload`] reads what the four kinds have in common. A workload may wait for its existing pods, and [`refusals`]
//! finds what keeps it from creating the missing ones. Kubernetes' own controllers do this work in every cluster, so
//! nothing here depends on whether the cluster is emulated.

mod endpoints;
mod limits;
mod members;
mod namespaces;
mod refusals;
#[cfg(test)]
mod tests;
mod webhooks;
mod workload;

use itertools::{Itertools, chain};
use k8s_openapi::{
    api::{
        apps::v1::{DaemonSet, Deployment, StatefulSet},
        batch::v1::Job,
        core::v1::{Namespace, Pod},
    },
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use serde_json::json;

use self::{
    members::Members,
    workload::{Progress, Workload},
};
pub use self::{namespaces::namespace, refusals::failed_creations, workload::of_pod as workload_of};
use super::{explanation::Explanation, reasons, unknown};
use crate::{
    api::meta::Meta,
    engine::{ObjectId, View, Watch},
    model::{
        pod::{PodExt, PodPhase},
        reason::{Code, Reason, Remedy},
    },
};

/// The kinds that show whether a workload or a namespace is waiting.
pub fn watches() -> Vec<Watch> {
    vec![
        Watch::of::<Deployment>(),
        Watch::of::<StatefulSet>(),
        Watch::of::<DaemonSet>(),
        Watch::of::<Job>(),
        Watch::of::<Namespace>(),
        Watch::of::<APIService>(),
    ]
}

/// The kinds that show why pods are refused. They are many and large, so they are worth listing only if
/// [`any_lacks_pods`].
pub fn admission_watches() -> Vec<Watch> {
    refusals::watches()
}

/// Whether the controller of any workload is due to create a pod.
pub fn any_lacks_pods(view: &View) -> bool {
    Workload::all(view).any(|it| matches!(it.progress, Progress::Lacking(_)))
}

/// The workloads and namespaces that may be waiting.
pub fn troubled(view: &View) -> Vec<ObjectId> {
    let workloads =
        Workload::all(view).filter(|it| it.progress != Progress::Settled || it.metadata.deletion_timestamp.is_some());
    let namespaces = view.all::<Namespace>().into_iter().filter(|it| it.is_deleting());
    chain(workloads.map(|it| it.id), namespaces.map(ObjectId::of)).collect()
}

/// Explains a workload. Returns `None` if there is no such object.
pub fn explain(view: &View, object: &ObjectId) -> Option<Explanation> {
    Some(explained(view, &Workload::get(view, object)?))
}

/// Why a Deployment's pods cannot be created, or are not ready.
pub fn deployment_waits(view: &View, deployment: &Deployment) -> Vec<Reason> {
    Workload::of_deployment(deployment).map(|it| explained(view, &it).into_waits()).unwrap_or_default()
}

fn explained(view: &View, workload: &Workload) -> Explanation {
    let Workload { id, state, progress, metadata, .. } = workload;
    let deleted_at = metadata.deletion_timestamp.as_ref().map(|time| time.0);
    let state = if deleted_at.is_some() { "is being deleted" } else { state };
    let mut explanation = Explanation::new(id.clone(), format!("in namespace {} {state}", id.key.namespace));
    explanation.since = deleted_at.or(workload.since);
    explanation.add_waits(reasons::of(view, id));

    let (members, unread_pods) = view.trace(|| workload::members(view, id));
    let of_pods = troubled_pods(view, workload, &members);
    let resume = |field: &str| Remedy::Patch(id.clone(), json!({"spec": {field: false}}));
    match progress {
        _ if deleted_at.is_some() => explanation.add_waits(workload.finalizers.clone()),
        Progress::Paused => explanation
            .add_waits([Reason::new(Code::WorkloadPaused, "its rollout is paused").with_remedy(resume("paused"))]),
        Progress::Suspended => {
            explanation.add_waits([Reason::new(Code::WorkloadPaused, "it is suspended").with_remedy(resume("suspend"))])
        }
        Progress::Failed(said) => {
            let cause = of_pods.first();
            let cause = cause.or_else(|| (!unread_pods.is_empty()).then(|| unknown::missing(view, &unread_pods)));
            explanation.add_waits([Reason::new(Code::JobFailed, format!("it has failed: {said}")).rooted_in(cause)]);
            return explanation;
        }
        Progress::Lacking(count) if workload.is_due_to_create(&members, unread_pods.is_empty()) => {
            let refusals = refusals::of(view, workload, &members, *count);
            let is_unexplained = refusals.is_empty() && of_pods.first().is_none() && unread_pods.is_empty();
            explanation.add_waits(refusals);
            let pending = || Reason::new(Code::PodsMissing, "its controller has yet to create its pods");
            explanation.add_waits(is_unexplained.then(pending));
        }
        Progress::Lacking(_) | Progress::UnderWay | Progress::Settled => {}
    }

    of_pods.add_to(&mut explanation);
    if *progress != Progress::Settled && !unread_pods.is_empty() {
        explanation.add_waits([unknown::missing(view, &unread_pods)]);
    }
    explanation
}

/// Explains the workload's pods, the newest first. Finished pods are left out, with one exception: the last failed pod
/// of an incomplete Job that is running no other pod.
fn troubled_pods(view: &View, workload: &Workload, members: &[&Pod]) -> Members {
    let newest_first = members.iter().sorted_by_key(|pod| (pod.created_at(), pod.short_name())).rev();
    let (finished, unfinished): (Vec<&Pod>, Vec<&Pod>) =
        newest_first.partition(|pod| pod.is_finished() && !pod.is_deleting());
    let is_between_tries =
        workload.id.kind.is::<Job>() && workload.progress != Progress::Settled && unfinished.is_empty();
    let last_try = finished.into_iter().find(|pod| is_between_tries && pod.phase() == PodPhase::Failed);
    Members::of(view, unfinished.into_iter().chain(last_try))
}
