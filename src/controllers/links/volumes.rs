//! Finds which pods, claims, volumes and attachments belong together.

use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim, Pod},
    storage::v1::VolumeAttachment,
};

use crate::{
    api::meta::{Meta, ObjectKey},
    engine::{Index, View},
    model::{pod::PodExt, storage::claims_of},
};

const PODS_BY_CLAIM: Index<Pod, ObjectKey> =
    Index::new("claim", |pod| claims_of(pod).map(|(_, claim)| claim).filter(|_| !pod.is_finished()).collect());
const ATTACHMENTS_BY_VOLUME: Index<VolumeAttachment, String> =
    Index::new("volume", |attachment| Vec::from_iter(attachment.spec.source.persistent_volume_name.clone()));

/// Returns the volume that a claim is bound to, or `None` while the claim is missing or unbound.
pub fn volume_of_claim<'a>(view: &View<'a>, claim: &ObjectKey) -> Option<&'a PersistentVolume> {
    let claim = view.get::<PersistentVolumeClaim>(claim)?;
    claim.status.as_ref().filter(|status| status.phase.as_deref() == Some("Bound"))?;
    view.named(claim.spec.as_ref()?.volume_name.as_ref()?)
}

pub fn volume_of_attachment<'a>(view: &View<'a>, attachment: &VolumeAttachment) -> Option<&'a PersistentVolume> {
    view.named(attachment.spec.source.persistent_volume_name.as_ref()?)
}

pub fn attachments_of<'a>(view: &View<'a>, volume: &PersistentVolume) -> Vec<&'a VolumeAttachment> {
    view.find(&ATTACHMENTS_BY_VOLUME, &volume.short_name().to_owned())
}

/// Returns the unfinished pods that use this claim.
pub fn users_of<'a>(view: &View<'a>, claim: &ObjectKey) -> Vec<&'a Pod> {
    view.find_in(&claim.namespace, &PODS_BY_CLAIM, claim)
}
