//! The newest known version of every watched object.
//!
//! The cache is fed by watches, by the replies to writes, and by live reads (GET and list requests). These arrive in
//! any order, but no cached object ever goes back to an older version.

use std::{
    any::Any,
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::Hash,
    mem,
    sync::Arc,
};

use super::{
    dependency::{Dependency, fingerprint},
    known::Coverage,
    raw::RawObject,
    watch::{Change, Decoded, Watch},
};
use crate::{
    api::meta::{Meta, ObjectKey},
    model::{
        json::DecodeError,
        object::{Kind, Object, ObjectId},
    },
};

/// An index that finds the objects of kind `K` by a value `V` derived from them. It is built on first use.
pub struct Index<K, V> {
    /// The name must be unique among the indexes of `K`.
    pub(super) name: &'static str,
    values: fn(&K) -> Vec<V>,
}

impl<K: Object, V: Hash + 'static> Index<K, V> {
    pub const fn new(name: &'static str, values: fn(&K) -> Vec<V>) -> Self {
        Self { name, values }
    }
}

type BucketsOf = dyn Fn(&dyn Any) -> Vec<u64> + Send;

struct Buckets {
    of: Box<BucketsOf>,
    members: HashMap<u64, BTreeSet<ObjectKey>>,
}

/// The changes to the cached objects of one kind since the last call of `take_updates`.
#[derive(Default)]
pub(super) struct Updates {
    pub dependencies: Vec<Dependency>,
    pub added: Vec<ObjectId>,
    /// Objects with a field that could not be decoded. This includes objects that were cached anyway, with that field
    /// fixed or left out.
    pub malformed: Vec<Malformed>,
    /// Cached objects that are missing from the watch's latest full list. Each has either been deleted, or was created
    /// after that list was made and entered the cache from the reply to a request.
    pub maybe_gone: Vec<ObjectId>,
}

/// An object with a field that cannot be decoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed {
    pub object: ObjectId,
    pub uid: String,
    /// The decoding error, which names the field.
    pub cause: String,
}

#[derive(Clone)]
struct Entry {
    uid: String,
    version: u64,
    /// The object, or `None` for a *tombstone*: an entry for an object that is known to be gone, while its watch has
    /// yet to report the deletion.
    object: Option<Decoded>,
}

/// The objects of one kind.
pub(super) struct Store {
    pub watch: Watch,
    entries: BTreeMap<ObjectKey, Entry>,
    indexes: RefCell<BTreeMap<&'static str, Buckets>>,
    /// The objects whose newest version could not be decoded, each with that resourceVersion and the error.
    unreadable: BTreeMap<ObjectKey, (u64, Malformed)>,
    /// The watch has reported every change up to this resourceVersion.
    watched_to: u64,
    /// How many full lists the watch has delivered.
    pub lists: u64,
    pub updates: Updates,
}

impl Store {
    fn new(watch: Watch) -> Self {
        let (entries, indexes, unreadable, updates) = Default::default();
        Self { watch, entries, indexes, unreadable, watched_to: 0, lists: 0, updates }
    }

