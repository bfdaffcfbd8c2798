//! The kubelet's part in attaching volumes.
//!
//! It lists a volume as in use before a pod starts on it, and until the last has stopped. The controller manager detaches
//! none that is listed, and a dead kubelet leaves its list as it is. That is what fencing is for.

use std::{collections::BTreeSet, convert::Infallible};

use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod},
    storage::v1::CSIDriver,
};
use kube::ResourceExt;

use super::kubelet::Kubelet;
use crate::{
    api::{
        meta::Meta,
        node::NodeExt,
        pod::PodExt,
        storage::{DRIVER, INSTANCE_LABEL, VolumeExt, claims_of},
    },
    engine::{Effect, Index, Plan, View},
    volumes,
};

/// Node annotation. The controller manager attaches nothing to a Node without it.
const CONTROLLER_MANAGED: &str = "volumes.kubernetes.io/controller-managed-attach-detach";

const CLAIMING_ON_NODE: Index<Pod, String> = Index::new("claiming on node", |pod| {
    let is_claiming = !pod.is_finished() && claims_of(pod).next().is_some();
    pod.node_name().filter(|_| is_claiming).map(str::to_owned).into_iter().collect()
});

/// Without `--storage` and `--strict`, a pod starts whatever becomes of its claims.
fn heeds_claims(view: &View) -> bool {
    let settings = view.settings();
    (settings.has_storage || settings.is_strict) && view.sees::<PersistentVolumeClaim>()
}

/// Tells the controller manager and the scheduler what a Node can do with volumes.
pub fn announce(view: &View, node: &mut Node) {
    if heeds_claims(view) {
        node.annotate(CONTROLLER_MANAGED, true);
    }
    if let Some(instance) = node.instance().filter(|_| view.settings().has_storage) {
        node.labels_mut().insert(INSTANCE_LABEL.to_owned(), instance.to_string());
    }
}

pub fn plan(view: &View, node: &Node) -> Plan<Infallible> {
    if !heeds_claims(view) || !matches!(Kubelet::of(view, node), Some(Ok(Kubelet { is_healthy: true, .. }))) {
        return Plan::idle();
    }
    let in_use = Some(Vec::from_iter(needed_on(view, node))).filter(|names| !names.is_empty());
    let report = || Effect::patch_status(node, |node| node.status.get_or_insert_default().volumes_in_use = in_use);
    Plan::of(Effect::patch(node, |node| announce(view, node)).or_else(report))
}

/// Why a pod's volumes are not there yet, in the kubelet's words.
pub fn obstacle(view: &View, node: &Node, pod: &Pod) -> Option<String> {
    let attached = node.status.iter().flat_map(|status| status.volumes_attached.iter().flatten());
    let is_attached = |name: &String| is_in_use(node, name) && attached.clone().any(|it| it.name == *name);
    claims_of(pod).filter(|_| heeds_claims(view)).find_map(|(name, claim)| {
        match volumes::volume_of_claim(view, &claim) {
            None => Some(format!("error processing PVC {claim}: PVC is not bound")),
            Some(volume) => attachable(view, volume)
                .filter(|it| !is_attached(it))
                .map(|_| format!("Unable to attach or mount volumes: unattached volumes=[{name}]")),
        }
    })
}

/// Whether a finished pod has a volume that is still to be given up. The pod stays until then, so that a drain does
/// not end, and the host go, while its volumes are listed.
pub fn is_unmounting(view: &View, node: &Node, pod: &Pod) -> bool {
    let mut listed = names_of(view, pod).filter(|name| is_in_use(node, name)).peekable();
    listed.peek().is_some() && heeds_claims(view) && !needed_on(view, node).is_superset(&listed.collect())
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

/// The name of a volume whose attachment pods wait for.
fn attachable(view: &View, volume: &PersistentVolume) -> Option<String> {
    let (driver, _) = volume.handle()?;
    let attaches = || view.named::<CSIDriver>(driver).is_none_or(|it| it.spec.attach_required != Some(false));
    volume.unique_name().filter(|_| driver == DRIVER || (view.settings().is_strict && attaches()))
}
