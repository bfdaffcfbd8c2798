//! What the planners are waiting for, in their own words. It only reads, and needs no running emulator.
//!
//! [`reasons`] asks the planners about one object. [`objects`], [`deletion`] and [`pools`] follow the chain from
//! there to the objects that it waits for, which gives an [`Explanation`]. Only [`Answer`] turns that into output.

mod answer;
mod autoscaling;
mod command;
mod deletion;
mod explanation;
mod objects;
mod pods;
mod pools;
mod reasons;
mod storage;
mod subject;

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Secret};
use kube::{Api, Client, api::ListParams};
use serde::Serialize;

pub use self::{
    answer::Answer,
    explanation::Explanation,
    pods::deployment_waits,
    subject::{Subject, SubjectKind},
};
use crate::{
    api::{
        BareMetalHost, Machine, NAMESPACE,
        meta::{Meta, ObjectKey},
        reason::Code,
    },
    controllers,
    engine::{ObjectId, Snapshot, View, Watch},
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
    controllers::watches().into_iter().chain(controllers::own_cluster_watches()).collect()
}

/// Everything in the cluster that is waiting.
pub async fn waiting(client: &Client) -> kube::Result<Vec<Waiting>> {
    Ok(waiting_in(&Snapshot::take(client, &watches()).await?.view(Timestamp::now())))
}

pub fn waiting_in(view: &View) -> Vec<Waiting> {
    // A deletion's blocker may be one of the refusals.
    let waits = reasons::all(view).unique_by(|(object, reason)| (object.clone(), reason.root_cause().message.clone()));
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

/// None if there is no such object.
pub async fn why(client: &Client, subject: &Subject) -> kube::Result<Option<Explanation>> {
    let mut watches = watches();
    // Whoever looks into a real cluster's stuck Machine may have no right to its Secrets, and needs none.
    if subject.kind == SubjectKind::Machine {
        match Api::<Machine>::namespaced(client.clone(), NAMESPACE).get_metadata_opt(&subject.name).await? {
            None => return Ok(machine_elsewhere(client, &subject.name).await),
            Some(machine) if machine.is_deleting() => watches.retain(|watch| !watch.kind.is::<Secret>()),
            Some(_) => {}
        }
    }
    Ok(why_in(&Snapshot::take(client, &watches).await?.view(Timestamp::now()), subject))
}

/// A user who may not list other namespaces is simply told that there is no such Machine.
async fn machine_elsewhere(client: &Client, name: &str) -> Option<Explanation> {
    let named = ListParams::default().fields(&format!("metadata.name={name}"));
    let found = Api::<Machine>::all(client.clone()).list_metadata(&named).await.ok()?;
    found
        .items
        .into_iter()
        .next()
        .map(|found| objects::machine_elsewhere(&Machine { metadata: found.metadata, ..Machine::default() }))
}

pub fn why_in(view: &View, subject: &Subject) -> Option<Explanation> {
    let Subject { kind, namespace, name } = subject;
    // The cache may hold an older version of such an object, which would mislead.
    if let Some(unreadable) = view.unreadable().find(|it| it.object.kind == kind.kind() && it.object.key.name == *name)
    {
        return Some(objects::unreadable(unreadable));
    }
    let key = ObjectKey::new(NAMESPACE, name);
    Some(match kind {
        SubjectKind::Machine => objects::machine(view, view.get(&key)?),
        SubjectKind::MachineSet => {
            let set = view.get(&key)?;
            autoscaling::of_set(view, set, objects::machine_set(view, set))
        }
        SubjectKind::Host => {
            let elsewhere = || view.all::<BareMetalHost>().into_iter().find(|host| host.short_name() == name);
            objects::host(view, view.get(&key).or_else(elsewhere)?)
        }
        SubjectKind::Node => objects::node(view, view.named::<Node>(name)?),
        SubjectKind::Pod => {
            let pod = view.get(&ObjectKey::new(namespace.as_deref().unwrap_or(NAMESPACE), name))?;
            autoscaling::of_pod(view, pods::pod(view, pod))
        }
        SubjectKind::Claim => storage::claim(view, view.get(&ObjectKey::new(namespace.as_deref()?, name))?),
        SubjectKind::Attachment => storage::attachment(view, view.named(name)?),
        SubjectKind::Pool => pools::pool(view, view.named(name)?),
        SubjectKind::Profile => pools::profile(view, view.named(name)?),
        SubjectKind::HealthCheck | SubjectKind::Remediation => {
            objects::other(view, ObjectId { kind: kind.kind(), key })?
        }
        SubjectKind::ClusterAutoscaler => autoscaling::cluster_autoscaler(view, view.named(name)?),
        SubjectKind::MachineAutoscaler => autoscaling::machine_autoscaler(view, view.get(&key)?),
        SubjectKind::Fault | SubjectKind::KubeletConfig | SubjectKind::ContainerRuntimeConfig => {
            objects::other(view, ObjectId { kind: kind.kind(), key: ObjectKey::cluster(name) })?
        }
    })
}
