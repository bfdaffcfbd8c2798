//! Provisions a volume for each PersistentVolumeClaim that uses the emulated CSI driver, expands the volume on request,
//! and deletes it once it is released.

use std::convert::Infallible;

use k8s_openapi::{
    api::{
        core::v1::{ConfigMap, Node, PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec},
        storage::v1::StorageClass,
    },
    apimachinery::pkg::api::resource::Quantity,
};
use kube::Resource;
use serde_json::json;

use crate::{
    api::meta::Meta,
    controllers::links::volumes,
    engine::{Effect, Event, ObjectId, Plan, View},
    model::{
        Settings,
        quantity::parse_millis,
        reason::{Code, Explain, Reason, Remedy},
        storage::{
            DEFAULT_CLASS, DRIVER, HOSTNAME_LABEL, INSTANCE_LABEL, LOCAL_CLASS, LOCAL_PARAMETER, VolumeExt,
            is_single_writer,
        },
    },
};

/// The controller manager and the scheduler ask for a volume through these two annotations on a claim.
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// A volume with the reclaim policy `Delete` has this finalizer, so that the policy is carried out even if the volume
/// is deleted before its claim.
const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
const SIZE: &str = "storage";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Wait {
    #[error("nothing makes a volume for it, since the cluster was started without --storage")]
    NoStorage,
    #[error("failed to provision volume with StorageClass {class:?}: {cause}")]
    Unsupported { class: String, cause: &'static str },
}

impl Explain for Wait {
    fn explain(&self, _: &ObjectId) -> Reason {
        match self {
            Self::NoStorage => Reason::new(Code::NoStorage, self).with_remedy(Remedy::AddStorage),
            Self::Unsupported { .. } => Reason::new(Code::InvalidSpec, self),
        }
    }
}

pub fn plan_claim(view: &View, claim: &PersistentVolumeClaim) -> Plan<Wait> {
    let Some(spec) = claim.spec.as_ref().filter(|_| !claim.is_deleting()) else { return Plan::idle() };
    let is_bound = spec.volume_name.as_ref().is_some_and(|name| !name.is_empty());
    match (view.settings().has_storage, is_bound) {
        (true, true) => Plan::of(expand(view, claim, spec)),
        (true, false) => provision(view, claim, spec),
        (false, true) => Plan::idle(),
        (false, false) => {
            let would_be_ours =
                spec.storage_class_name.as_deref().is_none_or(|it| [DEFAULT_CLASS, LOCAL_CLASS].contains(&it));
            let is_emulated = view.get::<ConfigMap>(&Settings::key()).is_some();
            if would_be_ours && is_emulated { Plan::wait(Wait::NoStorage) } else { Plan::idle() }
        }
    }
}

fn provision(view: &View, claim: &PersistentVolumeClaim, spec: &PersistentVolumeClaimSpec) -> Plan<Wait> {
    let name = format!("pvc-{}", claim.id());
    let class = spec.storage_class_name.as_ref().and_then(|class| view.named::<StorageClass>(class));
    let is_due = claim.annotation(PROVISIONER) == Some(DRIVER) && view.named::<PersistentVolume>(&name).is_none();
    let Some(class) = class.filter(|_| is_due) else { return Plan::idle() };
    let is_local = class.parameters.as_ref().and_then(|it| it.get(LOCAL_PARAMETER)).is_some_and(|it| it == "true");
    if let Some(cause) = objection(spec, is_local, class) {
        let wait = Wait::Unsupported { class: class.short_name().to_owned(), cause };
        return Plan::wait(wait.clone()).reporting(Event::warning(claim, "ProvisioningFailed", wait));
    }

    let mut volume = json!({
        "metadata": {"name": name, "annotations": {PROVISIONED_BY: DRIVER}},
        "spec": {
            "accessModes": spec.access_modes,
            "capacity": {SIZE: requested(spec)},
            "claimRef": claim.object_ref(&()),
            "csi": {"driver": DRIVER, "volumeHandle": name},
            "mountOptions": class.mount_options,
            "persistentVolumeReclaimPolicy": class.reclaim_policy,
            "storageClassName": class.short_name(),
            "volumeMode": spec.volume_mode,
        },
    });
    if is_local {
        let Some(selected) = claim.annotation(SELECTED_NODE) else { return Plan::idle() };
        let node = view.named::<Node>(selected).filter(|node| node.label(INSTANCE_LABEL).is_some());
        let Some(node) = node else {
            // The Node that the scheduler selected is gone or lacks `INSTANCE_LABEL`, so a local volume cannot be tied
            // to it. Removing the claim's annotation `SELECTED_NODE` makes the scheduler choose again.
            let give_back = || Effect::patch(claim, |claim| claim.remove_annotation(SELECTED_NODE));
            return Plan::of(
                view.confirm::<Node>(&ObjectId::named::<Node>(selected).key, claim.id()).or_else(give_back),
            );
        };
        let same = [HOSTNAME_LABEL, INSTANCE_LABEL]
            .map(|key| Some(json!({"key": key, "operator": "In", "values": [node.label(key)?]})));
        let same = Vec::from_iter(same.into_iter().flatten());
        volume["spec"]["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": same}]}});
    }
    let mut volume: PersistentVolume = crate::model::json::decode(&volume).expect("it is a PersistentVolume");
    if volume.is_deleted_on_release() {
        volume.add_finalizer(FINALIZER);
    }
    let done = Event::normal(claim, "ProvisioningSucceeded", format!("Successfully provisioned volume {name}"));
    Plan::of(Effect::create(&volume).announcing(done).on_behalf_of(claim))
}

