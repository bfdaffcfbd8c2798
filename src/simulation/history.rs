//! Records every write that the API server has made, from which the cluster's state at any resourceVersion follows.

use std::{any::Any, cell::OnceCell, collections::BTreeMap, fmt, rc::Rc};

use jiff::Timestamp;
use json_patch::PatchOperation;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::delivered::Delivered;
use crate::{
    api::{
        NAMESPACE,
        meta::{Meta, ObjectKey},
    },
    engine::{Kind, Object, ObjectId, RawObject, Verb},
    model::Settings,
};

/// One version of an object.
pub struct Stored {
    pub json: Value,
    pub raw: RawObject,
    pub meta: ObjectMeta,
    typed: OnceCell<Box<dyn Any>>,
}

impl Stored {
    pub fn new(json: Value) -> Rc<Self> {
        let (raw, meta) = (RawObject::new(&json).unwrap(), ObjectMeta::deserialize(&json["metadata"]).unwrap());
        Rc::new(Self { json, raw, meta, typed: OnceCell::new() })
    }

    fn typed<K: Object>(&self) -> &K {
        self.typed.get_or_init(|| Box::new(K::deserialize(&self.json).unwrap())).downcast_ref().unwrap()
    }
}

/// Who made a write.
#[derive(Clone, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Actor {
    User,
    /// A controller of Kubernetes itself.
    Kubernetes,
    Emulator {
        /// The resourceVersions that had reached the emulator when it sent the request.
        delivered: Rc<Delivered>,
        /// Whether the emulator had crashed, or given up on the request, by the time that the request landed.
        is_abandoned: bool,
    },
}

pub struct Write {
    pub version: u64,
    pub at: Timestamp,
    pub actor: Actor,
    pub verb: Verb,
    pub id: ObjectId,
    pub before: Option<Rc<Stored>>,
    pub after: Option<Rc<Stored>>,
}

impl Write {
    pub fn is_by_user(&self) -> bool {
        matches!(self.actor, Actor::User)
    }

    pub fn before<K: Object>(&self) -> Option<&K> {
        self.before.as_ref().filter(|_| self.id.kind.is::<K>()).map(|stored| stored.typed())
    }

    pub fn after<K: Object>(&self) -> Option<&K> {
        self.after.as_ref().filter(|_| self.id.kind.is::<K>()).map(|stored| stored.typed())
    }

    /// Returns the object before and after this write, if the write changed a `K` that still exists.
    pub fn update<K: Object>(&self) -> Option<(&K, &K)> {
        self.before().zip(self.after())
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{} {}", self.version, self.actor)?;
        if let Actor::Emulator { is_abandoned: true, .. } = self.actor {
            f.write_str(" (abandoned)")?;
        }
        write!(f, " {} {} {}", self.verb, self.id.kind.name, self.id.key.name)?;
        match (&self.before, &self.after) {
            (_, None) => f.write_str(" gone"),
            (None, _) => Ok(()),
            (Some(before), Some(after)) => {
                let is_noise = |path: &str| {
                    ["Version", "eneration", "Time", "lastUpdated"].iter().any(|suffix| path.ends_with(suffix))
                };
                let changes = json_patch::diff(&before.json, &after.json).0;
                changes.iter().filter(|change| !is_noise(change.path().as_str())).try_for_each(|change| match change {
                    PatchOperation::Add(add) => write!(f, " {}={:.200}", add.path, add.value.to_string()),
                    PatchOperation::Replace(set) => write!(f, " {}={:.200}", set.path, set.value.to_string()),
                    removal => write!(f, " -{}", removal.path()),
                })
            }
        }
    }
}

/// All writes so far, in order. The write at index `i` has the resourceVersion `i + 1`.
#[derive(Default)]
pub struct WriteHistory {
    writes: Vec<Write>,
    /// The indexes of the writes to each key.
    by_object: BTreeMap<Kind, BTreeMap<ObjectKey, Vec<usize>>>,
}

impl WriteHistory {
    pub fn version(&self) -> u64 {
        self.writes.len() as u64
    }

    pub fn push(&mut self, write: Write) {
        let of_kind = self.by_object.entry(write.id.kind.clone()).or_default();
        of_kind.entry(write.id.key.clone()).or_default().push(self.writes.len());
        self.writes.push(write);
    }

