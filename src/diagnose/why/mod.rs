//! The command `why`, which explains what objects are waiting for. It only reads, and needs no running emulator.
//!
//! [`reasons`] asks the planners about one object, or asks [`upstream`] in a cluster with the real controllers.
//! [`objects`], [`deletion`] and similar modules add the other objects that this object waits for, and [`causes`]
//! follows each wait to its root cause. The result is an [`Explanation`], which only [`Answer`] and [`Survey`] turn
//! into output.
//!
//! No statement may depend on objects that were not read, such as those that a dump lacks. Each explanation is made
//! inside [`View::trace`], which records such objects as *gaps*, and [`unknown`] withdraws whatever depends on a gap.
//! To keep the other parts of an explanation, trace the doubtful part separately.

mod answer;
mod autoscaling;
mod causes;
mod command;
mod crashes;
mod deletion;
mod explanation;
mod holds;
mod isolation;
mod joining;
pub mod last_words;
mod lifecycle;
mod masters;
mod membership;
mod objects;
mod pods;
mod pools;
mod reasons;
mod responsible;
mod risks;
mod storage;
mod subject;
mod survey;
#[cfg(test)]
pub mod tests;
mod unknown;
mod unserved;
mod upstream;
mod waiting;
mod workloads;

use itertools::{Itertools, chain};
use k8s_openapi::api::{
    certificates::v1::CertificateSigningRequest,
    core::v1::{ConfigMap, Event, Node, Pod},
};

pub use self::{
    answer::Answer,
    command::Addressing,
    explanation::{Explanation, title},
    subject::{Subject, SubjectKind},
    survey::{Survey, root_statement},
    waiting::Waiting,
    workloads::deployment_waits,
};
use crate::{
    api::{
        BareMetalHost, Fault, Machine, MachineConfigPool, NAMESPACE, Phase,
        meta::{Meta, ObjectKey},
    },
    controllers::{provider, registry, trimmed},
    engine::{Coverage, Gap, ObjectId, Snapshot, Source, View, Watch},
    model::{node::NodeExt, pod::PodExt, reason::Reason, settings::SETTINGS_NAMESPACE},
};

/// Every kind that explanations may read.
pub fn watches() -> Vec<Watch> {
    Watch::merge(chain!(usual_watches(), [machine_events()], workloads::admission_watches()))
}

/// The kinds that explanations read in any cluster.
fn usual_watches() -> Vec<Watch> {
    // Only fauxmetal's own ConfigMaps are needed. If a pod waits for any other ConfigMap, the pod's status says so.
    let narrow = |watch: Watch| if watch.kind.is::<ConfigMap>() { watch.within(SETTINGS_NAMESPACE) } else { watch };
    let of_planners = registry::watches_for_why().into_iter().map(narrow);
    Watch::merge(chain!(
        of_planners,
        isolation::watches(),
        workloads::watches(),
        [Watch::of::<CertificateSigningRequest>()]
    ))
}

fn machine_events() -> Watch {
    Watch::of::<Event>().within(NAMESPACE)
}

/// Lists the objects that `why` reads.
pub async fn snapshot(source: &Source) -> kube::Result<Snapshot> {
    let mut snapshot = Snapshot::default();
    complete(&mut snapshot, source).await?;
    Ok(snapshot)
}

/// Makes a snapshot hold the kinds that `why` reads, and no others. Every report calls this, so all reports answer from
/// the same objects, even a report that starts from the emulator's cache.
pub async fn complete(snapshot: &mut Snapshot, source: &Source) -> kube::Result<()> {
    snapshot.keep_only(&watches());
    snapshot.complete(source, &usual_watches()).await?;
    let (is_emulated, further) = {
        let view = snapshot.view(source.now());
        (upstream::is_emulated(&view), further_watches(&view))
    };
    snapshot.complete(source, &further).await?;
    if !is_emulated {
        // Faults and the ConfigMaps in fauxmetal's namespace exist only in an emulated cluster. For a real cluster both
        // kinds are marked as not served, so that `why` does not report them as missing from a dump.
        snapshot.cover::<Fault>(Coverage::NotServed).cover::<ConfigMap>(Coverage::NotServed);
    }
    unserved::add(snapshot, source).await?;
    last_words::add(snapshot, source).await;
    Ok(())
}

/// Returns the watches for the kinds that may have very many objects, such as Events. Each is included only if
/// explaining this cluster's waits needs it.
fn further_watches(view: &View) -> Vec<Watch> {
    let events = (!upstream::is_emulated(view) || !view.sees::<Pod>()).then(machine_events);
    // If a Machine runs directly on a VM, without a BareMetalHost, only a `FailedCreate` event tells why that VM does
    // not start.
    let may_await_vm = |it: &Machine| it.phase() == Some(Phase::Provisioning) && provider::has_own_vm(view, it);
    let failures = view.all().into_iter().any(may_await_vm).then(|| workloads::failed_creations().within(NAMESPACE));
    let admission = workloads::any_lacks_pods(view).then(workloads::admission_watches);
    // A refused upgrade may be waiting for an administrator to acknowledge an admin gate. Those gates are in
    // OpenShift's own ConfigMaps, which `why` does not otherwise read.
    let gates = view.all().into_iter().any(|it| lifecycle::refusal(it).is_some()).then(trimmed::config_maps);
    Watch::merge(chain!(events, failures, gates, admission.unwrap_or_default()))
}

/// Lists each wait of each waiting object.
pub fn waiting_in(view: &View) -> Vec<Waiting> {
    explain_waiting(view).iter().flat_map(Waiting::all_of).collect()
}

