//! Finds the objects that stand in the way of an install. There is no I/O here.
//!
//! OLM overwrites any existing object that has the name of one of a bundle's objects. `install` is more careful. If the
//! existing object belongs to the user or to another package, it must already match the bundle's manifest, or the
//! install is refused.

use kube::{ResourceExt, api::DynamicObject};

use crate::{
    api::crds,
    cluster::manifests::{Identity, Manifest, read},
    model::olm::marks::{self, Owner, Stamp},
};

/// An object of the bundle, with the existing object of its name and the result of a dry run.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub manifest: Manifest,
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

/// Returns every reason why the package `own` cannot install the objects in `wanted`. `others` are the other packages
/// that are installed.
pub fn find(own: &Owner, others: &[Owner], wanted: &[Wanted]) -> Vec<Obstacle> {
    match others.iter().find(|other| other.label() == own.label()) {
        Some(other) => vec![Obstacle::SameLabel { package: other.package.clone(), label: own.label() }],
        None => wanted.iter().filter_map(|it| to_object(own, it)).collect(),
    }
}

fn to_object(own: &Owner, Wanted { manifest, existing, dry_run }: &Wanted) -> Option<Obstacle> {
    let refusal = match dry_run {
        DryRun::Refused(cause) => Some(Obstacle::Invalid { manifest: manifest.to_string(), cause: cause.clone() }),
        DryRun::Accepted(_) | DryRun::Impossible => None,
    };
    let Some(existing) = existing else { return refusal };

    let identity = manifest.identity();
    let object = Identity { namespace: existing.namespace(), ..identity.clone() }.to_string();
    let is_deployment = identity.kind == "Deployment";
    let unchanged = match dry_run {
        DryRun::Accepted(applied) => Some(applied).filter(|applied| applied.data == existing.data),
        DryRun::Refused(_) | DryRun::Impossible => None,
    };
    let other = Stamp::all_on(&existing.metadata).find(|it| !it.is_borrowed && it.owner.label() != own.label());
    match other.map(|stamp| stamp.owner.package) {
        _ if existing.metadata.deletion_timestamp.is_some() => Some(Obstacle::Terminating { object }),
        Some(package) if is_deployment => Some(Obstacle::SharedDeployment { object, package }),
        Some(package) => unchanged.is_none().then_some(Obstacle::Contested { object, package }),
        None if own.has_labelled(&existing.metadata) || (identity.is_crd() && is_replaceable_crd(existing)) => refusal,
        None if !is_deployment && unchanged.is_some_and(|applied| has_same_metadata(applied, existing)) => None,
        None => Some(Obstacle::Foreign { object, label: own.label() }),
    }
}

/// Whether a bundle may overwrite this CRD. It may if an uninstalled bundle left the CRD behind, or if fauxmetal
/// installed the CRD as a stand-in for the real one.
fn is_replaceable_crd(crd: &DynamicObject) -> bool {
    crd.labels().keys().any(|key| marks::is_component_label(key))
        || read::crd(crd).is_ok_and(|crd| crds::owner::is_ours(&crd))
}

/// Whether two objects have the same labels and annotations, apart from OLM's labels, which say to which operator an
/// object belongs.
fn has_same_metadata(one: &DynamicObject, other: &DynamicObject) -> bool {
    let [ones, others] = [one, other].map(|it| it.labels().iter().filter(|(key, _)| !marks::is_owner_label(key)));
    ones.eq(others) && one.annotations() == other.annotations()
}

#[cfg(test)]
mod tests;
