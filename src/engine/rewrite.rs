//! Rewrites patches into requests that have the same result and cost the API server less.
//!
//! To apply a patch, the server encodes the object, merges, and decodes it again. A PUT of the whole object spares the
//! server that work.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::{
    effect::{Action, Effect, Part},
    raw::RawObject,
    watch::Change,
};
use crate::{
    api::meta::{Meta, ObjectKey},
    model::object::Kind,
};

/// What becomes of an object's managedFields when it is replaced.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ManagedFields {
    #[default]
    Keep,
    /// The managedFields are cleared, unless any entry comes from a server-side apply. The API server then stops
    /// tracking who wrote which field until the next apply. That tracking is nearly half of its work on a write.
    Clear,
}

#[derive(Default)]
pub(super) struct Rewriter {
    /// The newest objects as the API server sent them. The cache cannot be used instead, since its typed objects lack
    /// the fields that we do not know.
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

    /// Keeps the newest version of an object. This is called for replies too, since the next write to an object often
    /// comes before the watch has reported the previous write.
    pub fn remember(&mut self, kind: &Kind, object: &RawObject) {
        let Some(latest) = self.latest.get_mut(kind) else { return };
        if object.is_final() {
            latest.remove(&object.key());
        } else if latest.get(&object.key()).is_none_or(|known| known.version() < object.version()) {
            latest.insert(object.key(), object.clone());
        }
    }

    /// Returns the whole object with the patch applied, or `None` if we lack the version that the patch was made from.
    /// The object carries that resourceVersion, as the patch does, so it cannot overwrite anyone else's change.
    pub fn replacement(&self, Effect { target, action, .. }: &Effect) -> Option<Value> {
        let Action::Patch(part, patch) = action else { return None };
        let original = self.latest.get(&target.kind)?.get(&target.key)?;
        if patch["metadata"]["resourceVersion"].as_str()?.parse() != Ok(original.version()) {
            return None;
        }
        let mut object: Value = original.decode().ok()?;
        json_patch::merge(&mut object, patch);
        if *part == Part::Main && self.managed_fields == ManagedFields::Clear && original.is_managed_by_updates_only() {
            // A list of one empty entry clears the managedFields. If the field is absent or an empty list, the server
            // keeps the stored entries.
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

    /// Makes a patch that cordons the Node at resourceVersion 1, and gives it to a `Rewriter` whose watch has reported
    /// `watched`. Returns the whole object that is sent in place of the patch, or `None` if the patch itself is sent.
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