    pub fn get(&self, key: &ObjectKey) -> Option<&dyn Any> {
        self.entries.get(key)?.object.as_deref().map(|object| object as &dyn Any)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ObjectKey, &dyn Any)> {
        self.entries.iter().filter_map(|(key, entry)| Some((key, entry.object.as_deref()? as &dyn Any)))
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<&dyn Any> {
        let from_first = self.entries.range(ObjectKey::new(namespace, "")..);
        let entries = from_first.take_while(|(key, _)| key.namespace == namespace);
        entries.filter_map(|(_, entry)| Some(entry.object.as_deref()? as &dyn Any)).collect()
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn unreadable(&self) -> impl Iterator<Item = &Malformed> {
        self.unreadable.values().map(|(_, malformed)| malformed)
    }

    /// Whether the watch has reported every change up to this resourceVersion.
    pub fn is_watched_to(&self, version: u64) -> bool {
        self.watched_to >= version
    }

    /// Returns the UID and resourceVersion of the cache's entry for this key. The entry may be a tombstone, which marks
    /// a deleted object.
    pub fn identity(&self, key: &ObjectKey) -> Option<(&str, u64)> {
        self.entries.get(key).map(|entry| (entry.uid.as_str(), entry.version))
    }

    /// Calls `read` with the keys of the objects that have `value` in an index. The index is built on first use.
    pub fn bucket<K: Object, V: Hash + 'static, T>(
        &self,
        index: &Index<K, V>,
        value: u64,
        read: impl FnOnce(&BTreeSet<ObjectKey>) -> T,
    ) -> T {
        let mut indexes = self.indexes.borrow_mut();
        let buckets = indexes.entry(index.name).or_insert_with(|| {
            let values = index.values;
            let of = move |object: &dyn Any| -> Vec<u64> {
                object.downcast_ref().into_iter().flat_map(values).map(fingerprint).collect()
            };
            let mut members = HashMap::<_, BTreeSet<_>>::new();
            for (key, object) in self.iter() {
                for value in of(object) {
                    members.entry(value).or_default().insert(key.clone());
                }
            }
            Buckets { of: Box::new(of), members }
        });
        read(buckets.members.get(&value).unwrap_or(&BTreeSet::new()))
    }

    pub fn watched(&mut self, change: Change) {
        match change {
            Change::Listed(objects) => self.relisted(&objects),
            Change::Applied(raw) => {
                self.watched_to = self.watched_to.max(raw.version());
                self.insert_if_newer(&raw);
            }
            Change::Deleted(raw) => {
                self.watched_to = self.watched_to.max(raw.version());
                self.unreadable.remove(&raw.key());
                if self.identity(&raw.key()).is_some_and(|(uid, version)| uid == raw.id() || version <= raw.version()) {
                    self.replace(raw.key(), None);
                }
            }
        }
    }

    fn relisted(&mut self, objects: &[RawObject]) {
        self.unreadable.clear();
        for (key, version) in self.absent_from(objects) {
            if version <= self.watched_to || self.get(&key).is_none() {
                self.replace(key, None);
            } else {
                self.updates.maybe_gone.push(ObjectId { kind: self.watch.kind.clone(), key });
            }
        }
        for raw in objects {
            self.insert_if_newer(raw);
        }
        self.watched_to = objects.iter().map(RawObject::version).fold(self.watched_to, u64::max);
        self.lists += 1;
        if self.lists == 1 {
            self.updates.dependencies.push(Dependency::first_list(&self.watch.kind));
        }
    }

    /// Stores an object from the reply to a request, unless the cache already has newer knowledge of that object.
    /// Returns false if the object could not be decoded.
    pub fn replied(&mut self, raw: &RawObject) -> bool {
        let watched = self.watch.namespace.is_none_or(|namespace| raw.key().namespace == namespace);
        // An old reply must not bring back an object that the watch has since reported as deleted.
        let superseded = raw.version() <= self.watched_to && !self.entries.contains_key(&raw.key());
        !watched || superseded || self.insert_if_newer(raw)
    }

    /// Stores the result of a live list. For a list of all objects, `complete_at` is its resourceVersion, and any older
    /// cached object that the list lacks counts as gone.
    pub fn listed(&mut self, objects: &[RawObject], complete_at: Option<u64>) {
        if let Some(version) = complete_at {
            for (key, _) in self.absent_from(objects).into_iter().filter(|(_, known)| *known <= version) {
                self.tombstone(key);
            }
        }
        for raw in objects {
            self.replied(raw);
        }
    }

    /// Records that the object with this UID is gone.
    pub fn gone(&mut self, key: &ObjectKey, uid: &str) {
        if self.identity(key).is_some_and(|(known, _)| known == uid) {
            self.tombstone(key.clone());
        }
    }

    fn absent_from(&self, objects: &[RawObject]) -> Vec<(ObjectKey, u64)> {
        let present: BTreeSet<_> = objects.iter().map(Meta::key).collect();
        let absent = self.entries.iter().filter(|(key, _)| !present.contains(key));
        absent.map(|(key, entry)| (key.clone(), entry.version)).collect()
    }

    /// Replaces an object with a tombstone, so that it counts as gone and a late report of an earlier version is
    /// ignored.
    fn tombstone(&mut self, key: ObjectKey) {
        if let Some(Entry { uid, version, object: Some(_) }) = self.entries.get(&key) {
            self.replace(key, Some(Entry { uid: uid.clone(), version: *version, object: None }));
        }
    }

    fn insert_if_newer(&mut self, raw: &RawObject) -> bool {
        let key = raw.key();
        let is_old =
            |known: &Entry| raw.version() <= known.version || (known.object.is_none() && known.uid == raw.id());
        if self.entries.get(&key).is_some_and(is_old) {
            return true;
        }
        if self.unreadable.get(&key).is_some_and(|(version, _)| raw.version() <= *version) {
            return false;
        }
        let malformed = |cause: DecodeError| Malformed {
            object: ObjectId { kind: self.watch.kind.clone(), key: key.clone() },
            uid: raw.id().to_owned(),
            cause: cause.to_string(),
        };
        match (self.watch.decode)(raw) {
            Ok((object, repaired)) => {
                self.updates.malformed.extend(repaired.map(malformed));
                self.unreadable.remove(&key);
                let entry = Entry { uid: raw.id().to_owned(), version: raw.version(), object: Some(object) };
                self.replace(key, Some(entry));
                true
            }
            // The last version that could be decoded stays in the cache. Otherwise planners would conclude that the
            // object was deleted, and would clean up after it.
            Err(error) => {
                let malformed = malformed(error);
                self.updates.malformed.push(malformed.clone());
                self.unreadable.insert(key, (raw.version(), malformed));
                false
            }
        }
    }

    fn replace(&mut self, key: ObjectKey, entry: Option<Entry>) {
        let kind = &self.watch.kind;
        let old = self.entries.remove(&key).and_then(|entry| entry.object);
        let new = entry.as_ref().and_then(|entry| entry.object.as_deref());
        for (name, buckets) in self.indexes.get_mut() {
            for value in old.iter().flat_map(|old| (buckets.of)(old.as_ref())) {
                self.updates.dependencies.push(Dependency::bucket(kind, name, value));
                if buckets.members.get_mut(&value).is_some_and(|keys| keys.remove(&key) && keys.is_empty()) {
                    buckets.members.remove(&value);
                }
            }
            for value in new.iter().flat_map(|new| (buckets.of)(*new)) {
                self.updates.dependencies.push(Dependency::bucket(kind, name, value));
                buckets.members.entry(value).or_default().insert(key.clone());
            }
        }
        if old.is_some() || new.is_some() {
            self.updates.dependencies.extend([Dependency::object(kind, &key), Dependency::kind(kind)]);
        }
        if old.is_none() && new.is_some() {
            self.updates.added.push(ObjectId { kind: kind.clone(), key: key.clone() });
        }
        self.entries.extend(entry.map(|entry| (key, entry)));
    }

    pub fn take_updates(&mut self) -> Updates {
        mem::take(&mut self.updates)
    }
}

#[derive(Default)]
pub(super) struct Cache {
    stores: BTreeMap<Kind, Store>,
    /// How much of each kind could be listed. Only the cache of a `Snapshot` has entries here, since a running engine's
    /// cache has every object of the kinds that it watches.
    pub coverage: BTreeMap<Kind, Coverage>,
    /// The objects that no planner can write for now, because an earlier write to them is overdue: it has been
    /// unanswered for so long that the engine has stopped waiting for it.
    pub overdue_writes: BTreeSet<ObjectId>,
}

impl Cache {
    pub fn new(watches: &[Watch]) -> Self {
        Self {
            stores: watches.iter().map(|watch| (watch.kind.clone(), Store::new(watch.clone()))).collect(),
            ..Self::default()
        }
    }

