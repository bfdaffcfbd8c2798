//! Finds the release that `spec.desiredUpdate` asks for, and checks upstream's preconditions for it.

use semver::Version;

use super::{
    upgradeable::{self, Objection},
    wait::Refusal,
};
use crate::{
    api::{ClusterVersionStatus, DesiredUpdate, UpdateRequest},
    engine::View,
    model::openshift::{OpenShift, has_same_minor, release_image},
};

/// A release that has passed its checks, or was forced through them.
#[derive(Debug, PartialEq)]
pub struct Accepted {
    pub release: Version,
    pub image: String,
    pub is_verified: bool,
    /// The failed checks that `force` has overridden.
    pub risks: Vec<Refusal>,
}

/// Returns the one update that is offered to a cluster at the release `current`: the first release of the next minor
/// version, provided that the cluster's channel is that version's channel.
pub fn available(request: &UpdateRequest, current: &Version) -> Option<Version> {
    let next = OpenShift::of_release(current)?.next()?;
    request.channel.ends_with(&format!("-{next}")).then(|| next.first_release())
}

/// Judges the request. Returns `None` if it asks for nothing, or for the release that the cluster has accepted already.
pub fn judge(
    view: &View,
    request: &UpdateRequest,
    status: &ClusterVersionStatus,
    current: &Version,
) -> Option<Result<Accepted, Refusal>> {
    let update = request.desired_update.as_ref().filter(|it| !it.image.is_empty() || !it.version.is_empty())?;
    let is_accepted = match update.image.as_str() {
        "" => update.version == status.desired.version,
        image => image == status.desired.image,
    };
    (!is_accepted).then(|| {
        let (release, image) = identify(update, request, status, current)?;
        OpenShift::of_release(&release).ok_or_else(|| Refusal::Unknown(release.clone()))?;
        // No signature is really checked. An image that is named by its digest is assumed to be one of Red Hat's signed
        // release images, so it counts as verified.
        let is_verified = image == release_image(&release) || image.contains("@sha256:");
        let unverified = (!is_verified).then(|| Refusal::Unverified(image.clone()));
        let risks =
            Vec::from_iter(unverified.into_iter().chain(preconditions(view, request, status, current, &release)));
        match risks.first() {
            Some(first) if !update.force => Err(first.clone()),
            _ => Ok(Accepted { release, image, is_verified, risks }),
        }
    })
}

/// Returns the release and the image that `update` asks for. No image is pulled, so an image's release is read from its
/// tag. An image without a version in its tag counts as the next patch release.
fn identify(
    update: &DesiredUpdate,
    request: &UpdateRequest,
    status: &ClusterVersionStatus,
    current: &Version,
) -> Result<(Version, String), Refusal> {
    let stated = update.version.parse::<Version>().ok();
    if update.image.is_empty() {
        let offered = available(request, current).filter(|it| Some(it) == stated.as_ref()).map(|it| release_image(&it));
        let earlier = status.history.iter().find(|it| it.version == update.version).map(|it| it.image.clone());
        return stated.zip(offered.or(earlier)).ok_or_else(|| Refusal::Unlisted(update.version.clone()));
    }
    // A tag such as `4.21.5-x86_64` ends in the architecture.
    let tagged = || update.image.rsplit(':').next()?.split('-').next()?.parse().ok();
    let next_patch = || Version::new(current.major, current.minor, current.patch + 1);
    Ok((stated.or_else(tagged).unwrap_or_else(next_patch), update.image.clone()))
}

fn preconditions(
    view: &View,
    request: &UpdateRequest,
    status: &ClusterVersionStatus,
    current: &Version,
    target: &Version,
) -> impl Iterator<Item = Refusal> {
    let not_upgradeable = match has_same_minor(current, target) || target < current {
        true => upgradeable::to_any_upgrade(request),
        false => upgradeable::to_minor_upgrade(view, request, status.is_updating()),
    };
    [("ClusterVersionRollback", rollback(status, current, target)), ("ClusterVersionUpgradeable", not_upgradeable)]
        .into_iter()
        .filter_map(|(name, objection)| Some(Refusal::Precondition { name, objection: Box::new(objection?) }))
}

/// A cluster may go back only to its previous release, and only within one minor version.
fn rollback(status: &ClusterVersionStatus, current: &Version, target: &Version) -> Option<Objection> {
    let detail = match status.history.get(1) {
        _ if target >= current => return None,
        None => ", and the cluster has no previous Semantic Version".to_owned(),
        Some(previous) if previous.version != target.to_string() => format!(
            ", and the only supported rollback is to the cluster's previous version {} ({})",
            previous.version, previous.image
        ),
        Some(_) if has_same_minor(current, target) => return None,
        Some(_) => {
            " and matches the cluster's previous version, but rollbacks that change major or minor versions are \
                    not recommended"
                .to_owned()
        }
    };
    Some(Objection::new("LowDesiredVersion", format!("{target} is less than the current target {current}{detail}")))
}
