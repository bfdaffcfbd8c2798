//! The command `why`, which explains what objects are waiting for. It only reads, and needs no running emulator.
//!
//! [`reasons`] asks the planners about one object, or asks [`upstream`] in a cluster with the real controllers.
//! [`objects`], [`deletion`] and similar modules add the other objects that this object waits for, and [`causes`]
//! follows each wait to its root cause. The result is an [`Explanation`], which only [`Answer`] and [`Survey`] turn
//! into output.

mod answer;
mod autoscaling;
mod causes;
mod command;
mod crashes;
mod deletion;
mod explanation;
mod holds;
mod isolation;
mod objects;
mod pods;
mod pools;
mod reasons;
mod storage;
mod subject;
mod survey;
mod unknown;
mod upstream;

use itertools::{Itertools, chain};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Event, Node, Pod};
use serde::Serialize;

pub use self::{
    answer::Answer,
    command::Addressing,
    explanation::Explanation,
    pods::deployment_waits,
    subject::{Subject, SubjectKind},
    survey::{Survey, root_statement},
};
use crate::{
    api::{
        BareMetalHost, Machine, MachineConfigPool, NAMESPACE,
        meta::{Meta, ObjectKey},
    },
    controllers::registry,
    engine::{ObjectId, Snapshot, Source, View, Watch},
    model::{
        node::NodeExt,
        pod::PodExt,
        reason::{Code, Reason},
        settings::SETTINGS_NAMESPACE,
    },
};

/// An object that is waiting.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Waiting {
    pub kind: String,
    pub name: String,
    pub reason: String,
    pub code: Code,
    pub objects: Vec<ObjectId>,
    pub since: Option<Timestamp>,
}

/// The kinds that explanations read.
pub fn watches() -> Vec<Watch> {
    // Only fauxmetal's own ConfigMaps are read. If a pod waits for any other ConfigMap, the pod's status says so.
    let narrow = |watch: Watch| if watch.kind.is::<ConfigMap>() { watch.within(SETTINGS_NAMESPACE) } else { watch };
    let of_planners = registry::watches_for_why().into_iter().map(narrow);
    of_planners.chain([Watch::of::<Event>().within(NAMESPACE)]).collect()
}

/// Lists the objects that `why` reads. An emulated cluster may have very many Events, so Events are listed only if some
/// pods are unknown or the cluster runs OpenShift's real controllers.
pub async fn snapshot(source: &Source) -> kube::Result<Snapshot> {
    let watches = Watch::merge(chain(watches(), isolation::watches()));
    let without_events = watches.iter().filter(|watch| !watch.kind.is::<Event>()).cloned().collect_vec();
    let snapshot = Snapshot::take(source, &without_events).await?;
    let is_enough = {
        let view = snapshot.view(source.now());
        upstream::is_emulated(&view) && view.sees::<Pod>()
    };
    if is_enough { Ok(snapshot) } else { Snapshot::take(source, &watches).await }
}

/// Lists every waiting object, with its direct reason rather than the root cause.
pub fn waiting_in(view: &View) -> Vec<Waiting> {
    // A real cluster's deletions are explained separately, since no planner reports on them.
    let deleting =
        view.all::<Machine>().into_iter().filter(|machine| machine.is_deleting() && !upstream::is_emulated(view));
    let deleting = deleting
        .filter_map(|it| Some((ObjectId::of(it), deletion::explain(view, it).into_waits().into_iter().next()?)));
    // Duplicates are dropped, since a refused request may also be reported as a deletion's blocker.
    let waits = reasons::all(view)
        .chain(deleting)
        .chain(isolation::all(view))
        .unique_by(|(object, reason)| (object.clone(), reason.root_cause().message.clone()));
    let waiting = waits.map(|(ObjectId { kind, key }, reason)| Waiting {
        kind: kind.name.into_owned(),
        name: key.name,
        reason: reason.message,
        code: reason.code,
        objects: reason.objects,
        since: reason.since,
    });
    waiting.collect()
}

/// Explains every waiting object, grouped by root cause.
pub fn survey(view: &View, addressing: &Addressing) -> Survey {
    let is_troubled =
        |it: &&Machine| it.is_deleting() || deletion::node_of(view, it).is_none_or(|node| !node.is_ready());
    let machines = view.all::<Machine>().into_iter().filter(is_troubled).map(ObjectId::of);
    let pods = view.all::<Pod>().into_iter().filter(|pod| !pod.is_ready() && !pod.is_finished()).map(ObjectId::of);
    let pools = view.all::<MachineConfigPool>().into_iter().filter(|pool| !pool.is_updated()).map(ObjectId::of);
    let with_reasons = chain(reasons::all(view), isolation::all(view)).map(|(object, _)| object);
    let troubled = chain!(machines, with_reasons, pools, pods).unique();
    Survey::new(&troubled.filter_map(|object| explain(view, &object)).collect_vec(), addressing)
}

/// Explains one object. Returns `None` if there is no such object.
pub fn why_in(view: &View, Subject { kind, namespace, name }: &Subject) -> Option<Explanation> {
    let at = |namespace: &str| ObjectId { kind: kind.kind(), key: ObjectKey::new(namespace, name) };
    let hosts = || view.all::<BareMetalHost>().into_iter().filter(|_| *kind == SubjectKind::Host);
    let elsewhere = || hosts().find(|host| host.short_name() == name).map(ObjectId::of);
    let usual = [namespace.as_deref().unwrap_or(NAMESPACE), ""].map(at);
    usual.iter().find_map(|object| explain(view, object)).or_else(|| explain(view, &elsewhere()?))
}

/// Explains why it is unknown whether the object exists. Returns `None` if its kind and namespace were listed in full.
pub fn unknown_in(view: &View, Subject { kind, namespace, .. }: &Subject) -> Option<Reason> {
    let namespace = namespace.as_deref().unwrap_or(if kind.is_cluster_scoped() { "" } else { NAMESPACE });
    (!view.coverage(&kind.kind()).includes(namespace)).then(|| unknown::objects(view, &kind.kind(), namespace))
}

/// Explains a Machine of this name outside the Machine API's namespace. Returns `None` if there is no such Machine, or
/// if the user may not list other namespaces.
pub async fn machine_elsewhere(source: &Source, name: &str) -> Option<Explanation> {
    let machines = source.list(&Watch::of::<Machine>()).await.ok()?.items;
    Some(objects::machine_elsewhere(&machines.iter().find(|it| it.short_name() == name)?.decode().ok()?))
}

fn explain(view: &View, object @ ObjectId { kind, key }: &ObjectId) -> Option<Explanation> {
    // An undecodable object is handled first, since the cache may hold an older version of it, which would mislead.
    if let Some(unreadable) = view.unreadable().find(|it| it.object == *object) {
        return Some(objects::unreadable(unreadable));
    }
    let explanation = match kind.name.parse().ok().filter(|known: &SubjectKind| known.kind() == *kind) {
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
        _ => objects::other(view, object.clone())?,
    };
    Some(explanation.map_waits(|reason| causes::follow(view, object, reason)))
}