    /// Returns a cache that shares this cache's present objects. It builds its own indexes.
    pub fn copy(&self) -> Self {
        let copy = |store: &Store| Store {
            entries: store.entries.clone(),
            unreadable: store.unreadable.clone(),
            lists: store.lists,
            ..Store::new(store.watch.clone())
        };
        let stores = self.stores.iter().map(|(kind, store)| (kind.clone(), copy(store))).collect();
        Self { stores, coverage: self.coverage.clone(), ..Self::default() }
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&Kind) -> bool) {
        self.stores.retain(|kind, _| is_wanted(kind));
    }

    /// Takes over the cached objects of `other`. For each kind that `other` holds, they replace all of this cache's
    /// objects of that kind.
    pub fn absorb(&mut self, other: Self) {
        self.stores.extend(other.stores);
        self.coverage.extend(other.coverage);
    }

    pub fn store(&self, kind: &Kind) -> Option<&Store> {
        self.stores.get(kind)
    }

    pub fn stores(&self) -> impl Iterator<Item = &Store> {
        self.stores.values()
    }

    pub fn store_mut(&mut self, kind: &Kind) -> Option<&mut Store> {
        self.stores.get_mut(kind)
    }

    /// Finds a kind's store by name and API version, for a caller that does not know the plural.
    pub fn store_named(&self, kind: &Kind) -> Option<&Store> {
        let is_named = |held: &Kind| held.name == kind.name && held.api_version == kind.api_version;
        self.stores.values().find(|store| is_named(&store.watch.kind))
    }

    /// Adds an empty store for another kind. Returns false if there is one already.
    pub fn add(&mut self, watch: &Watch) -> bool {
        let is_new = !self.stores.contains_key(&watch.kind);
        if is_new {
            self.stores.insert(watch.kind.clone(), Store::new(watch.clone()));
        }
        is_new
    }

