//! Why a claim has no volume, or why a pod cannot use its claim's volume.

use itertools::{Itertools, chain};
use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod},
    storage::v1::{StorageClass, VolumeAttachment},
};

use super::{explanation::Explanation, reasons, unknown, upstream};
use crate::{
    api::{
        Machine,
        meta::{Meta, ObjectKey},
    },
    controllers::links::volumes,
    engine::{ObjectId, View},
    model::{
        node::NodeExt,
        pod::{PodExt, PodPhase},
        reason::{Code, Reason, Remedy},
        storage::{OUT_OF_SERVICE, VolumeExt, claims_of, is_single_writer},
    },
};

/// Lists every PersistentVolumeClaim and VolumeAttachment as a candidate for explaining. They cannot be filtered by
/// their status, since one whose status looks healthy may still be held up by a Node.
pub fn all(view: &View) -> Vec<ObjectId> {
    let claims = view.all::<PersistentVolumeClaim>().into_iter().map(ObjectId::of);
    claims.chain(view.all::<VolumeAttachment>().into_iter().map(ObjectId::of)).collect()
}

pub fn claim(view: &View, claim: &PersistentVolumeClaim) -> Explanation {
    let (id, key) = (ObjectId::of(claim), claim.key());
    let Some(volume) = volumes::volume_of_claim(view, &key) else {
        let mut explanation = Explanation { since: Some(claim.created_at()), ..Explanation::new(id, "is not bound") };
        explanation.add_waits(unknown::checked(view, || unbound(view, claim)));
        return explanation;
    };
    let (attachments, unknown) = view.trace(|| volumes::attachments_of(view, volume));
    let nodes = attachments.iter().filter(|it| is_attached(it)).map(|it| &it.spec.node_name).join(", ");
    let place = match nodes.as_str() {
        _ if !unknown.is_empty() => format!(", and {}", unknown::missing(view, &unknown).message),
        "" => ", which is attached to no Node".to_owned(),
        nodes => format!(", which is attached to Node {nodes}"),
    };
    let mut explanation = Explanation::new(id.clone(), format!("is bound to volume {}{place}", volume.short_name()));
    let users = view.among_known(|| volumes::users_of(view, &key)).into_iter().filter_map(|pod| pod.node_name());
    let waits = chain!(
        reasons::of(view, &id),
        unknown::checked(view, || stranded(view, &key, volume)),
        users.flat_map(|node| unknown::checked(view, || attaching(view, &key, volume, node))),
        attachments.into_iter().flat_map(|it| unknown::checked(view, || of_attachment(view, it))),
    );
    explanation.add_waits(waits.unique_by(|wait| wait.root_cause().message.clone()).collect_vec());
    explanation
}

pub fn attachment(view: &View, attachment: &VolumeAttachment) -> Explanation {
    let state = if is_attached(attachment) { "is attached to" } else { "is not attached to" };
    let mut explanation =
        Explanation::new(ObjectId::of(attachment), format!("{state} Node {}", attachment.spec.node_name));
    explanation.add_waits(unknown::checked(view, || of_attachment(view, attachment)));
    explanation
}

/// Lists the reasons why a pending pod's volumes are not ready.
///
/// The view may lack objects that this needs, for example because a dump omits them. Those objects could hold further
/// reasons, so the gaps are recorded in the view, where the caller's `View::trace` finds them.
pub fn of_pod(view: &View, pod: &Pod) -> Vec<Reason> {
    let of_claim = |key: &ObjectKey| {
        let id = ObjectId::keyed::<PersistentVolumeClaim>(key);
        let Some(claim) = view.get::<PersistentVolumeClaim>(key) else {
            return Some(
                Reason::new(Code::ClaimMissing, format!("its claim {} does not exist", key.name)).naming([id]),
            );
        };
        match volumes::volume_of_claim(view, key) {
            Some(volume) => stranded(view, key, volume).or_else(|| attaching(view, key, volume, pod.node_name()?)),
            None => unbound(view, claim).into_iter().next().map(|cause| {
                let message = format!("its claim {} is not bound: {}", key.name, cause.message);
                Reason::new(Code::ClaimUnbound, message).naming([id]).caused_by(cause)
            }),
        }
    };
    let stated = |(_, key): (&str, ObjectKey)| {
        let (reason, unknown) = view.trace(|| of_claim(&key));
        let reason = reason.and_then(|reason| unknown::stated(view, reason, &unknown));
        view.rest_on(unknown);
        reason
    };
    claims_of(pod).filter(|_| pod.phase() == PodPhase::Pending && !pod.is_deleting()).filter_map(stated).collect()
}

/// Explains why a claim is not bound. The result is empty if the claim merely waits for its first pod.
fn unbound(view: &View, claim: &PersistentVolumeClaim) -> Vec<Reason> {
    let waits = reasons::exhaustive(view, &ObjectId::of(claim));
    let spec = claim.spec.clone().unwrap_or_default();
    let message = match spec.storage_class_name.as_deref().filter(|name| !name.is_empty()) {
        _ if !waits.is_empty() || spec.volume_name.is_some() => return waits,
        None => "it has no StorageClass, and no free volume fits it".to_owned(),
        Some(name) => match view.named::<StorageClass>(name) {
            None => format!("there is no StorageClass {name}, and no free volume fits it"),
            Some(class) if class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer") => return waits,
            Some(class) => format!("the provisioner {} has made no volume for it", class.provisioner),
        },
    };
    vec![Reason::new(Code::ClaimUnbound, message).since(claim.created_at())]
}