    pub fn writes_after(&self, version: u64) -> &[Write] {
        &self.writes[version as usize..]
    }

    pub fn present(&self) -> ClusterState<'_> {
        ClusterState { history: self, version: self.version(), delivered: None }
    }
}

/// The cluster as it was at one resourceVersion, or as the emulator had been told that it was.
#[derive(Clone, Copy)]
pub struct ClusterState<'a> {
    history: &'a WriteHistory,
    pub version: u64,
    /// If set, each object is at the version that had reached the emulator.
    delivered: Option<&'a Delivered>,
}

impl<'a> ClusterState<'a> {
    /// The true state at another resourceVersion.
    pub fn at(self, version: u64) -> Self {
        Self { version, delivered: None, ..self }
    }

    /// Returns the cluster as the emulator knew it when it requested `write`, or `None` if another actor made the
    /// write.
    pub fn seen_before(self, write: &'a Write) -> Option<Self> {
        let Actor::Emulator { delivered, .. } = &write.actor else { return None };
        Some(Self { version: write.version - 1, delivered: Some(delivered), ..self })
    }

    pub fn get<K: Object>(self, key: &ObjectKey) -> Option<&'a K> {
        self.stored(&Kind::of::<K>(), key).map(|stored| stored.typed())
    }

    /// A cluster-scoped object.
    pub fn named<K: Object>(self, name: &str) -> Option<&'a K> {
        self.get(&ObjectKey::cluster(name))
    }

    /// An object in the Machine API's namespace.
    pub fn local<K: Object>(self, name: &str) -> Option<&'a K> {
        self.get(&ObjectKey::new(NAMESPACE, name))
    }

    pub fn all<K: Object>(self) -> impl Iterator<Item = &'a K> {
        self.all_stored(&Kind::of::<K>()).map(|(_, stored)| stored.typed())
    }

    pub fn settings(self) -> Settings {
        Settings::read(self.get(&Settings::key()).unwrap()).0
    }

    /// The writes so far to this object and to any earlier object of the same name, oldest first.
    pub fn writes_to<K: Object>(self, object: &K) -> impl DoubleEndedIterator<Item = &'a Write> + use<'a, K> {
        self.writes_to_key::<K>(&object.key())
    }

    pub fn writes_to_key<K: Object>(self, key: &ObjectKey) -> impl DoubleEndedIterator<Item = &'a Write> + use<'a, K> {
        let kind = Kind::of::<K>();
        let indexes = self.history.by_object.get(&kind).and_then(|of_kind| of_kind.get(key));
        let writes = indexes.into_iter().flatten().map(move |index| &self.history.writes[*index]);
        let version = self.version_of(&kind, key);
        writes.filter(move |write| write.version <= version)
    }

    /// The writes since a resourceVersion, oldest first.
    pub fn writes_after(self, version: u64) -> impl Iterator<Item = &'a Write> {
        self.history.writes_after(version).iter().take_while(move |write| write.version <= self.version)
    }

    pub fn kinds(self) -> impl Iterator<Item = &'a Kind> {
        self.history.by_object.keys()
    }

    pub fn stored(self, kind: &Kind, key: &ObjectKey) -> Option<&'a Rc<Stored>> {
        self.latest(self.history.by_object.get(kind)?.get(key)?, self.version_of(kind, key))
    }

    pub fn all_stored(self, kind: &Kind) -> impl Iterator<Item = (&'a ObjectKey, &'a Rc<Stored>)> + use<'a> {
        self.history.by_object.get_key_value(kind).into_iter().flat_map(move |(kind, of_kind)| {
            of_kind
                .iter()
                .filter_map(move |(key, indexes)| Some((key, self.latest(indexes, self.version_of(kind, key))?)))
        })
    }

    fn version_of(self, kind: &Kind, key: &ObjectKey) -> u64 {
        self.delivered.map_or(self.version, |delivered| delivered.version_of(kind, key))
    }

    fn latest(self, indexes: &[usize], version: u64) -> Option<&'a Rc<Stored>> {
        let index = indexes.iter().rfind(|index| (**index as u64) < version)?;
        self.history.writes[*index].after.as_ref()
    }
}
