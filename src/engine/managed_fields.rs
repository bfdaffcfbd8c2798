//! Clears objects' managedFields, in patches that are sent anyway. The API server then stops tracking who wrote what,
//! which is nearly half of its work on a write, until someone applies to the object.

use std::collections::{BTreeMap, HashMap};

use serde_json::json;

use super::{
    effect::{Action, Effect, Part},
    raw::RawObject,
    watch::Change,
};
use crate::api::{
    meta::{Meta, ObjectKey},
    object::Kind,
};

/// For each kind, the latest version of each object that has managedFields only from updates.
#[derive(Default)]
pub(super) struct Clearer(BTreeMap<Kind, HashMap<ObjectKey, u64>>);

impl Clearer {
    pub fn of(kinds: impl IntoIterator<Item = Kind>) -> Self {
        Self(kinds.into_iter().map(|kind| (kind, HashMap::new())).collect())
    }

    pub fn watched(&mut self, kind: &Kind, change: &Change) {
        let Some(clearable) = self.0.get_mut(kind) else { return };
        match change {
            Change::Listed(objects) => {
                clearable.clear();
                objects.iter().for_each(|object| self.seen(kind, object));
            }
            Change::Applied(object) => self.seen(kind, object),
            Change::Deleted(object) => _ = clearable.remove(&object.key()),
        }
    }

    pub fn seen(&mut self, kind: &Kind, object: &RawObject) {
        let Some(clearable) = self.0.get_mut(kind) else { return };
        if clearable.get(&object.key()).is_some_and(|known| *known > object.version()) {
            return;
        }
        if object.is_managed_by_updates_only() {
            clearable.insert(object.key(), object.version());
        } else {
            clearable.remove(&object.key());
        }
    }

    /// A patch takes effect only on the version that it names, so it never clears what an apply has added since.
    pub fn amend(&self, Effect { target, action, .. }: &mut Effect) {
        let version = self.0.get(&target.kind).and_then(|clearable| clearable.get(&target.key));
        if let (Action::Patch(Part::Main, patch), Some(version)) = (action, version)
            && patch["metadata"]["resourceVersion"].as_str() == Some(&version.to_string())
        {
            // An empty list would be ignored.
            patch["metadata"]["managedFields"] = json!([{}]);
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;
    use serde_json::Value;

    use super::*;

    fn node(version: &str, operations: &[&str]) -> Value {
        let managers = Vec::from_iter(operations.iter().map(|operation| json!({"operation": operation})));
        json!({"metadata": {"name": "a", "resourceVersion": version, "managedFields": managers}})
    }

    fn is_cleared(seen: &Value, patched: Value) -> bool {
        let mut clearer = Clearer::of([Kind::of::<Node>()]);
        clearer.seen(&Kind::of::<Node>(), &RawObject::new(seen).unwrap());
        let patched: Node = serde_json::from_value(patched).unwrap();
        let mut effect = Effect::patch(&patched, |node| node.spec = Some(<_>::default())).unwrap();
        clearer.amend(&mut effect);
        matches!(effect.action, Action::Patch(_, patch) if patch["metadata"]["managedFields"].is_array())
    }

    #[test]
    fn only_a_version_that_nobody_has_applied_to_is_cleared() {
        assert!(is_cleared(&node("1", &["Update"]), node("1", &[])));
        assert!(!is_cleared(&node("1", &["Update", "Apply"]), node("1", &[])));
        assert!(!is_cleared(&node("1", &["Update"]), node("2", &[])));
    }
}
