//! Rewrites patches into requests that have the same result and cost the API server less.
//!
//! To apply a patch, the server encodes the object, merges, and decodes it again. Sending the whole object spares it that.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::{
    effect::{Action, Effect, Part},
    raw::RawObject,
    watch::Change,
};
use crate::api::{
    meta::{Meta, ObjectKey},
    object::Kind,
};

/// What becomes of an object's managedFields when it is replaced.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ManagedFields {
    #[default]
    Keep,
    /// Unless they stem from a server-side apply. The API server then stops tracking who wrote what, which is nearly
    /// half of its work on a write, until someone applies to the object.
    Clear,
}

#[derive(Default)]
pub(super) struct Rewriter {
    /// As the API server sent them. The cache's typed objects lack the fields that we do not know.
    latest: BTreeMap<Kind, HashMap<ObjectKey, RawObject>>,
    managed_fields: ManagedFields,
}

impl Rewriter {
    pub fn new(kinds: impl IntoIterator<Item = Kind>, managed_fields: ManagedFields) -> Self {
        Self { latest: kinds.into_iter().map(|kind| (kind, HashMap::new())).collect(), managed_fields }
    }

    pub fn watched(&mut self, kind: &Kind, change: &Change) {
        let Some(latest) = self.latest.get_mut(kind) else { return };
        match change {
            Change::Listed(objects) => *latest = objects.iter().map(|object| (object.key(), object.clone())).collect(),
            Change::Applied(object) => self.remember(kind, object),
            Change::Deleted(object) => _ = latest.remove(&object.key()),
        }
    }

    /// Also for replies, since the next write often comes before the watch has reported the last.
    pub fn remember(&mut self, kind: &Kind, object: &RawObject) {
        let Some(latest) = self.latest.get_mut(kind) else { return };
        if object.is_final() {
            latest.remove(&object.key());
        } else if latest.get(&object.key()).is_none_or(|known| known.version() < object.version()) {
            latest.insert(object.key(), object.clone());
        }
    }

    /// The whole object as a patch would leave it. Like the patch, it takes effect only on the version that it was made
    /// from, so it undoes nobody's write.
    pub fn replacement(&self, Effect { target, action, .. }: &Effect) -> Option<Value> {
        let Action::Patch(part, patch) = action else { return None };
        let original = self.latest.get(&target.kind)?.get(&target.key)?;
        if patch["metadata"]["resourceVersion"].as_str()?.parse() != Ok(original.version()) {
            return None;
        }
        let mut object: Value = original.decode().ok()?;
        json_patch::merge(&mut object, patch);
        if *part == Part::Main && self.managed_fields == ManagedFields::Clear && original.is_managed_by_updates_only() {
            // Without the field, or with an empty list, the server keeps what it has.
            object["metadata"]["managedFields"] = json!([{}]);
        }
        Some(object)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;

    use super::*;

    fn node(version: &str, operations: &[&str]) -> Value {
        let managers = Vec::from_iter(operations.iter().map(|operation| json!({"operation": operation})));
        json!({"metadata": {"name": "a", "resourceVersion": version, "managedFields": managers}, "spec": {"unknown": 1}})
    }

    /// The object that is sent to cordon version 1, if it is not left to a patch.
    fn cordoned(watched: &Value, managed_fields: ManagedFields) -> Option<Value> {
        let mut rewriter = Rewriter::new([Kind::of::<Node>()], managed_fields);
        rewriter.watched(&Kind::of::<Node>(), &Change::Applied(RawObject::new(watched).unwrap()));
        let cached: Node = serde_json::from_value(node("1", &[])).unwrap();
        let cordon = Effect::patch(&cached, |node| node.spec.as_mut().unwrap().unschedulable = Some(true)).unwrap();
        rewriter.replacement(&cordon)
    }

    #[test]
    fn only_the_version_that_was_patched_is_replaced_and_it_keeps_unknown_fields() {
        let sent = cordoned(&node("1", &[]), ManagedFields::Keep).unwrap();
        assert_eq!(sent["spec"], json!({"unknown": 1, "unschedulable": true}));
        assert_eq!(sent["metadata"]["resourceVersion"], "1");
        assert_eq!(cordoned(&node("2", &[]), ManagedFields::Keep), None);
    }

    #[test]
    fn a_users_number_keeps_its_last_digit() {
        let mut watched = node("1", &[]);
        watched["spec"]["unknown"] = json!([u64::MAX, 51.248178375505404, -93.31137037688033]);
        assert_eq!(cordoned(&watched, ManagedFields::Keep).unwrap()["spec"]["unknown"], watched["spec"]["unknown"]);
    }

    #[test]
    fn managed_fields_are_cleared_only_on_request_and_if_nobody_has_applied() {
        let is_cleared = |operations: &[&str], managed_fields| {
            cordoned(&node("1", operations), managed_fields).unwrap()["metadata"]["managedFields"].is_array()
        };
        assert!(is_cleared(&["Update"], ManagedFields::Clear));
        assert!(!is_cleared(&["Update", "Apply"], ManagedFields::Clear));
        assert!(!is_cleared(&["Update"], ManagedFields::Keep));
    }
}