    /// Whether every kind has been listed. Kinds that were discovered at run time are not waited for.
    pub fn is_synced(&self) -> bool {
        self.stores.values().all(|store| store.lists > 0 || store.watch.is_discovered)
    }

    pub fn contains(&self, object: &ObjectId) -> bool {
        self.store(&object.kind).is_some_and(|store| store.get(&object.key).is_some())
    }

    pub fn unreadable(&self) -> impl Iterator<Item = &Malformed> {
        self.stores.values().flat_map(Store::unreadable)
    }

    /// Returns the store of a kind that no watch reports, and creates the store if it is missing.
    pub fn add_unwatched<K: Object>(&mut self) -> &mut Store {
        self.stores.entry(Kind::of::<K>()).or_insert_with(|| Store { lists: 1, ..Store::new(Watch::of::<K>()) })
    }

    /// Empties the store of a kind that no watch reports.
    pub fn clear_unwatched<K: Object>(&mut self) {
        self.stores.remove(&Kind::of::<K>());
        self.add_unwatched::<K>();
    }

    /// Stores an object that no watch reports, whatever its version.
    pub fn put<K: Object>(&mut self, object: K) {
        let store = self.add_unwatched::<K>();
        let (key, uid) = (object.key(), object.id().to_owned());
        store.replace(key, Some(Entry { uid, version: 0, object: Some(Arc::new(object)) }));
    }

    pub fn remove(&mut self, id: &ObjectId) {
        if let Some(store) = self.store_mut(&id.kind) {
            store.replace(id.key.clone(), None);
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn raw(uid: &str, version: u64) -> RawObject {
        RawObject::new(&json!({"metadata": {"name": "a", "uid": uid, "resourceVersion": version.to_string()}})).unwrap()
    }

    fn visible(store: &Store) -> Option<u64> {
        let key = ObjectKey::cluster("a");
        store.get(&key).and(store.identity(&key)).map(|(_, version)| version)
    }

    #[test]
    fn a_malformed_version_names_its_field_and_leaves_the_last_good_one() {
        let mut store = Store::new(Watch::of::<ConfigMap>());
        store.watched(Change::Applied(raw("u", 1)));
        let malformed = json!({"metadata": {"name": "a", "uid": "u", "resourceVersion": "2"}, "data": {"size": 3}});
        store.watched(Change::Applied(RawObject::new(&malformed).unwrap()));
        assert_eq!(visible(&store), Some(1));
        assert!(store.take_updates().malformed[0].cause.starts_with("data.size: "));
        assert_eq!(store.unreadable().count(), 1);
        store.watched(Change::Applied(raw("u", 3)));
        assert_eq!((visible(&store), store.unreadable().count()), (Some(3), 0));
    }

    #[test]
    fn a_relist_doubts_only_what_the_watch_never_reported() {
        let mut store = Store::new(Watch::of::<ConfigMap>());
        store.replied(&raw("u", 5));
        store.watched(Change::Listed(vec![]));
        assert_eq!((visible(&store), store.take_updates().maybe_gone.len()), (Some(5), 1));
        store.watched(Change::Applied(raw("u", 5)));
        store.watched(Change::Listed(vec![]));
        assert_eq!((visible(&store), store.take_updates().maybe_gone.len()), (None, 0));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        /// The test creates and deletes an object of the same name three times. The first object has versions 1 and 2
        /// and is deleted at version 3, the second has versions 4 to 6, and the third 7 to 9.
        #[test]
        fn replies_in_any_order_never_move_an_object_back(replies in prop::collection::vec((0..9u64, 1..=9u64), 0..12)) {
            let state = |version: u64| (raw(&((version - 1) / 3).to_string(), version), version.is_multiple_of(3));
            let mut store = Store::new(Watch::of::<ConfigMap>());
            let mut reached = 0;
            let mut check = |store: &Store| {
                let now = visible(store).unwrap_or(u64::div_ceil(reached, 3) * 3);
                assert!(now >= reached, "went back from {reached} to {now}");
                reached = now;
            };
            for watched in 0..9 {
                for (_, version) in replies.iter().filter(|(after, _)| *after == watched) {
                    match state(*version) {
                        (object, true) => store.gone(&object.key(), object.id()),
                        (object, false) => _ = store.replied(&object),
                    }
                    check(&store);
                }
                let (object, deleted) = state(watched + 1);
                store.watched(if deleted { Change::Deleted(object) } else { Change::Applied(object) });
                check(&store);
            }
            prop_assert!(store.entries.is_empty());
        }
    }
}
