//! Converts a Deployment, StatefulSet, DaemonSet or Job into one common type, `Workload`. A workload's progress is
//! taken from its own status, so it is known even if the workload's pods could not be read.

use itertools::{Itertools, chain};
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::Job,
    core::v1::{Pod, PodTemplateSpec},
};
use kube::{ResourceExt, api::ObjectMeta};

use crate::{
    api::meta::Meta,
    diagnose::why::holds,
    engine::{Index, Object, ObjectId, View},
    model::{
        pod::PodExt,
        reason::{Code, Reason},
    },
};

const PODS_BY_WORKLOAD: Index<Pod, ObjectId> = Index::new("workload", |pod| Vec::from_iter(of_pod(pod)));

pub struct Workload<'a> {
    pub id: ObjectId,
    pub metadata: &'a ObjectMeta,
    pub template: &'a PodTemplateSpec,
    /// A summary of the workload's state, such as "has 1 of 3 pods ready".
    pub state: String,
    pub since: Option<Timestamp>,
    pub progress: Progress<'a>,
    /// The error with which the last creation of a pod failed. Only a Deployment has that in its status.
    pub refusal: Option<&'a str>,
    /// The finalizers that hold the workload, if it is being deleted.
    pub finalizers: Vec<Reason>,
    /// Whether the workload's controller creates a pod only once all earlier ones are ready.
    is_ordered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress<'a> {
    /// The workload has rolled out, or is a Job that has completed.
    Settled,
    /// The workload's pods are starting or being replaced, or it is a Job that is running.
    UnderWay,
    /// The workload needs this many more pods.
    Lacking(i32),
    /// The workload is a paused Deployment with a rollout to finish.
    Paused,
    Suspended,
    /// The workload is a Job that has given up, with this message.
    Failed(&'a str),
}

/// The workload that a pod belongs to. A Deployment's name is that of the pod's ReplicaSet without its hash.
pub fn of_pod(pod: &Pod) -> Option<ObjectId> {
    let owner = pod.controller()?;
    let key = pod.key().sibling(&owner.name);
    match (owner.api_version.as_str(), owner.kind.as_str()) {
        ("apps/v1", "StatefulSet") => Some(ObjectId::keyed::<StatefulSet>(&key)),
        ("apps/v1", "DaemonSet") => Some(ObjectId::keyed::<DaemonSet>(&key)),
        ("batch/v1", "Job") => Some(ObjectId::keyed::<Job>(&key)),
        ("apps/v1", "ReplicaSet") => {
            let deployment = owner.name.strip_suffix(pod.label("pod-template-hash")?)?.strip_suffix('-')?;
            Some(ObjectId::keyed::<Deployment>(&key.sibling(deployment)))
        }
        _ => None,
    }
}

pub fn members<'a>(view: &View<'a>, workload: &ObjectId) -> Vec<&'a Pod> {
    view.find_in(&workload.key.namespace, &PODS_BY_WORKLOAD, workload)
}

