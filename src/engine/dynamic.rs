//! Kinds that are known only at run time, because a field of a user's object or a bundle refers to them.
//!
//! A planner asks for such a kind by name. The engine looks up the kind's plural and watches the kind from then on.
//! Other planners keep running meanwhile. If the server lacks the kind, the lookup counts as a refused request.

use kube::api::{DynamicObject, ObjectMeta};
use serde_json::{Value, json};

use super::{
    cache::Store,
    dependency::Dependency,
    effect::{Action, Effect, Part},
    view::View,
};
use crate::{
    api::meta::{Meta, ObjectKey},
    model::object::{Kind, ObjectId},
};

/// The resourceVersion that makes a server-side apply succeed only if the object does not exist yet. An apply ignores
/// the resourceVersion when it creates an object, and otherwise fails if it is not the object's current one. No object
/// has resourceVersion 1, since that is etcd's revision before its first write.
const VERSION_OF_NO_OBJECT: &str = "1";

/// How far the engine has got in looking up and listing a kind that a planner has asked for by name.
pub enum Discovery<'a> {
    /// The kind's plural is not known yet, and the planner must send this request to find it.
    Due(Box<Effect>),
    /// The kind's objects have not been listed yet. A read-only view, such as the one that `why` uses, cannot start the
    /// lookup, so it gets this answer for any kind that is not cached.
    Pending,
    Done(DynamicKind<'a>),
}

/// The cached objects of a kind that was discovered at run time.
pub struct DynamicKind<'a> {
    view: &'a View<'a>,
    store: &'a Store,
}

impl View<'_> {
    /// Looks up a kind by its name. If `namespace` is given, the kind must be namespaced, and only its objects in that
    /// namespace are watched.
    pub fn discover(&self, api_version: &str, name: &str, namespace: Option<&'static str>) -> Discovery<'_> {
        let kind = Kind { name: name.to_owned().into(), api_version: api_version.to_owned().into(), plural: "".into() };
        self.depend_on(Dependency::first_list(&kind), 0);
        match self.cache.store_named(&kind) {
            Some(store) if store.lists > 0 => Discovery::Done(DynamicKind { view: self, store }),
            None if self.memory.is_some() => {
                let target = ObjectId { kind, key: ObjectKey::default() };
                Discovery::Due(Box::new(Effect::new(target, Action::Discover { namespace })))
            }
            _ => Discovery::Pending,
        }
    }
}

impl<'a> DynamicKind<'a> {
    pub fn get(&self, key: &ObjectKey) -> Option<DynamicObject> {
        self.view.depend_on(Dependency::object(&self.store.watch.kind, key), 1);
        serde_json::from_value((self.store.watch.encode)(self.store.get(key)?)?).ok()
    }

    /// Returns only an object's metadata. Unlike [`Self::get`], this does not copy the object.
    pub fn metadata(&self, key: &ObjectKey) -> Option<&'a ObjectMeta> {
        self.view.depend_on(Dependency::object(&self.store.watch.kind, key), 1);
        (self.store.watch.metadata)(self.store.get(key)?)
    }

    /// The key and the metadata of every object. Any change to an object of the kind wakes the planner.
    pub fn all(&self) -> impl Iterator<Item = (&'a ObjectKey, &'a ObjectMeta)> + use<'a> {
        let store = self.store;
        self.view.depend_on(Dependency::kind(&store.watch.kind), store.len());
        store.iter().filter_map(|(key, object)| Some((key, (store.watch.metadata)(object)?)))
    }

    /// Returns the effect that creates the object, with its `apiVersion` and `kind` set to this kind's.
    pub fn create(&self, object: &DynamicObject) -> Effect {
        Effect::new(self.id_of(&object.metadata), Action::Create(self.typed(object)))
    }

    /// Returns a server-side apply that creates the object, or updates it if it is cached. The update fails if the
    /// object has changed since the cached version. The fields that `manager` has applied before, and that `object` now
    /// lacks, are removed.
    pub fn apply(&self, object: &DynamicObject, manager: &'static str) -> Effect {
        let version = self.metadata(&object.key()).and_then(|cached| cached.resource_version.as_deref());
        let mut json = self.typed(object);
        json["metadata"]["resourceVersion"] = version.unwrap_or(VERSION_OF_NO_OBJECT).into();
        Effect::new(self.id_of(&object.metadata), Action::Apply { manager, object: json })
    }

    /// Returns the effect that sends a JSON merge patch. The patch fails if the object has changed since it was read.
    pub fn patch(&self, object: &ObjectMeta, mut patch: Value) -> Effect {
        patch["metadata"]["resourceVersion"] = json!(object.resource_version);
        Effect::new(self.id_of(object), Action::Patch(Part::Main, patch))
    }

    /// Deletes the object by UID, so that a newer object with the same name is never deleted.
    pub fn delete(&self, object: &ObjectMeta) -> Effect {
        let action = Action::Delete { uid: object.uid.clone().unwrap_or_default(), version: None, grace_seconds: None };
        Effect::new(self.id_of(object), action)
    }

    /// Deletes an object only if it has not changed since it was read.
    pub fn delete_unchanged(&self, object: &ObjectMeta) -> Effect {
        let (uid, version) = (object.uid.clone().unwrap_or_default(), object.resource_version.clone());
        Effect::new(self.id_of(object), Action::Delete { uid, version, grace_seconds: None })
    }

    fn typed(&self, object: &DynamicObject) -> Value {
        let (kind, mut json) = (&self.store.watch.kind, json!(object));
        json["apiVersion"] = kind.api_version.as_ref().into();
        json["kind"] = kind.name.as_ref().into();
        json
    }

    fn id_of(&self, ObjectMeta { namespace, name, .. }: &ObjectMeta) -> ObjectId {
        let [namespace, name] = [namespace, name].map(|part| part.clone().unwrap_or_default());
        ObjectId { kind: self.store.watch.kind.clone(), key: ObjectKey { namespace, name } }
    }
}