fn stranded(view: &View, claim: &ObjectKey, volume: &PersistentVolume) -> Option<Reason> {
    let home = volume.home()?;
    let is_at_home = view.named::<Node>(home).is_some_and(|node| volume.is_reachable_from(node));
    if is_at_home || view.all::<Node>().into_iter().any(|node| volume.is_reachable_from(node)) {
        return None;
    }
    let fate = if view.named::<Node>(home).is_some() { "has been installed anew" } else { "is gone" };
    let message = format!("the local volume of claim {} was on Node {home}, which {fate}", claim.name);
    let claim = ObjectId::keyed::<PersistentVolumeClaim>(claim);
    let objects = [claim.clone(), ObjectId::of(volume), ObjectId::named::<Node>(home)];
    let may_return =
        |machine: &&Machine| !machine.is_deleting() && machine.node_ref().is_some_and(|node| node.name == home);
    // The data is known to be lost only in an emulated cluster. There, a Node's disks are wiped when the Node is
    // installed again, and when its Machine is deleted. A real cluster's disks may survive both.
    let is_lost = upstream::is_emulated(view)
        && (view.named::<Node>(home).is_some() || view.known(|| view.all().iter().any(may_return)) == Ok(false));
    // Deleting the claim helps, because the workload then creates a new claim. The data is lost, unless the workload
    // can restore it from other replicas.
    let delete = if is_lost {
        Remedy::Delete(claim)
    } else {
        Remedy::Delete(claim).risking("data that comes back with the Node")
    };
    Some(Reason::new(Code::VolumeStranded, message).naming(objects).with_remedy(delete))
}

/// Why a volume is not attached to the Node that needs it.
fn attaching(view: &View, claim: &ObjectKey, volume: &PersistentVolume, node: &str) -> Option<Reason> {
    let (own, others): (Vec<_>, Vec<_>) =
        volumes::attachments_of(view, volume).into_iter().partition(|it| it.spec.node_name == node);
    let (name, id) = (&claim.name, ObjectId::keyed::<PersistentVolumeClaim>(claim));
    if let Some(own) = own.first() {
        let cause = of_attachment(view, own)?;
        let message = format!("the volume of claim {name} is not attached: {}", cause.message);
        return Some(Reason::new(Code::VolumeAttaching, message).naming([id, ObjectId::of(*own)]).caused_by(cause));
    }
    let other = others.first().filter(|_| {
        is_single_writer(volume.spec.as_ref().and_then(|it| it.access_modes.as_deref()).unwrap_or_default())
    })?;
    let holder = &other.spec.node_name;
    let mut message = format!("the volume of claim {name} serves one Node at a time, and is attached to Node {holder}");
    let users = volumes::users_of(view, claim).into_iter().filter(|pod| pod.node_name() == Some(holder)).collect_vec();
    if !users.is_empty() {
        message += &format!(" for pod {}", users.iter().map(|pod| pod.short_name()).join(", "));
    }
    let objects = [id, ObjectId::of(*other)].into_iter().chain(users.into_iter().map(ObjectId::of));
    let reason = Reason::new(Code::VolumeAttachedElsewhere, &message).naming(objects);
    Some(match of_attachment(view, other) {
        Some(cause) => Reason { message: format!("{message}: {}", cause.message), ..reason }.caused_by(cause),
        None => reason,
    })
}

/// Explains why a volume has not yet been attached to the attachment's Node, or cannot be detached from it.
fn of_attachment(view: &View, attachment: &VolumeAttachment) -> Option<Reason> {
    if let Some(ours) = reasons::exhaustive(view, &ObjectId::of(attachment)).into_iter().next() {
        return Some(ours);
    }
    let (status, driver, name) =
        (attachment.status.clone().unwrap_or_default(), &attachment.spec.attacher, &attachment.spec.node_name);
    let said = |error: Option<k8s_openapi::api::storage::v1::VolumeError>| error.and_then(|error| error.message);
    if attachment.is_deleting() {
        let message = said(status.detach_error)
            .unwrap_or_else(|| format!("the driver {driver} has yet to detach it from Node {name}"));
        return Some(Reason::new(Code::VolumeDetaching, message).since(attachment.deleted_at()));
    } else if !status.attached {
        let pending =
            || Reason::new(Code::VolumeAttaching, format!("the driver {driver} has yet to attach it to Node {name}"));
        let reason = said(status.attach_error).map_or_else(pending, |error| Reason::new(Code::AttachFailed, error));
        return Some(reason.since(attachment.created_at()));
    }
    let reason =
        |state| Reason::new(Code::NodeSilent, format!("Node {name} {state}")).naming([ObjectId::named::<Node>(name)]);
    match view.named::<Node>(name) {
        None => Some(reason("is gone without having given it up, so Kubernetes waits six minutes")),
        Some(node) if !node.is_ready() => Some(reason("is not Ready, so it cannot give the volume up").with_remedy(
            Remedy::Taint { node: name.clone(), taint: OUT_OF_SERVICE }.risking("two writers, unless its host is off"),
        )),
        _ => None,
    }
}

fn is_attached(attachment: &VolumeAttachment) -> bool {
    attachment.status.as_ref().is_some_and(|status| status.attached)
}
