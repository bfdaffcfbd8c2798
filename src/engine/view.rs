//! All that a planner can see.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    hash::Hash,
    time::Duration,
};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;

use super::{
    cache::{Cache, Index, Malformed},
    dependency::{Dependency, fingerprint},
    effect::{Action, Effect, Verb},
    memory::Memory,
    refused::{self, RefusalRecord, RefusedRequest},
    request::Refusal,
    source::Coverage,
};
use crate::{
    api::{duration::after, meta::ObjectKey},
    model::{
        Settings,
        object::{Kind, Object, ObjectId},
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
}

/// How often a planner runs again while its plans are dropped because an object cannot be decoded. It has to poll,
/// since that object is not in the cache, and so its deletion would wake no planner.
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
        Self { cache, memory, now, reads: RefCell::default() }
    }

    pub(super) fn into_reads(self) -> Reads {
        self.reads.into_inner()
    }

    pub fn get<K: Object>(&self, key: &ObjectKey) -> Option<&'a K> {
        let kind = Kind::of::<K>();
        self.depend_on(Dependency::object(&kind, key), 1);
        self.cache.store(&kind)?.get(key)?.downcast_ref()
    }

    /// Whether every object of a kind is cached. A snapshot lacks the kinds that an
    /// [`ExternalStore`](super::ExternalStore) holds, the kinds that a dump omits, and those that the user may not
    /// list.
    pub fn sees<K: Object>(&self) -> bool {
        self.coverage(&Kind::of::<K>()).is_complete()
    }

    /// Whether this is a snapshot that tried to list the kind, and may have missed some of its objects in `namespace`.
    pub fn may_lack<K: Object>(&self, namespace: &str) -> bool {
        self.cache.coverage.get(&Kind::of::<K>()).is_some_and(|coverage| !coverage.includes(namespace))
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
        objects
    }

    /// How many objects of a kind there are, counting those whose deletion the watch has yet to report.
    pub fn total<K: Object>(&self) -> usize {
        let kind = Kind::of::<K>();
        self.depend_on(Dependency::kind(&kind), 0);
        self.cache.store(&kind).map_or(0, |store| store.len())
    }

    /// The objects that have `value` in an index, sorted by key.
    pub fn find<K: Object, V: Hash + 'static>(&self, index: &Index<K, V>, value: &V) -> Vec<&'a K> {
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

    /// Works like [`Self::confirm`], for all objects of a kind. The namespace must be the one that is watched.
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

    /// Returns the first of `effects`, only as many as the engine would send for one plan.
    ///
    /// The engine limits every plan anyway, so this only saves computing the remaining effects. Effects whose last try
    /// failed, or that wait for an overdue request, are kept and not counted, so they never crowd out the others.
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
            // Creates with generated names share a retry key, and only one is retried, so a repeated key ends the
            // batch.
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
        self.find(&refused::BY_OBJECT, object).into_iter().map(|record| &record.spec).collect()
    }

    pub fn all_refusals(&self) -> Vec<&'a RefusedRequest> {
        self.all::<RefusalRecord>().into_iter().map(|record| &record.spec).collect()
    }

    /// The objects whose newest version cannot be decoded. It is for reports, and wakes no planner.
    pub fn unreadable(&self) -> impl Iterator<Item = &'a Malformed> + use<'a> {
        self.cache.unreadable()
    }

    /// Returns an object's UID, or `None` if there is no such object. It is for reports, and wakes no planner.
    pub fn uid_of(&self, object: &ObjectId) -> Option<String> {
        let store = self.cache.store(&object.kind)?;
        store.get(&object.key).and(store.identity(&object.key)).map(|(uid, _)| uid.to_owned())
    }

    pub(super) fn keys(&self, kind: &Kind) -> impl Iterator<Item = &'a ObjectKey> {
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
