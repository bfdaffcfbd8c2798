//! Keeps a Node's labels and annotations in another object's annotations while the Node is gone, and restores them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    api::{keys, meta::Meta},
    engine::{Effect, Object},
};

const KEYS: [&str; 2] = [keys::NODE_LABELS_BACKUP, keys::NODE_ANNOTATIONS_BACKUP];

pub fn save(node: &Node, holder: &impl Object) -> Option<Effect> {
    Effect::patch(holder, |holder| {
        holder.annotate(keys::NODE_LABELS_BACKUP, json!(node.labels()));
        holder.annotate(keys::NODE_ANNOTATIONS_BACKUP, json!(node.annotations()));
    })
}

pub fn exists(holder: &impl Object) -> bool {
    KEYS.iter().any(|key| holder.annotation(key).is_some())
}

/// Copies the saved labels and annotations to the new Node, whose own values win. An unreadable backup is ignored.
pub fn restore(node: &Node, holder: &impl Object) -> Option<Effect> {
    let saved = |key| -> BTreeMap<String, String> {
        holder.annotation(key).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    };
    Effect::patch(node, |node| {
        for (key, value) in saved(keys::NODE_LABELS_BACKUP) {
            node.labels_mut().entry(key).or_insert(value);
        }
        for (key, value) in saved(keys::NODE_ANNOTATIONS_BACKUP) {
            node.annotations_mut().entry(key).or_insert(value);
        }
    })
}

pub fn discard(holder: &mut impl Object) {
    KEYS.iter().for_each(|key| holder.remove_annotation(key));
}
