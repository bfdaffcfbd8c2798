//! What a planner can ask of the API server.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{dependency::fingerprint, event::Event};
use crate::{
    api::meta::{Meta, ObjectKey},
    model::object::{Kind, Object, ObjectId},
};

/// One request that a planner wants sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Effect {
    /// The object that the request is for. For a list, its name is empty.
    pub target: ObjectId,
    pub action: Action,
    /// The events to send once the request has succeeded.
    pub events: Vec<Event>,
    /// The object whose progress depends on the request. `None` means the object that was being planned.
    pub waiter: Option<ObjectId>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Create(Value),
    /// A create that impersonates another user. It is for a kind whose objects record who has created them, such as
    /// CertificateSigningRequest.
    CreateAs {
        user: String,
        groups: &'static [&'static str],
        object: Value,
    },
    /// A server-side apply of a whole object. Like a patch, it carries the resourceVersion that it was made from.
    Apply {
        manager: &'static str,
        object: Value,
    },
    /// A JSON merge patch, which carries the resourceVersion that it was made from.
    Patch(Part, Value),
    /// A patch of the metadata or spec that the API server checks and does not store. Only the engine sends one.
    DryRun(Value),
    Delete {
        uid: String,
        version: Option<String>,
        grace_seconds: Option<u32>,
    },
    Evict {
        uid: String,
        grace_seconds: Option<u32>,
    },
    /// A live read, which asks the API server and not the cache. `receipt` is a hash that identifies the read. The task
    /// remembers it once the read is done, so that the planner does not ask again.
    Read {
        receipt: u64,
    },
    List {
        receipt: u64,
        /// A field selector, which is empty to list all objects.
        fields: String,
    },
    /// Finds the plural of the target's kind, so that it can be watched in this namespace, or in the whole cluster.
    Discover {
        namespace: Option<&'static str>,
    },
}

/// The type of an `Action`, without its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Create,
    Apply,
    Patch,
    #[strum(to_string = "patch the status of")]
    PatchStatus,
    Delete,
    Evict,
    Read,
    List,
    Discover,
}

impl Action {
    pub fn verb(&self) -> Verb {
        match self {
            Self::Create(_) | Self::CreateAs { .. } => Verb::Create,
            Self::Apply { .. } => Verb::Apply,
            Self::Patch(Part::Main, _) | Self::DryRun(_) => Verb::Patch,
            Self::Patch(Part::Status, _) => Verb::PatchStatus,
            Self::Delete { .. } => Verb::Delete,
            Self::Evict { .. } => Verb::Evict,
            Self::Read { .. } => Verb::Read,
            Self::List { .. } => Verb::List,
            Self::Discover { .. } => Verb::Discover,
        }
    }
}

/// Formats an action for logs. The content of a created object is left out, since the object may be a Secret.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Patch(_, patch) => write!(f, "patch {patch}"),
            other => other.verb().fmt(f),
        }
    }
}

/// Identifies an effect across its retries. Effects with the same key share a back-off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct RetryKey(u64);

/// Which endpoint of an object a patch goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Main,
    Status,
}

impl Effect {
    pub(super) fn new(target: ObjectId, action: Action) -> Self {
        Self { target, action, events: Vec::new(), waiter: None }
    }

    pub fn create<K: Object>(object: &K) -> Self {
        Self::new(ObjectId::of(object), Action::Create(to_json(object)))
    }

