//! Explains the Machines outside the Machine API's namespace, which no controller acts on.
//!
//! A snapshot stores these Machines under a separate kind, since the planners would otherwise count them among the
//! cluster's Machines.

use kube::{CustomResource, api::ObjectMeta};
use serde::{Deserialize, Serialize};

use super::{explanation::Explanation, holds};
use crate::{
    api::{
        Machine, NAMESPACE, keys,
        meta::{Meta, ObjectKey},
    },
    engine::{Kind, ObjectId, Snapshot, Source, View, Watch},
    model::reason::{Code, Reason},
};

/// A Machine outside the Machine API's namespace. `why` wraps it in the kind `UnservedMachine`, so that the planners do
/// not count it among the cluster's Machines. That kind exists only in `why`'s in-memory copy of the cluster's objects,
/// and no API server serves it.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(group = "fauxmetal.test", version = "v1alpha1", kind = "UnservedMachine", schema = "disabled")]
#[kube(namespaced, derive = "PartialEq")]
pub struct Unserved {
    machine: Machine,
}

/// Adds the Machines outside the Machine API's namespace to a snapshot. None are added if the user may not list other
/// namespaces.
pub async fn add(snapshot: &mut Snapshot, source: &Source) -> kube::Result<()> {
    let elsewhere = Watch::of::<Machine>().listing_only("metadata.namespace!=openshift-machine-api");
    let listed = source.list(&elsewhere).await?.items;
    let machines =
        listed.iter().filter(|it| it.key().namespace != NAMESPACE).filter_map(|it| it.decode::<Machine>().ok());
    for machine in machines {
        let ObjectKey { namespace, name } = machine.key();
        let metadata = ObjectMeta { namespace: Some(namespace), name: Some(name), ..ObjectMeta::default() };
        snapshot.put(UnservedMachine { metadata, spec: Unserved { machine } });
    }
    Ok(())
}

pub fn all(view: &View) -> Vec<ObjectId> {
    view.keys(&Kind::of::<UnservedMachine>()).map(ObjectId::keyed::<Machine>).collect()
}

pub fn explain(view: &View, key: &ObjectKey) -> Option<Explanation> {
    let machine = &view.get::<UnservedMachine>(key)?.spec.machine;
    let ours = holds::finalizers(machine, Code::MachineFinalizer, &[keys::MACHINE_FINALIZER.to_owned()]);
    let release = ours.into_iter().flat_map(|it| it.remedies).next().filter(|_| machine.is_deleting());
    let mut explanation = Explanation::new(ObjectId::of(machine), format!("is in the namespace {}", key.namespace));
    explanation.since = machine.deleted_at().or(Some(machine.created_at()));
    let message = format!("the Machine API serves only {NAMESPACE}, so nothing is done for it");
    explanation.add_waits([Reason::new(Code::NamespaceNotServed, message).with_remedy(release)]);
    Some(explanation)
}
