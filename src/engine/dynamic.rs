//! Kinds that are known only at run time, since a user's object names them.
//!
//! A planner asks for one by name. The engine finds its plural, watches it from then on, and holds up no
//! other planner meanwhile. A kind that is not served is a refused request like any other.

use kube::api::DynamicObject;

use super::{
    cache::Store,
    dependency::Dependency,
    effect::{Action, Effect},
    view::View,
};
use crate::api::{
    meta::{Meta, ObjectKey},
    object::{Kind, ObjectId},
};

/// How far the engine has got with a kind.
pub enum Discovery<'a> {
    /// This request comes first.
    Due(Box<Effect>),
    /// Its objects have yet to be listed. A read-only view gets no further.
    Pending,
    Done(DynamicKind<'a>),
}

/// The objects of one such kind.
pub struct DynamicKind<'a> {
    view: &'a View<'a>,
    store: &'a Store,
}

impl View<'_> {
    /// A namespaced kind, as far as it is in this namespace.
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

    /// Gives the object this kind, whatever it says itself.
    pub fn create(&self, object: &DynamicObject) -> Effect {
        let kind = &self.store.watch.kind;
        let mut json = serde_json::json!(object);
        json["apiVersion"] = kind.api_version.as_ref().into();
        json["kind"] = kind.name.as_ref().into();
        Effect::new(self.id_of(object), Action::Create(json))
    }

    /// Deletes this very object, and never a successor with its name.
    pub fn delete(&self, object: &DynamicObject) -> Effect {
        let action = Action::Delete { uid: object.id().to_owned(), version: None, grace_seconds: None };
        Effect::new(self.id_of(object), action)
    }

    fn id_of(&self, object: &DynamicObject) -> ObjectId {
        ObjectId { kind: self.store.watch.kind.clone(), key: object.key() }
    }
}
