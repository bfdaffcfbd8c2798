//! Which kinds the cache holds, and what their watches report.

use std::{any::Any, fmt, sync::Arc};

use kube::{Api, Client};
use serde_json::Value;

use super::{raw::RawObject, repair::DecodeError};
use crate::api::object::{Kind, Object};

/// What a watch reports.
#[derive(Clone, Debug)]
pub enum Change {
    /// Every object of the kind: at the start, and whenever the watch lost its place.
    Listed(Vec<RawObject>),
    Applied(RawObject),
    Deleted(RawObject),
}

/// A decoded object of some kind.
pub(super) type Decoded = Box<dyn Any + Send + Sync>;
type Decoder = dyn Fn(&RawObject) -> Result<(Decoded, Option<DecodeError>), DecodeError> + Send + Sync;

/// A kind that is kept in the cache.
#[derive(Clone)]
pub struct Watch {
    pub kind: Kind,
    /// None for the whole cluster.
    pub namespace: Option<&'static str>,
    pub(super) decode: Arc<Decoder>,
    /// Turns what `decode` made back into JSON, for a planner that does not know the type.
    pub(super) encode: fn(&dyn Any) -> Option<Value>,
    pub(super) is_discovered: bool,
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("kind", &self.kind).field("namespace", &self.namespace).finish_non_exhaustive()
    }
}

impl Watch {
    pub fn of<K: Object>() -> Self {
        Self::trimmed::<K>(|_| {})
    }

    /// Keeps only what `trim` leaves of each object. Writes are differences, so they lose nothing by it,
    /// provided that no planner changes a list that `trim` does.
    pub fn trimmed<K: Object>(trim: fn(&mut K)) -> Self {
        let decode = move |raw: &RawObject| {
            let (mut object, repaired) = raw.decode_repairing::<K>()?;
            trim(&mut object);
            Ok((Box::new(object) as Decoded, repaired))
        };
        let encode = |object: &dyn Any| serde_json::to_value(object.downcast_ref::<K>()?).ok();
        Self { kind: Kind::of::<K>(), namespace: None, decode: Arc::new(decode), encode, is_discovered: false }
    }

    pub(super) fn discovered(kind: Kind, namespace: &'static str) -> Self {
        let decode = |raw: &RawObject| Ok((Box::new(raw.decode::<Value>()?) as Decoded, None));
        let encode = |object: &dyn Any| object.downcast_ref::<Value>().cloned();
        Self { kind, namespace: Some(namespace), decode: Arc::new(decode), encode, is_discovered: true }
    }

    pub fn within(self, namespace: &'static str) -> Self {
        Self { namespace: Some(namespace), ..self }
    }

    pub fn api(&self, client: Client) -> Api<RawObject> {
        match self.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &self.kind.api_resource()),
            None => Api::all_with(client, &self.kind.api_resource()),
        }
    }
}
