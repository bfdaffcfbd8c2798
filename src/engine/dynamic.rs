//! Kinds that are known only at run time, because a field of a user's object refers to them.
//!
//! A planner asks for such a kind by name. The engine looks up the kind's plural and watches the kind from then on.
//! Other planners keep running meanwhile. If the server lacks the kind, the lookup counts as a refused request.

use kube::api::DynamicObject;

use super::{
    cache::Store,
    dependency::Dependency,
    effect::{Action, Effect},
    view::View,
};
use crate::{
    api::meta::{Meta, ObjectKey},
    model::object::{Kind, ObjectId},
};

/// How far the engine has got in discovering a kind.
pub enum Discovery<'a> {
    /// The kind's plural is not known yet, and the planner must send this request to find it.
    Due(Box<Effect>),
    /// The kind's objects have not been listed yet. A read-only view cannot start a discovery, so it gets this answer
    /// for any kind that is not cached.
    Pending,
    Done(DynamicKind<'a>),
}

/// The cached objects of a kind that was discovered at run time.
pub struct DynamicKind<'a> {
    view: &'a View<'a>,
    store: &'a Store,
}

impl View<'_> {
    /// Looks up a namespaced kind by its name. Only its objects in `namespace` are watched.
    pub fn discover(&self, api_version: &str, name: &str, namespace: &'static str) -> Discovery<'_> {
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

impl DynamicKind<'_> {
    pub fn get(&self, key: &ObjectKey) -> Option<DynamicObject> {
        self.view.depend_on(Dependency::object(&self.store.watch.kind, key), 1);
        serde_json::from_value((self.store.watch.encode)(self.store.get(key)?)?).ok()
    }

    /// Returns the effect that creates the object, with its `apiVersion` and `kind` set to this kind's.
    pub fn create(&self, object: &DynamicObject) -> Effect {
        let kind = &self.store.watch.kind;
        let mut json = serde_json::json!(object);
        json["apiVersion"] = kind.api_version.as_ref().into();
        json["kind"] = kind.name.as_ref().into();
        Effect::new(self.id_of(object), Action::Create(json))
    }

    /// Deletes the object by UID, so that a newer object with the same name is never deleted.
    pub fn delete(&self, object: &DynamicObject) -> Effect {
        let action = Action::Delete { uid: object.id().to_owned(), version: None, grace_seconds: None };
        Effect::new(self.id_of(object), action)
    }

    fn id_of(&self, object: &DynamicObject) -> ObjectId {
        ObjectId { kind: self.store.watch.kind.clone(), key: object.key() }
    }
}
