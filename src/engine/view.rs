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
use crate::api::{
    Settings,
    duration::after,
    meta::ObjectKey,
    object::{Kind, Object, ObjectId},
};

/// The most new requests that are sent for one plan. The planner then goes to the back of the queue, so that
/// a large job cannot starve a small one.
pub(super) const BATCH_SIZE: usize = 8;

/// The cached objects, the time, and the outcomes of the planner's last requests.
///
/// It records what it is asked, and the planner runs again when an answer changes. So no planner
/// registers a watch or a timer, and none can forget to.
pub struct View<'a> {
    pub(super) cache: &'a Cache,
    pub(super) memory: Option<&'a Memory>,
    now: Timestamp,
    reads: RefCell<Reads>,
}

/// Deleting an unreadable object that is not in the cache wakes no planner, so such a plan is made again this often.
const UNREADABLE_RECHECK: Duration = Duration::from_secs(5);

/// What one plan depends on.
#[derive(Default)]
pub(super) struct Reads {
    pub dependencies: Vec<Dependency>,
    /// How many objects were read.
    pub objects: u32,
    /// The soonest time that was asked about and has not come.
    pub alarm: Option<Timestamp>,
    pub first_seen: BTreeMap<u64, Timestamp>,
    pub receipts: Vec<u64>,
    /// The kinds whose [denied](View::denied) objects were asked for.
    pub denied_kinds: Vec<Kind>,
    /// Whether a [batch](View::batch) was full, so that the plan may lack effects that are still wanted.
    pub is_partial: bool,
    /// Whether it rests on the absence of an object that is only unreadable, so that it must not be carried out.
    pub is_unfounded: bool,
}

impl Reads {
    pub fn wake_at(&mut self, time: Timestamp) {
        self.alarm = Some(self.alarm.map_or(time, |alarm| alarm.min(time)));
    }
}

impl<'a> View<'a> {
    /// A view without a memory is read-only, as `why` has one: it asks for no live read.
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

    /// Whether every object of a kind is cached. A snapshot lacks the kind of an [`ExternalStore`](super::ExternalStore),
    /// and whatever was not gathered or may not be listed.
    pub fn sees<K: Object>(&self) -> bool {
        self.coverage(&Kind::of::<K>()).is_complete()
    }

    /// Whether a snapshot was to have this kind, and could not get all of it in a namespace.
    pub fn may_lack<K: Object>(&self, namespace: &str) -> bool {
        self.cache.coverage.get(&Kind::of::<K>()).is_some_and(|coverage| !coverage.includes(namespace))
    }

