//! Names an object in a finding or in the timeline.

use std::borrow::Cow;

use serde::Serialize;

use super::{digest::Digest, history::Life};
use crate::{
    api::meta::Meta,
    model::object::{Object, ObjectId},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Subject {
    pub kind: Cow<'static, str>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Subject {
    pub fn of(object: &impl Object) -> Self {
        Self::new(&ObjectId::of(object), object.id())
    }

    pub fn new(ObjectId { kind, key }: &ObjectId, uid: &str) -> Self {
        Self { kind: kind.name.clone(), namespace: key.namespace.clone(), name: key.name.clone(), uid: uid.to_owned() }
    }
}

impl<D: Digest> Life<D> {
    pub fn subject(&self) -> Subject {
        let (namespace, name) = (self.key.namespace.clone(), self.key.name.clone());
        Subject { kind: D::KIND.into(), namespace, name, uid: self.uid.clone() }
    }
}
