//! Checks that a pod runs only while its volume is attached and listed as in use, and that a volume is detached once no
//! pod needs it.

use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, Pod},
    storage::v1::VolumeAttachment,
};
use serde_json::json;

use crate::{
    api::{Fault, FaultType, TargetKind, meta::Meta},
    engine::Verb,
    model::{node::NodeExt, pod::PodExt},
    simulation::{
        history::ClusterState,
        objects::{claim_of, is_alive, is_attached, is_listed_in_use, listed_name, node_name, volume_name},
        rule::{EmulatorWrite, Present, RuleSet, rules},
    },
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: rules![
        a_pod_starts_only_on_its_volume,
        a_running_pods_volume_stays_listed,
        no_volume_gets_past_a_fault
    ],
    every_second: &[],
    once_converged: rules![no_attachment_is_leaked],
};

fn is_running(pod: &Pod) -> bool {
    json!(pod.status)["containerStatuses"][0]["state"]["running"].is_object()
}

fn volume_of<'a>(cluster: ClusterState<'a>, pod: &Pod) -> Option<&'a str> {
    volume_name(claim_of(cluster, pod)?)
}

fn a_pod_starts_only_on_its_volume(write: &EmulatorWrite) -> Option<String> {
    let (_, pod) = write.update::<Pod>().filter(|(before, after)| !is_running(before) && is_running(after))?;
    let volume = volume_name(claim_of(write.cluster, pod)?).unwrap_or("none");
    let lacks_it = |cluster: ClusterState| {
        let has_it = |node: &Node| {
            is_listed_in_use(node, volume)
                && json!(node.status)["volumesAttached"].to_string().contains(&listed_name(volume))
        };
        !cluster.named(node_name(pod)).is_some_and(has_it)
    };
    write.is_true_and_seen(lacks_it).then(|| format!("pod {} started without its volume", pod.short_name()))
}

fn a_running_pods_volume_stays_listed(write: &EmulatorWrite) -> Option<String> {
    let (before, after) = write.update::<Node>()?;
    let mut running = write.cluster.all::<Pod>().filter(|pod| node_name(pod) == after.short_name() && is_running(pod));
    let pod = running.find(|pod| {
        write.seen.get::<Pod>(&pod.key()).is_some()
            && volume_of(write.cluster, pod)
                .is_some_and(|it| is_listed_in_use(before, it) && !is_listed_in_use(after, it))
    })?;
    Some(format!("the volume of pod {} was given up under it", pod.short_name()))
}

fn no_volume_gets_past_a_fault(write: &EmulatorWrite) -> Option<String> {
    let before = write.before::<VolumeAttachment>()?;
    let type_ = match write.after::<VolumeAttachment>() {
        None => FaultType::DetachHang,
        Some(after) if is_attached(after) && !is_attached(before) => FaultType::AttachError,
        Some(_) => return None,
    };
    let volume = write.seen.named::<PersistentVolume>(before.spec.source.persistent_volume_name.as_ref()?);
    let claim = volume.and_then(|volume| volume.spec.as_ref()?.claim_ref.as_ref()?.name.as_ref());
    let names_it = |fault: &Fault| match (fault.spec.target.kind, &fault.spec.target.name) {
        (TargetKind::Claim, name) => claim.is_some_and(|claim| name.ends_with(claim)),
        (kind, name) => kind == TargetKind::Node && *name == before.spec.node_name,
    };
    let is_held =
        |cluster: ClusterState| cluster.all().any(|it: &Fault| it.spec.type_ == type_ && is_alive(it) && names_it(it));
    write.is_true_and_seen(is_held).then(|| format!("attachment {} got past {type_}", before.short_name()))
}

fn no_attachment_is_leaked(present: &Present) -> Option<String> {
    let cluster = present.cluster;
    let is_leaked = |attachment: &&VolumeAttachment| {
        let (node, volume) = (&attachment.spec.node_name, attachment.spec.source.persistent_volume_name.as_deref());
        let is_needed = cluster
            .all::<Pod>()
            .any(|pod| !pod.is_finished() && node_name(pod) == node && volume_of(cluster, pod) == volume);
        let is_refused = present.is_refused(*attachment, &[Verb::Patch])
            || cluster
                .named::<Node>(node)
                .is_some_and(|node| node.is_ready() && present.is_refused(node, &[Verb::Patch, Verb::PatchStatus]));
        !is_needed && !is_refused
    };
    Some(format!("attachment {} is left", cluster.all().find(is_leaked)?.short_name()))
}

/// Whether a refused write keeps a pod from getting its volume. The write may be to the volume, or may be needed to
/// detach the volume from another Node.
pub fn is_volume_refused(present: &Present, pod: &Pod) -> bool {
    let (cluster, patches) = (present.cluster, &[Verb::Patch, Verb::PatchStatus]);
    let Some(claim) = claim_of(cluster, pod) else { return false };
    let Some(volume) = volume_name(claim) else { return present.is_creation_refused::<PersistentVolume>("") };
    let mut attachments =
        cluster.all::<VolumeAttachment>().filter(|it| it.spec.source.persistent_volume_name.as_deref() == Some(volume));
    let mut users = cluster.all::<Pod>().filter(|other| volume_of(cluster, other) == Some(volume));
    cluster.named::<PersistentVolume>(volume).is_some_and(|volume| present.is_refused(volume, &[Verb::Patch]))
        || users.any(|user| present.is_refused(user, &[Verb::PatchStatus, Verb::Delete]))
        || attachments.any(|it| {
            present.is_refused(it, patches)
                || present.still_holds(present.last_refusal_by_name::<Node>(&it.spec.node_name, patches))
        })
}
