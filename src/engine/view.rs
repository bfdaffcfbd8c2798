//! The [`View`], which is a planner's only input. It records every read, so that the planner runs again when the result
//! would change.

use std::{
    any::{Any, TypeId},
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::Hash,
    rc::Rc,
    time::Duration,
};

use jiff::Timestamp;
use k8s_openapi::{ClusterResourceScope, api::core::v1::ConfigMap};

use super::{
    cache::{Cache, Index, Malformed},
    dependency::{Dependency, fingerprint},
    effect::{Action, Effect, Verb},
    known::{Coverage, Gap, Lookup, Unknown},
    memory::Memory,
    refused::{self, RefusalRecord, RefusedRequest},
    request::Refusal,
};
use crate::{
    api::{duration::after, meta::ObjectKey},
    model::{
        Settings,
        object::{Kind, Object, ObjectId},
        settings::SETTINGS_NAMESPACE,
    },
};

/// The most new requests that are sent for one plan. The planner then goes to the back of the queue, so that
/// a large job cannot starve a small one.
pub(super) const BATCH_SIZE: usize = 8;

/// The cached objects, the time, and the outcomes of the planner's last requests.
///
/// The view records what a planner reads, and the planner runs again when any of that changes. So no planner has to
/// register a watch or a timer, and none can forget to.
pub struct View<'a> {
    pub(super) cache: &'a Cache,
    pub(super) memory: Option<&'a Memory>,
    now: Timestamp,
    reads: RefCell<Reads>,
    /// Where a search may have missed objects, by kind and namespace. That happens if the view has only some of a
    /// kind's objects, as with an incomplete dump. Each call of [`trace`](Self::trace) starts an empty record here,
    /// returns it at the end, and puts the previous record back.
    unknown: RefCell<Unknown>,
    /// The results of [`once`](Self::once), by the fingerprint of their type and key.
    results: RefCell<HashMap<u64, Remembered>>,
}

/// A result of [`View::once`], and the incompletely listed kinds and namespaces that were searched to compute it.
type Remembered = (Rc<dyn Any>, Unknown);

/// The engine drops a plan if an object looked absent only because it cannot be decoded. The planner then runs again at
/// this interval. It has to poll, since the object is not in the cache, and so its deletion would wake no planner.
const UNREADABLE_RECHECK: Duration = Duration::from_secs(5);

/// What one plan depends on.
#[derive(Default)]
pub(super) struct Reads {
    pub dependencies: Vec<Dependency>,
    /// How many objects were read.
    pub objects: u32,
    /// The earliest future time that the planner asked about. The planner runs again at that time.
    pub alarm: Option<Timestamp>,
    pub first_seen: BTreeMap<u64, Timestamp>,
    pub receipts: Vec<u64>,
    /// The kinds for which the planner called [`denied`](View::denied).
    pub denied_kinds: Vec<Kind>,
    /// Whether a [batch](View::batch) was full, so that the plan may lack effects that are still wanted.
    pub is_partial: bool,
    /// Whether an object looked absent to the planner only because it cannot be decoded. Such a plan is not carried
    /// out.
    pub is_unfounded: bool,
}

impl Reads {
    pub fn wake_at(&mut self, time: Timestamp) {
        self.alarm = Some(self.alarm.map_or(time, |alarm| alarm.min(time)));
    }
}

impl<'a> View<'a> {
    /// Creates a view. Without a `memory`, as in `why`, the view is read-only: it never asks for a live read.
    pub(super) fn new(cache: &'a Cache, memory: Option<&'a Memory>, now: Timestamp) -> Self {
        Self { cache, memory, now, reads: RefCell::default(), unknown: RefCell::default(), results: RefCell::default() }
    }

    pub(super) fn into_reads(self) -> Reads {
        self.reads.into_inner()
    }