impl<'a> Workload<'a> {
    pub fn all(view: &View<'a>) -> impl Iterator<Item = Self> + use<'a> {
        chain!(
            view.all().into_iter().filter_map(Self::of_deployment),
            view.all().into_iter().filter_map(Self::of_stateful_set),
            view.all().into_iter().filter_map(Self::of_daemon_set),
            view.all().into_iter().filter_map(Self::of_job),
        )
    }

    pub fn get(view: &View<'a>, ObjectId { kind, key }: &ObjectId) -> Option<Self> {
        match kind {
            _ if kind.is::<Deployment>() => Self::of_deployment(view.get(key)?),
            _ if kind.is::<StatefulSet>() => Self::of_stateful_set(view.get(key)?),
            _ if kind.is::<DaemonSet>() => Self::of_daemon_set(view.get(key)?),
            _ if kind.is::<Job>() => Self::of_job(view.get(key)?),
            _ => None,
        }
    }

    pub fn of_deployment(deployment: &'a Deployment) -> Option<Self> {
        let (spec, status) = (deployment.spec.as_ref()?, deployment.status.clone().unwrap_or_default());
        let [total, updated, ready] =
            [status.replicas, status.updated_replicas, status.ready_replicas].map(Option::unwrap_or_default);
        let wanted = spec.replicas.unwrap_or(1);
        let mut workload = Self::of_replicas(deployment, &spec.template, Replicas { wanted, total, ready });
        let mut conditions = deployment.status.iter().flat_map(|status| status.conditions.iter().flatten());
        if let Some(failure) = conditions.find(|it| it.reason.as_deref() == Some("FailedCreate") && it.status == "True")
        {
            // During a rollout the old pods count towards the total and would hide the shortage, so only updated pods
            // are counted.
            workload.progress = Progress::Lacking(wanted.saturating_sub(updated).max(1));
            workload.refusal = failure.message.as_deref();
            workload.since = failure.last_transition_time.as_ref().map(|time| time.0);
        } else if spec.paused == Some(true) && updated < wanted {
            workload.progress = Progress::Paused;
        }
        Some(workload)
    }

    fn of_stateful_set(set: &'a StatefulSet) -> Option<Self> {
        let (spec, status) = (set.spec.as_ref()?, set.status.as_ref());
        let (total, ready) = status.map_or((0, 0), |it| (it.replicas, it.ready_replicas.unwrap_or_default()));
        let replicas = Replicas { wanted: spec.replicas.unwrap_or(1), total, ready };
        let is_ordered = spec.pod_management_policy.as_deref() != Some("Parallel");
        Some(Self { is_ordered, ..Self::of_replicas(set, &spec.template, replicas) })
    }

    fn of_daemon_set(set: &'a DaemonSet) -> Option<Self> {
        let counts =
            set.status.as_ref().map(|it| [it.desired_number_scheduled, it.current_number_scheduled, it.number_ready]);
        let [wanted, total, ready] = counts.unwrap_or_default();
        Some(Self::of_replicas(set, &set.spec.as_ref()?.template, Replicas { wanted, total, ready }))
    }

    fn of_job(job: &'a Job) -> Option<Self> {
        let (spec, status) = (job.spec.as_ref()?, job.status.as_ref());
        let [active, succeeded] =
            status.map(|it| [it.active, it.succeeded].map(Option::unwrap_or_default)).unwrap_or_default();
        let condition = |type_: &str| {
            status?.conditions.iter().flatten().find(|condition| condition.type_ == type_ && condition.status == "True")
        };
        let parallelism = spec.parallelism.unwrap_or(1);
        // If `spec.completions` is not set, a Job starts no further pod once one of its pods has succeeded.
        let due = match spec.completions {
            Some(completions) => parallelism.min(completions.saturating_sub(succeeded)),
            None if succeeded > 0 => 0,
            None => parallelism,
        };
        let progress = match condition("Failed").or(condition("FailureTarget")) {
            Some(failure) => {
                Progress::Failed(failure.message.as_deref().or(failure.reason.as_deref()).unwrap_or_default())
            }
            None if condition("Complete").or(condition("SuccessCriteriaMet")).is_some() => Progress::Settled,
            None if spec.suspend == Some(true) => Progress::Suspended,
            None if active < due => Progress::Lacking(due.saturating_sub(active)),
            None => Progress::UnderWay,
        };
        let state = format!("has {succeeded} of {} completions", spec.completions.unwrap_or(1));
        Some(Self { since: Some(job.created_at()), ..Self::new(job, &spec.template, state, progress) })
    }

    fn of_replicas(object: &'a impl Object, template: &'a PodTemplateSpec, replicas: Replicas) -> Self {
        let Replicas { wanted, total, ready } = replicas;
        let progress = match wanted.saturating_sub(total) {
            lacking @ 1.. => Progress::Lacking(lacking),
            0 if ready == wanted => Progress::Settled,
            _ => Progress::UnderWay,
        };
        Self::new(object, template, format!("has {ready} of {wanted} pods ready"), progress)
    }

    fn new(object: &'a impl Object, template: &'a PodTemplateSpec, state: String, progress: Progress<'a>) -> Self {
        let (id, metadata) = (ObjectId::of(object), object.meta());
        // `foregroundDeletion` is left out, since it only waits for the pods, whose own waits are explained separately.
        let holding = object.finalizers().iter().filter(|name| object.is_deleting() && *name != "foregroundDeletion");
        let finalizers = holds::finalizers(object, Code::Finalizer, &holding.cloned().collect_vec());
        Self { id, metadata, template, state, since: None, progress, refusal: None, finalizers, is_ordered: false }
    }

    /// Whether the workload's controller would create a missing pod now. `members` are the workload's pods, and
    /// `are_all_known` tells whether that list is complete.
    pub fn is_due_to_create(&self, members: &[&Pod], are_all_known: bool) -> bool {
        !self.is_ordered || (are_all_known && members.iter().all(|pod| pod.is_ready() && !pod.is_deleting()))
    }

    /// The pod that the workload's controller asks the API server to create.
    pub fn new_pod(&self) -> Pod {
        let PodTemplateSpec { metadata, spec } = self.template.clone();
        let metadata = ObjectMeta { namespace: self.metadata.namespace.clone(), ..metadata.unwrap_or_default() };
        Pod { metadata, spec, status: None }
    }
}

#[derive(Clone, Copy)]
struct Replicas {
    wanted: i32,
    total: i32,
    ready: i32,
}
