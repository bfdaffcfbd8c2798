//! Simulates the Kubernetes controllers that bind claims and attach volumes. Every volume serves one Node at a time.
//!
//! A Node that is not Ready loses the volumes of its terminating pods at once, as if it had been tainted as
//! out of service.

use itertools::{Itertools, chain};
use k8s_openapi::api::{
    core::v1::{AttachedVolume, Node, PersistentVolume, PersistentVolumeClaim, Pod},
    storage::v1::VolumeAttachment,
};
use serde_json::json;

use super::{
    history::ClusterState,
    objects::{claim_of, from_json, is_alive, is_attached, is_listed_in_use, listed_name, node_name, volume_name},
};
use crate::{
    api::meta::Meta,
    engine::Effect,
    model::{node::NodeExt, pod::PodExt, storage::DRIVER},
};

pub fn next_writes(cluster: ClusterState) -> Vec<Effect> {
    let bindings = cluster.all().filter_map(|volume| bind(cluster, volume));
    let attachments = cluster.all().filter_map(|claim| attach_or_detach(cluster, volume_name(claim)?));
    let reports = cluster.all().filter_map(|node| report(cluster, node));
    chain!(bindings, attachments, reports).collect()
}

fn bind(cluster: ClusterState, volume: &PersistentVolume) -> Option<Effect> {
    let uid = volume.spec.as_ref()?.claim_ref.as_ref()?.uid.as_deref()?;
    let claim = cluster.all::<PersistentVolumeClaim>().find(|claim| claim.id() == uid)?;
    Effect::patch(claim, |claim| claim.spec.get_or_insert_default().volume_name.clone_from(&volume.metadata.name))
        .or_else(|| {
            Effect::patch_status(claim, |claim| claim.status.get_or_insert_default().phase = Some("Bound".into()))
        })
}

fn attach_or_detach(cluster: ClusterState, volume: &str) -> Option<Effect> {
    let users = cluster
        .all::<Pod>()
        .filter(|pod| !pod.is_finished() && claim_of(cluster, pod).and_then(volume_name) == Some(volume));
    let wanted =
        users.filter_map(|pod| cluster.named::<Node>(node_name(pod)).filter(|node| node.is_ready() || is_alive(pod)));
    let wanted = wanted.map(Meta::short_name).collect_vec();
    let is_of_volume = |it: &&VolumeAttachment| it.spec.source.persistent_volume_name.as_deref() == Some(volume);
    let Some(attachment) = cluster.all().find(is_of_volume) else {
        let node = wanted.first()?;
        let spec = json!({"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": volume}});
        let metadata = json!({"name": format!("{volume}-on-{node}")});
        return Some(Effect::create::<VolumeAttachment>(&from_json(json!({"metadata": metadata, "spec": spec}))));
    };
    let node = attachment.spec.node_name.as_str();
    let is_held = cluster.named::<Node>(node).is_some_and(|node| node.is_ready() && is_listed_in_use(node, volume));
    (is_alive(attachment) && !wanted.contains(&node) && !is_held).then(|| Effect::delete(attachment))
}

fn report(cluster: ClusterState, node: &Node) -> Option<Effect> {
    let own = cluster
        .all::<VolumeAttachment>()
        .filter(|it| it.spec.node_name == node.short_name() && is_alive(*it) && is_attached(it));
    let names = own.filter_map(|it| it.spec.source.persistent_volume_name.as_deref()).map(listed_name);
    let attached = Some(names.map(|name| AttachedVolume { name, device_path: String::new() }).collect_vec())
        .filter(|it| !it.is_empty());
    (node.status.as_ref()?.volumes_attached != attached)
        .then(|| Effect::patch_status(node, |node| node.status.get_or_insert_default().volumes_attached = attached))?
}