fn objection(spec: &PersistentVolumeClaimSpec, is_local: bool, class: &StorageClass) -> Option<&'static str> {
    let objections = [
        (spec.selector.is_some(), "claim Selector is not supported"),
        (spec.data_source_ref.is_some(), "the driver has neither snapshots nor clones"),
        (
            is_local && !is_single_writer(spec.access_modes.as_deref().unwrap_or_default()),
            "a local volume serves only one Node",
        ),
        (
            is_local && class.volume_binding_mode.as_deref() != Some("WaitForFirstConsumer"),
            "a local class needs the volumeBindingMode WaitForFirstConsumer",
        ),
    ];
    objections.into_iter().find_map(|(applies, cause)| applies.then_some(cause))
}

fn requested(spec: &PersistentVolumeClaimSpec) -> Option<&Quantity> {
    spec.resources.as_ref()?.requests.as_ref()?.get(SIZE)
}

/// Grows a claim's volume to the requested size, and then reports the new size on the claim.
fn expand(view: &View, claim: &PersistentVolumeClaim, spec: &PersistentVolumeClaimSpec) -> Option<Effect> {
    let is_ours = |volume: &&PersistentVolume| volume.handle().is_some_and(|(driver, _)| driver == DRIVER);
    let volume = volumes::volume_of_claim(view, &claim.key()).filter(is_ours)?;
    let (wanted, capacity) = (requested(spec)?, volume.spec.as_ref()?.capacity.as_ref()?);
    if parse_millis(&wanted.0).ok()? > parse_millis(&capacity.get(SIZE)?.0).ok()? {
        let grown = Some([(SIZE.to_owned(), wanted.clone())].into());
        return Some(Effect::patch(volume, |it| it.spec.get_or_insert_default().capacity = grown)?.on_behalf_of(claim));
    }
    let write = Effect::patch_status(claim, |it| it.status.get_or_insert_default().capacity = Some(capacity.clone()))?;
    Some(write.announcing(Event::normal(claim, "VolumeResizeSuccessful", "Resize volume succeeded")))
}

/// Carries out a volume's reclaim policy, and keeps its finalizer in step with that policy.
pub fn plan_volume(view: &View, volume: &PersistentVolume) -> Plan<Infallible> {
    if volume.annotation(PROVISIONED_BY) != Some(DRIVER) {
        return Plan::idle();
    }
    let let_go = || Effect::patch(volume, |it| it.remove_finalizer(FINALIZER));
    Plan::of(match volume.phase() {
        _ if !volume.is_deleted_on_release() => let_go(),
        "Bound" if !volume.is_deleting() => Effect::patch(volume, |it| it.add_finalizer(FINALIZER)),
        "Released" if volumes::attachments_of(view, volume).is_empty() => {
            if volume.is_deleting() {
                let_go()
            } else {
                Some(Effect::delete_unchanged(volume))
            }
        }
        _ => None,
    })
}