    pub fn create_as<K: Object>(user: String, groups: &'static [&'static str], object: &K) -> Self {
        Self::new(ObjectId::of(object), Action::CreateAs { user, groups, object: to_json(object) })
    }

    /// Returns the write that makes `change` to an object's metadata or spec, or `None` if that changes nothing.
    pub fn patch<K: Object>(object: &K, change: impl FnOnce(&mut K)) -> Option<Self> {
        Self::patch_part(Part::Main, object, change)
    }

    /// Returns the write that makes `change` to an object's status, or `None` if that changes nothing.
    pub fn patch_status<K: Object>(object: &K, change: impl FnOnce(&mut K)) -> Option<Self> {
        Self::patch_part(Part::Status, object, change)
    }

    fn patch_part<K: Object>(part: Part, before: &K, change: impl FnOnce(&mut K)) -> Option<Self> {
        let mut after = before.clone();
        change(&mut after);
        if after == *before {
            return None;
        }
        let mut patch = difference(&to_json(before), to_json(&after))?;
        patch["metadata"]["resourceVersion"] = json!(before.meta().resource_version);
        Some(Self::new(ObjectId::of(before), Action::Patch(part, patch)))
    }

    /// Deletes the object by UID, so that a newer object with the same name is never deleted.
    pub fn delete<K: Object>(object: &K) -> Self {
        Self::delete_with(object, None, None)
    }

    /// Deletes an object only if it has not changed since it was read.
    pub fn delete_unchanged<K: Object>(object: &K) -> Self {
        Self::delete_with(object, object.meta().resource_version.clone(), None)
    }

    /// Deletes a pod without a grace period.
    pub fn delete_now<K: Object>(object: &K) -> Self {
        Self::delete_with(object, None, Some(0))
    }

    fn delete_with<K: Object>(object: &K, version: Option<String>, grace_seconds: Option<u32>) -> Self {
        Self::new(ObjectId::of(object), Action::Delete { uid: object.id().to_owned(), version, grace_seconds })
    }

    pub fn evict<K: Object>(pod: &K, grace_seconds: Option<u32>) -> Self {
        Self::new(ObjectId::of(pod), Action::Evict { uid: pod.id().to_owned(), grace_seconds })
    }

    pub(super) fn list(kind: Kind, namespace: &str, fields: String, receipt: u64) -> Self {
        Self::new(ObjectId { kind, key: ObjectKey::new(namespace, "") }, Action::List { receipt, fields })
    }

    /// Adds an event that is sent if the request succeeds.
    #[must_use]
    pub fn announcing(mut self, event: Event) -> Self {
        self.events.push(event);
        self
    }

    /// Names the object that waits for this request, so that a refusal is reported on it too. By default that is the
    /// object being planned.
    #[must_use]
    pub fn on_behalf_of<K: Object>(self, waiter: &K) -> Self {
        Self { waiter: Some(ObjectId::of(waiter)), ..self }
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.action, Action::DryRun(_) | Action::Read { .. } | Action::List { .. } | Action::Discover { .. })
    }

    pub(super) fn retry_key(&self) -> RetryKey {
        let ObjectId { kind, key } = &self.target;
        let name = match &self.action {
            // An object with a generated name has another name in each try, so `generateName` identifies it.
            Action::Create(object) => object["metadata"]["generateName"].as_str().unwrap_or(&key.name),
            _ => &key.name,
        };
        RetryKey(fingerprint((self.action.verb(), kind, &key.namespace, name)))
    }

    /// Returns a dry run of this patch, which tests whether the server would accept the patch now. The resourceVersion
    /// is left out, so that the test does not fail just because the object has changed.
    pub(super) fn dry_run(&self) -> Option<Self> {
        let (Action::Patch(Part::Main, patch) | Action::DryRun(patch)) = &self.action else { return None };
        let mut patch = patch.clone();
        patch["metadata"].as_object_mut()?.remove("resourceVersion");
        Some(Self::new(self.target.clone(), Action::DryRun(patch)))
    }
}

fn to_json(object: &impl Serialize) -> Value {
    serde_json::to_value(object).expect("API objects have string keys, so they always serialize")
}

/// The merge patch (RFC 7386) that leads from `before` to `after`.
pub fn difference(before: &Value, after: Value) -> Option<Value> {
    match (before, after) {
        (Value::Object(before), Value::Object(after)) => {
            let removed = before.keys().filter(|key| !after.contains_key(*key));
            let mut patch: Map<_, _> = removed.map(|key| (key.clone(), Value::Null)).collect();
            patch.extend(after.into_iter().filter_map(|(key, value)| match before.get(&key) {
                Some(old) => Some((key, difference(old, value)?)),
                None => Some((key, value)),
            }));
            (!patch.is_empty()).then_some(Value::Object(patch))
        }
        (before, after) => (*before != after).then_some(after),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;

    use super::*;

    #[test]
    fn a_patch_holds_only_the_difference_and_the_version() {
        let node: Node = serde_json::from_value(json!({
            "metadata": {"name": "a", "resourceVersion": "7", "annotations": {"kept": "1", "dropped": "2"}},
            "spec": {"providerID": "x"},
        }))
        .unwrap();
        assert_eq!(Effect::patch(&node, |node| node.annotate("kept", 1)), None);

        let effect = Effect::patch(&node, |node| {
            node.remove_annotation("dropped");
            node.spec.as_mut().unwrap().unschedulable = Some(true);
        });
        let patch = json!({
            "metadata": {"resourceVersion": "7", "annotations": {"dropped": null}},
            "spec": {"unschedulable": true},
        });
        assert_eq!(effect.unwrap().action, Action::Patch(Part::Main, patch));
    }
}
