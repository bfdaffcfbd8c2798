//! Plays the kubelet's part in attaching volumes.
//!
//! The kubelet lists a volume in `status.volumesInUse` from before a pod that uses it starts until the last such pod
//! has stopped. The controller manager detaches no listed volume, and a dead kubelet never updates its list. So a dead
//! Node keeps its volumes until it is fenced.

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, Pod},
    storage::v1::CSIDriver,
};
use kube::ResourceExt;

use super::state::Kubelet;
use crate::{
    api::meta::Meta,
    controllers::links::volumes,
    engine::{Effect, Index, Plan, View},
    model::{
        node::NodeExt,
        pod::PodExt,
        storage::{DRIVER, INSTANCE_LABEL, VolumeExt, claims_of},
    },
};

/// The controller manager attaches no volume to a Node that lacks this annotation.
const CONTROLLER_MANAGED: &str = "volumes.kubernetes.io/controller-managed-attach-detach";
/// How long the controller manager may take to attach a volume. It checks on an attachment only every half second.
const LONGEST_ATTACH: Duration = Duration::from_secs(2);

const CLAIMING_ON_NODE: Index<Pod, String> = Index::new("claiming on node", |pod| {
    let is_claiming = !pod.is_finished() && claims_of(pod).next().is_some();
    pod.node_name().filter(|_| is_claiming).map(str::to_owned).into_iter().collect()
});

/// Sets the annotation that lets the controller manager attach volumes to the Node. If the cluster has storage, also
/// labels the Node with its instance ID. That label is the CSI driver's topology key, which volumes' node affinity
/// uses.
pub fn announce(view: &View, node: &mut Node) {
    node.annotate(CONTROLLER_MANAGED, true);
    if let Some(instance) = node.instance().filter(|_| view.settings().has_storage) {
        node.labels_mut().insert(INSTANCE_LABEL.to_owned(), instance.to_string());
    }
}

pub fn plan(view: &View, node: &Node) -> Plan<Infallible> {
    if !matches!(Kubelet::of(view, node), Some(Ok(Kubelet { is_healthy: true, .. }))) {
        return Plan::idle();
    }
    let in_use = Some(Vec::from_iter(needed_on(view, node))).filter(|names| !names.is_empty());
    let report = || Effect::patch_status(node, |node| node.status.get_or_insert_default().volumes_in_use = in_use);
    Plan::of(Effect::patch(node, |node| announce(view, node)).or_else(report))
}

/// Returns the kubelet's message for why a pod's volumes cannot be mounted yet, or `None` if they can.
pub fn obstacle(view: &View, node: &Node, pod: &Pod) -> Option<String> {
    claims_of(pod).find_map(|(name, claim)| match volumes::volume_of_claim(view, &claim) {
        None => Some(format!("error processing PVC {claim}: PVC is not bound")),
        Some(volume) => attachable(view, volume)
            .filter(|it| !is_in_use(node, it) || !is_attached(node, it))
            .map(|_| format!("Unable to attach or mount volumes: unattached volumes=[{name}]")),
    })
}

/// Whether a finished pod has a volume that the Node still lists as in use, and that no other pod needs. Such a pod is
/// kept until the volume leaves `status.volumesInUse`, so that a drain cannot finish, and the host cannot be removed,
/// while the volume is in use.
pub fn is_unmounting(view: &View, node: &Node, pod: &Pod) -> bool {
    let mut listed = names_of(view, pod).filter(|name| is_in_use(node, name)).peekable();
    listed.peek().is_some() && !needed_on(view, node).is_superset(&listed.collect())
}

/// Whether the controller manager may still be attaching a volume for a pod that was deleted before it started.
///
/// Such a pod is kept until its volumes are attached, or for at most `LONGEST_ATTACH`. A drain waits for the pod, so
/// this also delays the deletion of its Node. That is needed because the controller manager treats a newly attached
/// volume as in use until the Node object next changes. If the Node is already gone, no change comes, and the volume
/// stays attached for six minutes. A real Node is never removed that quickly, but a simulated one can be.
pub fn may_be_attaching(view: &View, node: &Node, pod: &Pod) -> bool {
    names_of(view, pod).any(|name| !is_attached(node, &name))
        && !view.has_elapsed(view.first_seen((pod.id(), "attaching")), LONGEST_ATTACH)
}

fn is_attached(node: &Node, name: &str) -> bool {
    node.status.iter().flat_map(|status| status.volumes_attached.iter().flatten()).any(|it| it.name == name)
}

fn is_in_use(node: &Node, name: &String) -> bool {
    node.status.iter().flat_map(|status| &status.volumes_in_use).any(|listed| listed.contains(name))
}

fn needed_on(view: &View, node: &Node) -> BTreeSet<String> {
    view.find(&CLAIMING_ON_NODE, &node.name_any()).into_iter().flat_map(|pod| names_of(view, pod)).collect()
}

fn names_of(view: &View, pod: &Pod) -> impl Iterator<Item = String> {
    claims_of(pod).filter_map(|(_, claim)| attachable(view, volumes::volume_of_claim(view, &claim)?))
}

/// Returns the volume's unique name if pods must wait for it to be attached, and `None` if it needs no attaching.
fn attachable(view: &View, volume: &PersistentVolume) -> Option<String> {
    let (driver, _) = volume.handle()?;
    let attaches = || view.named::<CSIDriver>(driver).is_none_or(|it| it.spec.attach_required != Some(false));
    volume.unique_name().filter(|_| driver == DRIVER || attaches())
}