    /// Gets an object. In an incomplete snapshot, `None` may only mean that the object was not read. The view then
    /// records that uncertainty as a [`Gap`], which [`Self::trace`] returns.
    pub fn get<K: Object>(&self, key: &ObjectKey) -> Option<&'a K> {
        match self.lookup(key) {
            Lookup::Known(object) => return Some(object),
            Lookup::Absent => {}
            Lookup::Unknown(gap) => self.rest_on(gap),
        }
        None
    }

    /// Works like [`Self::get`], but does not record that the object may be missing from an incomplete snapshot.
    /// Instead, the result tells the caller whether a missing object does not exist, or may just not have been read.
    pub fn lookup<K: Object>(&self, key: &ObjectKey) -> Lookup<'a, K> {
        let kind = Kind::of::<K>();
        self.depend_on(Dependency::object(&kind, key), 1);
        match self.cache.store(&kind).and_then(|store| store.get(key)?.downcast_ref()) {
            Some(object) => Lookup::Known(object),
            None => self.gap::<K>(Some(&key.namespace)).map_or(Lookup::Absent, Lookup::Unknown),
        }
    }

    /// Runs `read`, and returns its result together with the kinds and namespaces in which it may have missed objects.
    /// That happens if the view is incomplete, as the view of a must-gather can be. The missed objects could have
    /// changed the result.
    ///
    /// If calls are nested, such a kind or namespace is reported only by the innermost call in which it was searched.
    pub fn trace<T>(&self, read: impl FnOnce() -> T) -> (T, Unknown) {
        let outer = self.unknown.take();
        let result = read();
        (result, self.unknown.replace(outer))
    }

    /// Runs `read`, and returns its result if the view has every object of the kinds and namespaces that `read` looked
    /// in. Otherwise a missing object could have changed the result, so the error lists the kinds and namespaces that
    /// may be incomplete.
    pub fn known<T>(&self, read: impl FnOnce() -> T) -> Result<T, Unknown> {
        let (result, unknown) = self.trace(read);
        if unknown.is_empty() { Ok(result) } else { Err(unknown) }
    }

    /// Runs `read`, and treats its result as certain even if the view has only some of the cluster's objects, as with a
    /// partial dump. Use this only if the caller draws conclusions solely from the objects that `read` finds, since
    /// others may exist.
    pub fn among_known<T>(&self, read: impl FnOnce() -> T) -> T {
        self.trace(read).0
    }

    /// Records that the result being computed may have missed objects, because the kinds and namespaces in `unknown`
    /// could be read only in part, as from an incomplete dump. The innermost running call of [`trace`](Self::trace)
    /// returns them along with its result.
    pub fn rest_on(&self, unknown: impl Into<Unknown>) {
        self.unknown.borrow_mut().add(unknown);
    }

    /// Calls `work_out` only the first time that this view is asked for the type `T` and this `key`, and returns the
    /// remembered result after that. A report uses this for a scan that it would otherwise repeat for many objects.
    pub fn once<T: 'static>(&self, key: impl Hash, work_out: impl FnOnce() -> T) -> Rc<T> {
        let key = fingerprint((TypeId::of::<T>(), key));
        let earlier = self.results.borrow().get(&key).cloned();
        let earlier = earlier.and_then(|(result, unknown)| Some((result.downcast::<T>().ok()?, unknown)));
        let (result, unknown) = earlier.unwrap_or_else(|| self.trace(|| Rc::new(work_out())));
        self.results.borrow_mut().insert(key, (result.clone(), unknown.clone()));
        self.rest_on(unknown);
        result
    }

    /// How many objects have been read through this view. Tests use this number to measure how much work a report does.
    #[cfg(test)]
    pub fn objects_read(&self) -> u32 {
        self.reads.borrow().objects
    }

    /// Returns a [`Gap`] if a search for `K` in one namespace, or in all, could miss objects because they could not be
    /// listed, as when a dump leaves them out or the user may not list them.
    ///
    /// A kind or a namespace that we never tried to list gives `None`. Its objects would be missing even with full
    /// access to a live cluster, so neither a fuller dump nor more rights would change the result.
    fn gap<K: Object>(&self, namespace: Option<&str>) -> Option<Gap> {
        let kind = Kind::of::<K>();
        let coverage = self.cache.coverage.get(&kind)?;
        let namespace = match (namespace, self.cache.store(&kind)?.watch.namespace) {
            _ if TypeId::of::<K::Scope>() == TypeId::of::<ClusterResourceScope>() => Some(""),
            (Some(asked), Some(listed)) if asked != listed => return None,
            (asked, listed) => asked.or(listed),
        };
        let is_covered = namespace.map_or(coverage.is_complete(), |namespace| coverage.includes(namespace));
        (!is_covered).then(|| Gap { kind, namespace: namespace.map(str::to_owned) })
    }

    /// Notes a search of every `K` in one namespace, or in all. If the snapshot may lack some of those objects, the
    /// enclosing [`trace`](Self::trace) reports that its result is uncertain.
    fn searched<K: Object>(&self, namespace: Option<&str>) {
        if let Some(gap) = self.gap::<K>(namespace) {
            self.rest_on(gap);
        }
    }

    /// Whether this view has every object of the kind `K`. A command such as `why` builds its view from an
    /// `engine::Snapshot`, a one-time copy of the cluster's objects. That copy lacks the kinds that an
    /// [`ExternalStore`](super::ExternalStore) holds, the kinds that a dump omits, and those that the user may not
    /// list.
    pub fn sees<K: Object>(&self) -> bool {
        self.coverage(&Kind::of::<K>()).is_complete()
    }

    pub fn coverage(&self, kind: &Kind) -> &'a Coverage {
        match self.cache.store(kind) {
            Some(_) => self.cache.coverage.get(kind).unwrap_or(&Coverage::Everywhere),
            None => &Coverage::NotGathered,
        }
    }

    /// Gets a cluster-scoped object by its name.
    pub fn named<K: Object>(&self, name: &str) -> Option<&'a K> {
        self.get(&ObjectKey::cluster(name))
    }

    /// Every object of a kind, sorted by key. Any change to one wakes the planner, so prefer [`Self::find`].
    pub fn all<K: Object>(&self) -> Vec<&'a K> {
        let kind = Kind::of::<K>();
        let objects = self.cache.store(&kind).into_iter().flat_map(|store| store.iter());
        let objects: Vec<_> = objects.filter_map(|(_, object)| object.downcast_ref()).collect();
        self.depend_on(Dependency::kind(&kind), objects.len());
        self.searched::<K>(None);
        objects
    }

    /// Works like [`Self::all`], but returns only the objects in one namespace.
    ///
    /// A dump may hold only some namespaces. If it lacks any, `all` marks the result as uncertain for `why`. This
    /// method does so only if the dump may lack objects of this namespace.
    pub fn all_in<K: Object>(&self, namespace: &str) -> Vec<&'a K> {
        let kind = Kind::of::<K>();
        let objects = self.cache.store(&kind).into_iter().flat_map(|store| store.in_namespace(namespace));
        let objects: Vec<_> = objects.filter_map(|object| object.downcast_ref()).collect();
        self.depend_on(Dependency::kind(&kind), objects.len());
        self.searched::<K>(Some(namespace));
        objects
    }

    /// How many objects of a kind there are, counting those whose deletion the watch has yet to report.
    pub fn total<K: Object>(&self) -> usize {
        let kind = Kind::of::<K>();
        self.depend_on(Dependency::kind(&kind), 0);
        self.searched::<K>(None);
        self.cache.store(&kind).map_or(0, |store| store.len())
    }

    /// The objects that have `value` in an index, sorted by key.
    pub fn find<K: Object, V: Hash + 'static>(&self, index: &Index<K, V>, value: &V) -> Vec<&'a K> {
        self.searched::<K>(None);
        self.bucket(index, value)
    }

    /// Returns the same objects as [`Self::find`], for a value that only objects in `namespace` can have. Unlike with
    /// `find`, the result counts as certain even if the view lacks objects of other namespaces, as it may on a partial
    /// dump.
    pub fn find_in<K: Object, V: Hash + 'static>(&self, namespace: &str, index: &Index<K, V>, value: &V) -> Vec<&'a K> {
        self.searched::<K>(Some(namespace));
        self.bucket(index, value)
    }

    /// Works like [`Self::find`], for a value that only one object has. `find` always records that it may have missed
    /// objects if the view is incomplete, as that of a dump can be. This records it only if nothing is found, since
    /// there cannot be a second match.
    pub fn find_one<K: Object, V: Hash + 'static>(&self, index: &Index<K, V>, value: &V) -> Option<&'a K> {
        let found = self.bucket(index, value).first().copied();
        if found.is_none() {
            self.searched::<K>(None);
        }
        found
    }

    fn bucket<K: Object, V: Hash + 'static>(&self, index: &Index<K, V>, value: &V) -> Vec<&'a K> {
        let (kind, value) = (Kind::of::<K>(), fingerprint(value));
        let objects = self.cache.store(&kind).map_or_else(Vec::new, |store| {
            store.bucket(index, value, |keys| keys.iter().filter_map(|key| store.get(key)?.downcast_ref()).collect())
        });
        self.depend_on(Dependency::bucket(&kind, index.name, value), objects.len());
        objects
    }

    /// Counts the objects that [`Self::find`] would return, without the cost of reading them.
    pub fn count<K: Object, V: Hash + 'static>(&self, index: &Index<K, V>, value: &V) -> usize {
        let (kind, value) = (Kind::of::<K>(), fingerprint(value));
        self.depend_on(Dependency::bucket(&kind, index.name, value), 1);
        self.searched::<K>(None);
        self.cache.store(&kind).map_or(0, |store| store.bucket(index, value, |keys| keys.len()))
    }

    pub fn settings(&self) -> Settings {
        self.get::<ConfigMap>(&Settings::key()).map(|map| Settings::read(map).0).unwrap_or_default()
    }

    /// The present time, for writing into objects. To decide by the time, use [`Self::has_reached`], which sets a
    /// wake-up.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Whether `time` has come. If not, the planner runs again when it does.
    pub fn has_reached(&self, time: Timestamp) -> bool {
        if self.now < time {
            self.reads.borrow_mut().wake_at(time);
        }
        self.now >= time
    }

    pub fn has_elapsed(&self, start: Timestamp, wait: Duration) -> bool {
        self.has_reached(after(start, wait))
    }

    /// Returns when the planner first called this with `what`. The time is forgotten as soon as one plan does not make
    /// the call. Use it as the start of a delay if no object stores a start time.
    pub fn first_seen(&self, what: impl Hash) -> Timestamp {
        let what = fingerprint(what);
        let time = self.memory.and_then(|memory| memory.first_seen.get(&what).copied()).unwrap_or(self.now);
        self.reads.borrow_mut().first_seen.insert(what, time);
        time
    }

    /// Asks for a live read of an object, ahead of a decision that a stale cache would make harmful.
    ///
    /// `occasion` is any value that identifies the decision, and a new value causes a new read. Returns `None` once the
    /// read for this occasion is done, even if it found no object. If the object exists but no version of it could be
    /// decoded, the engine drops the plan.
    pub fn confirm<K: Object>(&self, key: &ObjectKey, occasion: impl Hash) -> Option<Effect> {
        let target = ObjectId::keyed::<K>(key);
        if self.unreadable().any(|it| it.object == target) && self.get::<K>(key).is_none() {
            let mut reads = self.reads.borrow_mut();
            reads.is_unfounded = true;
            reads.wake_at(after(self.now, UNREADABLE_RECHECK));
        }
        let receipt = self.lacks_receipt((&target, occasion))?;
        Some(Effect::new(target, Action::Read { receipt }))
    }

    /// Asks for a live list of a kind, as [`Self::confirm`] asks for a live read of one object.
    ///
    /// `namespace` must be the namespace in which the engine watches this kind, or empty if it watches the whole
    /// cluster. The cache takes the list as complete, and drops the older objects that the list lacks.
    pub fn confirm_all<K: Object>(&self, namespace: &str, occasion: impl Hash) -> Option<Effect> {
        let receipt = self.lacks_receipt((Kind::of::<K>(), occasion))?;
        Some(Effect::list(Kind::of::<K>(), namespace, String::new(), receipt))
    }

    /// Works like [`Self::confirm`], for the objects that a field selector picks. It finds objects that the cache
    /// lacks, but does not notice cached ones that are gone.
    pub fn confirm_selected<K: Object>(&self, fields: String, occasion: impl Hash) -> Option<Effect> {
        let receipt = self.lacks_receipt((Kind::of::<K>(), &fields, occasion))?;
        Some(Effect::list(Kind::of::<K>(), "", fields, receipt))
    }

    /// Takes effects from the start of `effects`, and stops once it has as many as the engine would send for one plan.
    ///
    /// The engine limits every plan anyway, so this only saves computing the remaining effects. Effects whose last try
    /// failed, or that wait for a request which is slow to be answered, are kept and not counted, so they never crowd
    /// out the others.
    pub fn batch(&self, effects: impl IntoIterator<Item = Effect>) -> Vec<Effect> {
        self.batch_of(BATCH_SIZE, effects)
    }

    /// Works like [`Self::batch`] with a smaller limit, for effects that each set off much further work.
    pub fn batch_of(&self, size: usize, effects: impl IntoIterator<Item = Effect>) -> Vec<Effect> {
        let (mut batch, mut stuck) = (Vec::new(), BTreeSet::new());
        for effect in effects {
            let key = effect.retry_key();
            let is_stuck = self.memory.is_some_and(|memory| memory.is_stuck(key))
                || self.cache.overdue_writes.contains(&effect.target);
            // A *stuck* effect is one that has failed or is held up by a slow request. Stuck effects do not count
            // towards `size`, so they need another limit: the batch ends when a stuck key repeats. All creates with the
            // same `generateName` share one key, and the engine retries only one effect for each key, so collecting the
            // remaining creates would be wasted work.
            if is_stuck && !stuck.insert(key) {
                break;
            }
            batch.push(effect);
            if batch.len() - stuck.len() == size {
                self.reads.borrow_mut().is_partial = true;
                break;
            }
        }
        batch
    }

    /// Returns the objects that this planner tried to patch and the API server denied. A planner that picks among
    /// candidates uses this to try those objects last.
    ///
    /// If the planner then picks another object, the engine repeats the denied patch as a dry run. So the denial is
    /// reported for as long as it lasts, and the object leaves this set when the denial ends.
    pub fn denied<K: Object>(&self) -> BTreeSet<&'a ObjectKey> {
        self.reads.borrow_mut().denied_kinds.push(Kind::of::<K>());
        let denials = self.memory.iter().flat_map(|memory| memory.failures.values()).filter(|it| it.is_denial());
        let patches = denials.map(|failure| &failure.effect).filter(|effect| effect.action.verb() == Verb::Patch);
        patches.filter(|patch| patch.target.kind.is::<K>()).map(|patch| &patch.target.key).collect()
    }

    /// Returns why this planner's last try at an effect failed, so that the planner can copy it into an event or a
    /// condition, as upstream does. The engine retries and reports the refusal by itself.
    pub fn refusal(&self, effect: &Effect) -> Option<&'a Refusal> {
        Some(&self.memory?.failures.get(&effect.retry_key())?.refused.as_ref()?.refusal)
    }

    /// Returns the requests of any planner that keep being refused, and that target this object or hold it up.
    pub fn refusals(&self, object: &ObjectId) -> Vec<&'a RefusedRequest> {
        // `why` learns of refused requests from the ConfigMaps in this namespace. If its copy of the cluster's objects
        // may lack some of them, a refusal could be missed, so this call marks the result as uncertain.
        self.searched::<ConfigMap>(Some(SETTINGS_NAMESPACE));
        self.find(&refused::BY_OBJECT, object).into_iter().map(|record| &record.spec).collect()
    }

    pub fn all_refusals(&self) -> Vec<&'a RefusedRequest> {
        self.all::<RefusalRecord>().into_iter().map(|record| &record.spec).collect()
    }

    /// The objects whose newest version cannot be decoded. This method is for reports, since it records no dependency
    /// that would wake a planner.
    pub fn unreadable(&self) -> impl Iterator<Item = &'a Malformed> + use<'a> {
        self.cache.unreadable()
    }

    /// Returns an object's UID, or `None` if there is no such object. This method is for reports, since it records no
    /// dependency that would wake a planner.
    pub fn uid_of(&self, object: &ObjectId) -> Option<String> {
        let store = self.cache.store(&object.kind)?;
        store.get(&object.key).and(store.identity(&object.key)).map(|(uid, _)| uid.to_owned())
    }

    /// The keys of all cached objects of a kind. This method is for reports, since it records no dependency that would
    /// wake a planner.
    pub fn keys(&self, kind: &Kind) -> impl Iterator<Item = &'a ObjectKey> + use<'a> {
        self.cache.store(kind).into_iter().flat_map(|store| store.iter()).map(|(key, _)| key)
    }

    fn lacks_receipt(&self, of: impl Hash) -> Option<u64> {
        let receipt = fingerprint(of);
        if self.memory?.receipts.contains(&receipt) {
            self.reads.borrow_mut().receipts.push(receipt);
            return None;
        }
        Some(receipt)
    }

    pub(super) fn depend_on(&self, dependency: Dependency, objects: usize) {
        let mut reads = self.reads.borrow_mut();
        reads.dependencies.push(dependency);
        reads.objects = reads.objects.saturating_add(objects.try_into().unwrap_or(u32::MAX));
    }
}