    pub fn coverage(&self, kind: &Kind) -> &'a Coverage {
        match self.cache.store(kind) {
            Some(_) => self.cache.coverage.get(kind).unwrap_or(&Coverage::Everywhere),
            None => &Coverage::NotGathered,
        }
    }

    /// A cluster-scoped object.
    pub fn named<K: Object>(&self, name: &str) -> Option<&'a K> {
        self.get(&ObjectKey::cluster(name))
    }

    /// Every object of a kind, by key. Any change to one wakes the planner, so prefer [`Self::find`].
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

    /// The objects that have `value` in an index, by key.
    pub fn find<K: Object, V: Hash + 'static>(&self, index: &Index<K, V>, value: &V) -> Vec<&'a K> {
        let (kind, value) = (Kind::of::<K>(), fingerprint(value));
        let objects = self.cache.store(&kind).map_or_else(Vec::new, |store| {
            store.bucket(index, value, |keys| keys.iter().filter_map(|key| store.get(key)?.downcast_ref()).collect())
        });
        self.depend_on(Dependency::bucket(&kind, index.name, value), objects.len());
        objects
    }

    /// How many objects [`Self::find`] would give, at the cost of one.
    pub fn count<K: Object, V: Hash + 'static>(&self, index: &Index<K, V>, value: &V) -> usize {
        let (kind, value) = (Kind::of::<K>(), fingerprint(value));
        self.depend_on(Dependency::bucket(&kind, index.name, value), 1);
        self.cache.store(&kind).map_or(0, |store| store.bucket(index, value, |keys| keys.len()))
    }

    pub fn settings(&self) -> Settings {
        self.get::<ConfigMap>(&Settings::key()).map(|map| Settings::read(map).0).unwrap_or_default()
    }

    /// The time, for stamping. To decide by it, use [`Self::has_reached`].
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

    /// When an unbroken run of plans first passed this key. It is for a delay that has no stored start.
    pub fn first_seen(&self, what: impl Hash) -> Timestamp {
        let what = fingerprint(what);
        let time = self.memory.and_then(|memory| memory.first_seen.get(&what).copied()).unwrap_or(self.now);
        self.reads.borrow_mut().first_seen.insert(what, time);
        time
    }

    /// The live read that must come before a decision which a stale cache would make harmful.
    ///
    /// None once the object, or its absence, has been read after the planner first gave this `occasion`.
    /// If the object exists and has never been readable, the engine drops the plan.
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

    /// As [`Self::confirm`], for all objects of a kind. The namespace must be the one that is watched.
    pub fn confirm_all<K: Object>(&self, namespace: &str, occasion: impl Hash) -> Option<Effect> {
        let receipt = self.lacks_receipt((Kind::of::<K>(), occasion))?;
        Some(Effect::list(Kind::of::<K>(), namespace, String::new(), receipt))
    }

    /// As [`Self::confirm`], for the objects that a field selector picks. It finds those that the cache
    /// lacks, but not those that are gone.
    pub fn confirm_selected<K: Object>(&self, fields: String, occasion: impl Hash) -> Option<Effect> {
        let receipt = self.lacks_receipt((Kind::of::<K>(), &fields, occasion))?;
        Some(Effect::list(Kind::of::<K>(), "", fields, receipt))
    }

    /// The effects of a long job, as far as the engine would send them now.
    ///
    /// The engine limits every plan anyway, so this only saves working out the rest. Effects whose last try failed
    /// are kept and not counted, so they never crowd out the others.
    pub fn batch(&self, effects: impl IntoIterator<Item = Effect>) -> Vec<Effect> {
        self.batch_of(BATCH_SIZE, effects)
    }

    /// As [`Self::batch`], for effects that each bring on so much work that fewer should begin at once.
    pub fn batch_of(&self, size: usize, effects: impl IntoIterator<Item = Effect>) -> Vec<Effect> {
        let (mut batch, mut failed) = (Vec::new(), BTreeSet::new());
        for effect in effects {
            let key = effect.retry_key();
            // Objects with generated names share a back-off, so only one of them is retried.
            if self.memory.is_some_and(|memory| memory.failures.contains_key(&key)) && !failed.insert(key) {
                break;
            }
            batch.push(effect);
            if batch.len() - failed.len() == size {
                self.reads.borrow_mut().is_partial = true;
                break;
            }
        }
        batch
    }

    /// The objects whose patch by this planner the API server has denied. This is for a planner that picks among
    /// candidates, so that it can put them last.
    ///
    /// The engine repeats a patch that is passed over as a dry run. So the denial is reported for as long as it
    /// lasts, and the object leaves this set when it ends.
    pub fn denied<K: Object>(&self) -> BTreeSet<&'a ObjectKey> {
        self.reads.borrow_mut().denied_kinds.push(Kind::of::<K>());
        let denials = self.memory.iter().flat_map(|memory| memory.failures.values()).filter(|it| it.is_denial());
        let patches = denials.map(|failure| &failure.effect).filter(|effect| effect.action.verb() == Verb::Patch);
        patches.filter(|patch| patch.target.kind.is::<K>()).map(|patch| &patch.target.key).collect()
    }

    /// Why this planner's last try at an effect failed, for an event or a condition that upstream has for that.
    /// Retrying and explaining need no help from the planner.
    pub fn refusal(&self, effect: &Effect) -> Option<&'a Refusal> {
        Some(&self.memory?.failures.get(&effect.retry_key())?.refused.as_ref()?.refusal)
    }

    /// The lasting refusals of any planner's requests that are for this object, or that it waits for.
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

    /// None if there is no such object. It is for reports, and wakes no planner.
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