/// Explains every waiting object, grouped by root cause.
pub fn survey(view: &View, addressing: &Addressing) -> Survey {
    let unread = view.known(|| {
        let of_machines = view.total::<Machine>() + view.total::<BareMetalHost>() + view.total::<Node>();
        of_machines + view.total::<MachineConfigPool>() + view.total::<Pod>()
    });
    let missing = unread.err().map(|unknown| unknown::missing(view, &unknown));
    Survey::new(&explain_waiting(view), missing, addressing)
}

/// Explains every waiting object. `why` without an object's name, `status` and the dashboard all show exactly these.
pub fn explain_waiting(view: &View) -> Vec<Explanation> {
    let is_troubled =
        |it: &&Machine| it.is_deleting() || deletion::node_of(view, it).is_none_or(|node| !node.is_ready());
    let machines = view.all::<Machine>().into_iter().filter(is_troubled).map(ObjectId::of);
    let pods = view.all::<Pod>().into_iter().filter(|pod| !pod.is_ready() && !pod.is_finished()).map(ObjectId::of);
    let pools = view.all::<MachineConfigPool>().into_iter().filter(|pool| !pool.is_updated()).map(ObjectId::of);
    let with_reasons = chain(reasons::all(view), isolation::all(view)).map(|(object, _)| object);
    let troubled =
        chain!(machines, with_reasons, pools, pods, storage::all(view), workloads::troubled(view), unserved::all(view))
            .unique();
    troubled.filter_map(|object| explain(view, &object)).filter(|it| it.waits().next().is_some()).collect()
}

/// Explains one object. Returns `None` if there is no such object.
pub fn why_in(view: &View, Subject { kind, namespace, name }: &Subject) -> Option<Explanation> {
    let at = |namespace: &str| ObjectId { kind: kind.kind(), key: ObjectKey::new(namespace, name) };
    let elsewhere = || {
        let objects = match kind {
            SubjectKind::Host => view.all::<BareMetalHost>().into_iter().map(ObjectId::of).collect(),
            SubjectKind::Machine => unserved::all(view),
            _ => Vec::new(),
        };
        objects.into_iter().find(|object| object.key.name == *name && namespace.is_none())
    };
    let usual = [namespace.as_deref().unwrap_or(NAMESPACE), ""].map(at);
    usual.iter().find_map(|object| explain(view, object)).or_else(|| explain(view, &elsewhere()?))
}

/// Explains why it is unknown whether the object exists. Returns `None` if its kind and namespace were listed in full.
pub fn unknown_in(view: &View, Subject { kind, namespace, .. }: &Subject) -> Option<Reason> {
    if namespace.is_none() && kind.is_in_any_namespace() {
        let gap = Gap { kind: kind.kind(), namespace: None };
        return (!view.coverage(&gap.kind).is_complete()).then(|| unknown::missing(view, &gap.into()));
    }
    let namespace = namespace.as_deref().unwrap_or(if kind.is_cluster_scoped() { "" } else { NAMESPACE });
    let gap = Gap { kind: kind.kind(), namespace: Some(namespace.to_owned()) };
    (!view.coverage(&gap.kind).includes(namespace)).then(|| unknown::missing(view, &gap.into()))
}

fn explain(view: &View, object: &ObjectId) -> Option<Explanation> {
    let (explanation, unknown) = view.trace(|| by_kind(view, object));
    Some(
        unknown::vetted(view, explanation?, &unknown)
            .map_waits(|reason| causes::follow(view, object, reason))
            .without_repeats(),
    )
}

fn by_kind(view: &View, object @ ObjectId { kind, key }: &ObjectId) -> Option<Explanation> {
    // An undecodable object is handled first, since the cache may hold an older version of it, which would mislead.
    if let Some(unreadable) = view.unreadable().find(|it| it.object == *object) {
        return Some(objects::unreadable(unreadable));
    }
    let explanation = match kind.name.parse().ok().filter(|known: &SubjectKind| known.kind() == *kind) {
        Some(SubjectKind::Machine) if key.namespace != NAMESPACE => unserved::explain(view, key)?,
        Some(SubjectKind::Machine) => objects::machine(view, view.get(key)?),
        Some(SubjectKind::MachineSet) => {
            view.get(key).map(|set| autoscaling::of_set(view, set, objects::machine_set(view, set)))?
        }
        Some(SubjectKind::Host) => objects::host(view, view.get(key)?),
        Some(SubjectKind::Node) => objects::node(view, view.get::<Node>(key)?),
        Some(SubjectKind::Pod) => autoscaling::of_pod(view, pods::pod(view, view.get(key)?)),
        Some(SubjectKind::Claim) => storage::claim(view, view.get(key)?),
        Some(SubjectKind::Attachment) => storage::attachment(view, view.get(key)?),
        Some(SubjectKind::Pool) => pools::pool(view, view.get(key)?),
        Some(SubjectKind::Profile) => pools::profile(view, view.get(key)?),
        Some(SubjectKind::ClusterAutoscaler) => autoscaling::cluster_autoscaler(view, view.get(key)?),
        Some(SubjectKind::MachineAutoscaler) => autoscaling::machine_autoscaler(view, view.get(key)?),
        Some(SubjectKind::ClusterVersion) => lifecycle::cluster_version(view, view.get(key)?),
        Some(
            SubjectKind::ClusterOperator
            | SubjectKind::Subscription
            | SubjectKind::InstallPlan
            | SubjectKind::Csv
            | SubjectKind::Certificate,
        ) => lifecycle::explain(view, object)?,
        Some(SubjectKind::Namespace) if let Some(namespace) = view.get(key) => workloads::namespace(view, namespace),
        _ if let Some(workload) = workloads::explain(view, object) => autoscaling::of_pod(view, workload),
        _ => objects::other(view, object.clone())?,
    };
    Some(explanation)
}
