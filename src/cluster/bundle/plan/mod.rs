//! Decides what an install or an uninstall writes and deletes. There is no I/O here.
//!
//! An object is changed or deleted only if its labels name the package as an owner. If an object of the bundle already
//! exists without such a label, it must match the bundle's manifest. If other bundles own the existing object, the
//! package becomes one more owner. If the user made it, the package uses it and never owns it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
};

use itertools::{Itertools, chain};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::{ResourceExt, api::DynamicObject};
use serde::Serialize;

use super::owner::{self, Owner};
use crate::{
    api::crds,
    cluster::manifests::{Identity, Manifest, read},
};

/// An object of the bundle, with the existing object of its name and the result of a dry run.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub manifest: Manifest,
    /// The object of the same name that the cluster has now, if any.
    pub existing: Option<DynamicObject>,
    pub dry_run: DryRun,
}

/// The API server's answer to a dry run of a manifest.
#[derive(Clone, Debug)]
pub enum DryRun {
    Accepted(Box<DynamicObject>),
    Refused(String),
    /// The object's CRD comes with the bundle, so the API server cannot judge it yet.
    Impossible,
}

/// An object that an installed package's inventory lists, and that exists in the cluster.
#[derive(Clone, Debug)]
pub struct Listed {
    /// The identity has a namespace only if the object has one.
    pub identity: Identity,
    pub object: DynamicObject,
}

/// One write to the cluster. A step's UID is sent as a precondition, so that the write cannot hit another object of the
/// same name.
#[derive(Clone, Debug)]
pub enum Step {
    Create(Manifest),
    Update {
        manifest: Manifest,
        uid: Option<String>,
    },
    /// Removes this package as an owner of a shared object, which stays for its other owners.
    Disown {
        object: Identity,
        metadata: MetadataChange,
    },
    /// Turns off a CRD's conversion webhook. Otherwise the CRD's objects could be neither read nor deleted once the
    /// webhook's server is gone.
    StopConversion {
        crd: Identity,
        uid: Option<String>,
    },
    Delete {
        object: Identity,
        uid: Option<String>,
    },
}

/// The metadata of a merge patch. `ObjectMeta` would not do, since it cannot express the `null` that removes a label.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MetadataChange {
    pub uid: Option<String>,
    pub labels: BTreeMap<String, Option<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub managed_fields: Vec<ManagedFieldsEntry>,
}

/// Why a bundle cannot be installed.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error(
        "{object} exists, differs from the bundle's, and is no installed bundle's; \
         delete it, or let the bundle take it over by giving it the label {label}="
    )]
    Foreign { object: String, label: String },
    #[error("{object} belongs to {package}, which has it differently; uninstall {package} first")]
    Contested { object: String, package: String },
    #[error("{object} runs {package}, and two operators cannot share it; install one of them in another namespace")]
    SharedDeployment { object: String, package: String },
    #[error("{object} is still being deleted; wait until it is gone")]
    Terminating { object: String },
    #[error("the API server refuses {manifest}: {cause}")]
    Invalid { manifest: String, cause: String },
    #[error("its objects could not be told from those of {package}, since both would have the label {label}")]
    SameLabel { package: String, label: String },
}

/// The package that is being installed or uninstalled, and the others that are installed.
#[derive(Clone, Debug)]
pub struct Packages {
    pub own: Owner,
    pub others: Vec<Owner>,
}

impl Packages {
    /// Plans an install or an upgrade. `wanted` holds the new bundle's objects, and `listed` the objects of the
    /// installed version, if there is one.
    pub fn plan_install(&self, wanted: &[Wanted], listed: &[Listed]) -> Result<Vec<Step>, Vec<Obstacle>> {
        let label = self.own.label();
        if let Some(other) = self.others.iter().find(|other| other.label() == label) {
            return Err(vec![Obstacle::SameLabel { package: other.package.clone(), label }]);
        }
        let in_order = wanted.iter().sorted_by_key(|it| it.manifest.stage());
        let (writes, obstacles): (Vec<_>, Vec<_>) = in_order.map(|it| self.claim(it)).partition_result();
        if !obstacles.is_empty() {
            return Err(obstacles);
        }
        let kept: HashSet<_> = wanted.iter().filter_map(|it| it.existing.as_ref()).map(ResourceExt::uid).collect();
        let is_dropped = |it: &&Listed| !kept.contains(&it.object.uid());
        Ok(chain(writes.into_iter().flatten(), self.plan_uninstall(listed.iter().filter(is_dropped))).collect())
    }

