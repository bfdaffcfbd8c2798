//! Which kinds the cache holds, and what their watches report.

use std::{
    any::{Any, TypeId},
    fmt,
    sync::Arc,
};

use kube::{
    Api, Client,
    api::{DynamicObject, ObjectMeta},
};
use serde_json::Value;

use super::raw::RawObject;
use crate::model::{
    json::DecodeError,
    object::{Kind, Object},
};

/// What a watch reports.
#[derive(Clone, Debug)]
pub enum Change {
    /// A full list of the kind's objects. It comes at the start, and whenever the watch could not be resumed.
    Listed(Vec<RawObject>),
    Applied(RawObject),
    Deleted(RawObject),
}

/// A decoded object of some kind. It is in an `Arc`, so that taking a snapshot of the cache copies no objects.
pub(super) type Decoded = Arc<dyn Any + Send + Sync>;
type Decoder = dyn Fn(&RawObject) -> Result<(Decoded, Option<DecodeError>), DecodeError> + Send + Sync;

/// A kind that is kept in the cache.
#[derive(Clone)]
pub struct Watch {
    pub kind: Kind,
    /// The namespace that is watched, or `None` for all namespaces.
    pub namespace: Option<&'static str>,
    /// A field selector that applies only when a report such as `why` lists the kind from a live cluster.
    pub(super) fields: Option<&'static str>,
    pub(super) decode: Arc<Decoder>,
    /// Turns a decoded object back into JSON, for a planner that does not know the object's Rust type.
    pub(super) encode: fn(&dyn Any) -> Option<Value>,
    /// Returns a decoded object's metadata, for a planner that does not know the object's Rust type.
    pub(super) metadata: fn(&dyn Any) -> Option<&ObjectMeta>,
    pub(super) is_discovered: bool,
    /// The type that `decode` makes.
    object_type: TypeId,
    /// The type ID of the function that trims each object, if any. It shows whether two watches trim in the same way.
    trim: Option<TypeId>,
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("kind", &self.kind).field("namespace", &self.namespace).finish_non_exhaustive()
    }
}

impl Watch {
    pub fn of<K: Object>() -> Self {
        Self { trim: None, ..Self::trimmed(|_: &mut K| {}) }
    }

    /// Creates a watch that shrinks each object with `trim` before caching it. A patch holds only the fields that a
    /// planner changed, so the trimmed fields stay on the server. But a merge patch replaces a whole list, so no
    /// planner may change a trimmed list: the patch would delete whatever `trim` removed from it.
    pub fn trimmed<K: Object, F: Fn(&mut K) + Send + Sync + 'static>(trim: F) -> Self {
        let decode = move |raw: &RawObject| {
            let (mut object, repaired) = raw.decode_repairing::<K>()?;
            trim(&mut object);
            Ok((Arc::new(object) as Decoded, repaired))
        };
        let encode = |object: &dyn Any| serde_json::to_value(object.downcast_ref::<K>()?).ok();
        Self {
            kind: Kind::of::<K>(),
            namespace: None,
            fields: None,
            decode: Arc::new(decode),
            encode,
            metadata: |object| Some(object.downcast_ref::<K>()?.meta()),
            is_discovered: false,
            object_type: TypeId::of::<K>(),
            trim: Some(TypeId::of::<F>()),
        }
    }

    pub(super) fn discovered(kind: Kind, namespace: Option<&'static str>) -> Self {
        let decode = |raw: &RawObject| Ok((Arc::new(raw.decode::<DynamicObject>()?) as Decoded, None));
        Self {
            kind,
            namespace,
            fields: None,
            decode: Arc::new(decode),
            encode: |object| serde_json::to_value(object.downcast_ref::<DynamicObject>()?).ok(),
            metadata: |object| Some(&object.downcast_ref::<DynamicObject>()?.metadata),
            is_discovered: true,
            object_type: TypeId::of::<DynamicObject>(),
            trim: None,
        }
    }

    pub fn within(self, namespace: &'static str) -> Self {
        Self { namespace: Some(namespace), ..self }
    }

    /// Sets the field selector that a command such as `why` uses when it lists this kind from a live cluster. The
    /// selector is ignored when the command reads a dump.
    pub fn listing_only(self, fields: &'static str) -> Self {
        Self { fields: Some(fields), ..self }
    }

    #[cfg(test)]
    pub fn is_trimmed(&self) -> bool {
        self.trim.is_some()
    }

    /// Merges the watches of each kind into one, which caches everything that any of them would.
    ///
    /// # Panics
    ///
    /// The cache keeps one form of each object, so this panics if a kind is read as two types or trimmed in two ways.
    pub fn merge(watches: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut merged: Vec<Self> = Vec::new();
        for watch in watches {
            match merged.iter_mut().find(|earlier| earlier.kind == watch.kind) {
                Some(earlier) => earlier.widen(watch),
                None => merged.push(watch),
            }
        }
        merged
    }

    fn widen(&mut self, other: Self) {
        let trims_agree = self.trim.zip(other.trim).is_none_or(|(one, another)| one == another);
        assert!(self.object_type == other.object_type && trims_agree, "{} is watched in two forms", self.kind.name);
        if self.namespace != other.namespace {
            self.namespace = None;
        }
        if self.fields != other.fields {
            self.fields = None;
        }
        if other.trim.is_none() {
            (self.decode, self.trim) = (other.decode, None);
        }
    }

    /// Whether this watch caches everything that `other` would.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.object_type == other.object_type
            && (self.namespace.is_none() || self.namespace == other.namespace)
            && (self.fields.is_none() || self.fields == other.fields)
            && (self.trim.is_none() || self.trim == other.trim)
    }

    pub fn api(&self, client: Client) -> Api<RawObject> {
        self.kind.api(&client, self.namespace.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{Node, Pod};

    use super::*;

    fn without_status() -> Watch {
        Watch::trimmed(|pod: &mut Pod| pod.status = None)
    }

    #[test]
    fn a_merged_watch_is_only_as_narrow_as_all_of_its_parts() {
        let merge = |one: Watch, another: Watch| {
            let merged = Watch::merge([one, Watch::of::<Node>(), another]);
            assert_eq!(merged.len(), 2);
            (merged[0].namespace, merged[0].is_trimmed())
        };
        assert_eq!(merge(without_status().within("a"), without_status().within("a")), (Some("a"), true));
        assert_eq!(merge(without_status().within("a"), without_status().within("b")), (None, true));
        assert_eq!(merge(without_status().within("a"), Watch::of::<Pod>()), (None, false));
        assert_eq!(merge(Watch::of::<Pod>(), without_status().within("a")), (None, false));
    }

    #[test]
    fn a_watch_covers_only_those_that_are_at_most_as_wide() {
        let (whole, narrow) = (Watch::of::<Pod>(), Watch::of::<Pod>().within("a"));
        assert!(whole.covers(&narrow) && whole.covers(&without_status()) && narrow.covers(&narrow));
        assert!(!narrow.covers(&whole) && !without_status().covers(&whole) && !whole.covers(&Watch::of::<Node>()));
    }

    #[test]
    #[should_panic(expected = "Pod is watched in two forms")]
    fn a_kind_cannot_be_trimmed_in_two_ways() {
        Watch::merge([without_status(), Watch::trimmed(|pod: &mut Pod| pod.spec = None)]);
    }
}
