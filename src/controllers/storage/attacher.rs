//! Attaches and detaches volumes as the controller manager creates and deletes their VolumeAttachments.

use std::convert::Infallible;

use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume},
    storage::v1::{VolumeAttachment, VolumeAttachmentStatus, VolumeError},
};

use crate::{
    api::{
        BareMetalHost, FaultType,
        meta::{Meta, whole_seconds},
    },
    controllers::{
        hardware::faults,
        links::{self, volumes},
    },
    engine::{Effect, ObjectId, Plan, View},
    model::{
        reason::{Code, Explain, Reason},
        storage::{DRIVER, INSTANCE_LABEL, VolumeExt},
    },
};

/// Each attachment has this finalizer, and so has each volume that was ever attached.
const FINALIZER: &str = "external-attacher/csi-fauxmetal-test";
const NODE_ID: &str = "csi.alpha.kubernetes.io/node-id";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Wait {
    #[error("attaching the volume to Node {node} fails, by Fault {fault}")]
    AttachError { node: String, fault: String },
    #[error("detaching the volume from Node {node} hangs, by Fault {fault}")]
    DetachHang { node: String, fault: String },
    #[error("Node {0} does not have the driver {DRIVER}")]
    NoDriver(String),
    #[error("PersistentVolume {0:?} is marked for deletion")]
    VolumeIsDeleting(String),
}

impl Explain for Wait {
    fn explain(&self, _: &ObjectId) -> Reason {
        let on = |code, node| Reason::new(code, self).naming([ObjectId::named::<Node>(node)]);
        match self {
            Self::AttachError { node, fault } => on(Code::AttachFailed, node).blaming_fault(fault),
            Self::DetachHang { node, fault } => on(Code::VolumeDetaching, node).blaming_fault(fault),
            Self::NoDriver(node) => on(Code::AttachFailed, node),
            Self::VolumeIsDeleting(volume) => {
                Reason::new(Code::AttachFailed, self).naming([ObjectId::named::<PersistentVolume>(volume)])
            }
        }
    }
}

pub fn plan(view: &View, attachment: &VolumeAttachment) -> Plan<Wait> {
    if attachment.spec.attacher != DRIVER {
        return Plan::idle();
    }
    let node = attachment.spec.node_name.clone();
    if attachment.is_deleting() {
        return match fault_on(view, attachment, FaultType::DetachHang) {
            Some(fault) if attachment.has_finalizer(FINALIZER) => Plan::wait(Wait::DetachHang { node, fault }),
            _ => Plan::of(Effect::patch(attachment, |it| it.remove_finalizer(FINALIZER))),
        };
    }
    let claim = |it: &mut VolumeAttachment| {
        it.add_finalizer(FINALIZER);
        it.annotate(NODE_ID, &node);
    };
    if let Some(write) = Effect::patch(attachment, claim) {
        return Plan::of(write);
    } else if attachment.status.as_ref().is_some_and(|status| status.attached) {
        return Plan::idle();
    }

    let volume = volumes::volume_of_attachment(view, attachment);
    let hold = |volume| Effect::patch(volume, |it: &mut PersistentVolume| it.add_finalizer(FINALIZER));
    if let Some(write) = volume.filter(|volume| !volume.is_deleting()).and_then(hold) {
        return Plan::of(write);
    }

    let deleting_volume = volume.filter(|volume| volume.is_deleting()).map(|volume| volume.short_name().to_owned());
    let has_driver = view.named::<Node>(&node).is_some_and(|node| node.label(INSTANCE_LABEL).is_some());
    let failure = match fault_on(view, attachment, FaultType::AttachError) {
        Some(fault) => Some(Wait::AttachError { node, fault }),
        None => deleting_volume.map(Wait::VolumeIsDeleting).or((!has_driver).then_some(Wait::NoDriver(node))),
    };
    let write = Effect::patch_status(attachment, |it| {
        let since = it.status.take().and_then(|status| status.attach_error?.time);
        let attach_error = failure.as_ref().map(|failure| VolumeError {
            message: Some(failure.to_string()),
            time: since.or(Some(whole_seconds(view.now()).into())),
            error_code: None,
        });
        it.status = Some(VolumeAttachmentStatus { attached: failure.is_none(), attach_error, ..Default::default() });
    });
    failure.map_or_else(Plan::idle, Plan::wait).and(write)
}

/// Removes the attacher's finalizer from a volume that is being deleted, once the volume has no attachments.
pub fn plan_volume(view: &View, volume: &PersistentVolume) -> Plan<Infallible> {
    let is_free = volume.is_deleting() && volumes::attachments_of(view, volume).is_empty();
    Plan::of(is_free.then(|| Effect::patch(volume, |it| it.remove_finalizer(FINALIZER))).flatten())
}

/// Returns the name of a Fault of this type that targets the attachment's claim, its Node, or that Node's host.
fn fault_on(view: &View, attachment: &VolumeAttachment, type_: FaultType) -> Option<String> {
    let claim = volumes::volume_of_attachment(view, attachment).and_then(VolumeExt::claim);
    let on_host = || {
        let host = links::last_host_of_node(view.named(&attachment.spec.node_name)?)?;
        faults::active(view, view.get::<BareMetalHost>(&host)?, type_)
    };
    let on_node = || faults::naming_node(view, &attachment.spec.node_name, type_);
    let fault = claim.and_then(|claim| faults::on_claim(view, &claim, type_)).or_else(on_node).or_else(on_host)?;
    Some(fault.short_name().to_owned())
}