    /// Plans the steps that delete or disown the package's objects. Conversion webhooks are turned off first, and the
    /// other objects follow in the reverse of the order in which they are applied.
    pub fn plan_uninstall<'a>(&self, listed: impl IntoIterator<Item = &'a Listed>) -> Vec<Step> {
        let owned = listed.into_iter().filter(|it| self.own.owns(&it.object));
        let in_order = owned.sorted_by_key(|it| (!it.identity.is_crd(), Reverse(it.identity.stage())));
        in_order.filter_map(|it| self.release(it)).collect()
    }

    /// Returns the step that makes the package an owner of an object, or `None` if the object is the user's and already
    /// matches.
    fn claim(&self, Wanted { manifest, existing, dry_run }: &Wanted) -> Result<Option<Step>, Obstacle> {
        let unless_refused = |step| match dry_run {
            DryRun::Refused(cause) => Err(Obstacle::Invalid { manifest: manifest.to_string(), cause: cause.clone() }),
            DryRun::Accepted(_) | DryRun::Impossible => Ok(Some(step)),
        };
        let Some(existing) = existing else { return unless_refused(Step::Create(manifest.clone())) };

        let (identity, uid) = (manifest.identity(), existing.uid());
        let object = Identity { namespace: existing.namespace(), ..identity.clone() }.to_string();
        let is_deployment = identity.kind == "Deployment";
        let applied = match dry_run {
            DryRun::Accepted(applied) => Some(applied).filter(|applied| applied.data == existing.data),
            DryRun::Refused(_) | DryRun::Impossible => None,
        };
        match self.other_owner(existing).map(|other| other.package.clone()) {
            _ if existing.metadata.deletion_timestamp.is_some() => Err(Obstacle::Terminating { object }),
            Some(package) if is_deployment => Err(Obstacle::SharedDeployment { object, package }),
            Some(package) if applied.is_none() => Err(Obstacle::Contested { object, package }),
            Some(_) => Ok(Some(Step::Update { manifest: deferring_to(existing, manifest), uid })),
            None if self.own.owns(existing) || (identity.is_crd() && is_replaceable_crd(existing)) => {
                unless_refused(Step::Update { manifest: manifest.clone(), uid })
            }
            None if !is_deployment && applied.is_some_and(|applied| has_same_metadata(applied, existing)) => Ok(None),
            None => Err(Obstacle::Foreign { object, label: self.own.label() }),
        }
    }

    /// Returns the step that ends the package's ownership of an object, if a step is needed. As under OLM, a CRD
    /// outlasts its last owner, and keeps that owner's label.
    fn release(&self, Listed { identity, object }: &Listed) -> Option<Step> {
        let (identity, uid) = (identity.clone(), object.uid());
        match self.other_owner(object) {
            Some(heir) => {
                let of_heir = heir.csv_labels().into_iter().filter(|_| !identity.is_crd());
                let labels =
                    chain(of_heir.map(|(key, value)| (key, Some(value))), [(self.own.label(), None)]).collect();
                // This package's managedFields entry is removed too. Otherwise an upgrade of the remaining owner could
                // not remove the fields in that entry.
                let mut managed_fields = object.managed_fields().to_vec();
                managed_fields.retain(|entry| entry.manager != Some(self.own.field_manager()));
                Some(Step::Disown { object: identity, metadata: MetadataChange { uid, labels, managed_fields } })
            }
            None if identity.is_crd() => {
                let is_converted = conversion_namespace(object).is_some_and(|it| it == self.own.namespace);
                is_converted.then_some(Step::StopConversion { crd: identity, uid })
            }
            None => Some(Step::Delete { object: identity, uid }),
        }
    }

    fn other_owner(&self, object: &DynamicObject) -> Option<&Owner> {
        self.others.iter().find(|other| other.owns(object))
    }
}

/// Whether an uninstalled bundle left the CRD behind, or fauxmetal installed it as a stand-in for the real one.
fn is_replaceable_crd(crd: &DynamicObject) -> bool {
    owner::has_had_an_owner(crd) || read::crd(crd).is_ok_and(|crd| crds::owner::is_ours(&crd))
}

/// The namespace of the Service that converts a CRD's objects.
fn conversion_namespace(crd: &DynamicObject) -> Option<String> {
    Some(read::crd(crd).ok()?.spec.conversion?.webhook?.client_config?.service?.namespace)
}

/// Whether two objects have the same labels and annotations, apart from the labels that name owners.
fn has_same_metadata(one: &DynamicObject, other: &DynamicObject) -> bool {
    let [ones, others] = [one, other].map(|it| it.labels().iter().filter(|(key, _)| !owner::is_owner_label(key)));
    ones.eq(others) && one.annotations() == other.annotations()
}

/// Returns a copy of the manifest in which each label and annotation that `existing` has too takes its value from
/// `existing`. Labels that name owners are the exception. Bundles that ship the same role usually label it with their
/// own names, and this keeps the values of the bundle that was installed first.
fn deferring_to(existing: &DynamicObject, manifest: &Manifest) -> Manifest {
    let keep = |wanted: &mut BTreeMap<String, String>, present: &BTreeMap<String, String>| {
        for (key, value) in wanted.iter_mut().filter(|(key, _)| !owner::is_owner_label(key)) {
            if let Some(first) = present.get(key) {
                value.clone_from(first);
            }
        }
    };
    let mut manifest = manifest.clone();
    keep(manifest.object.labels_mut(), existing.labels());
    keep(manifest.object.annotations_mut(), existing.annotations());
    manifest
}

#[cfg(test)]
mod tests;
