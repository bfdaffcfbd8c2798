//! A copy of the cluster's objects at one moment, for asking planners what they would do without doing it. It has
//! nothing to do with the snapshots of `fauxmetal snapshot`.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;

use super::{
    cache::Cache,
    known::Coverage,
    planner::Planner,
    raw::RawObject,
    refused::RefusalRecord,
    source::Source,
    view::View,
    watch::{Change, Watch},
};
use crate::model::{
    object::{Kind, ObjectId},
    reason::Reason,
    settings::SETTINGS_NAMESPACE,
};
#[cfg(test)]
use {
    super::{
        effect::{Action, Effect, Part},
        plan::Plan,
    },
    crate::model::object::Object,
    serde_json::Value,
};

#[derive(Default)]
pub struct Snapshot {
    cache: Cache,
}

impl Snapshot {
    /// Lists every kind. [`View::coverage`] tells which of them could not be listed in full.
    pub async fn take(source: &Source, watches: &[Watch]) -> kube::Result<Self> {
        let listings = futures::future::try_join_all(watches.iter().map(|watch| source.list(watch))).await?;
        let kinds = watches.iter().map(|watch| &watch.kind);
        let (lists, coverage): (Vec<_>, _) =
            kinds.zip(listings).map(|(kind, it)| ((kind.clone(), it.items), (kind.clone(), it.coverage))).unzip();
        let mut snapshot = Self::of(watches, lists);
        snapshot.cache.coverage = coverage;
        Ok(snapshot)
    }

    /// Lists each kind in `watches` that the snapshot lacks or holds only in part, and adds the result to the snapshot.
    pub async fn complete(&mut self, source: &Source, watches: &[Watch]) -> kube::Result<()> {
        let mut lacking = watches.to_vec();
        lacking.retain(|watch| !self.cache.store(&watch.kind).is_some_and(|store| store.watch.covers(watch)));
        let listed = Self::take(source, &lacking).await?;
        self.cache.absorb(listed.cache);
        Ok(())
    }

    pub fn of(watches: &[Watch], lists: impl IntoIterator<Item = (Kind, Vec<RawObject>)>) -> Self {
        let mut cache = Cache::new(watches);
        for (kind, objects) in lists {
            if let Some(store) = cache.store_mut(&kind) {
                store.watched(Change::Listed(objects));
            }
        }
        Self::with_published_refusals(cache)
    }

    fn with_published_refusals(mut cache: Cache) -> Self {
        let maps = View::new(&cache, None, Timestamp::MIN).all_in::<ConfigMap>(SETTINGS_NAMESPACE);
        let published: Vec<_> = maps.into_iter().filter_map(RefusalRecord::from_config_map).collect();
        published.into_iter().for_each(|record| cache.put(record));
        Self { cache }
    }

    /// Drops every kind that is not in `watches`. The records of refused requests are always kept.
    pub fn keep_only(&mut self, watches: &[Watch]) {
        self.cache.retain(|kind| kind.is::<RefusalRecord>() || watches.iter().any(|watch| watch.kind == *kind));
    }

    /// Adds an object, or replaces the one with its key.
    pub fn put<K: crate::model::object::Object>(&mut self, object: K) -> &mut Self {
        self.cache.put(object);
        self
    }

    /// Sets how much of a kind the snapshot is known to have.
    pub fn cover<K: crate::model::object::Object>(&mut self, coverage: Coverage) -> &mut Self {
        self.cache.add_unwatched::<K>();
        self.cache.coverage.insert(Kind::of::<K>(), coverage);
        self
    }

    pub fn view(&self, now: Timestamp) -> View<'_> {
        View::new(&self.cache, None, now)
    }
}

impl View<'_> {
    /// Returns a snapshot of the cached objects, so that a slow report can read them without blocking the engine.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::with_published_refusals(self.cache.copy())
    }

    /// Returns each object for which a planner is waiting, with the reason.
    #[cfg(test)]
    pub fn waits(&self, planner: &Planner) -> Vec<(ObjectId, Reason)> {
        let Some(kind) = &planner.subject else { return Vec::new() };
        let ids = self.keys(kind).map(|key| ObjectId { kind: kind.clone(), key: key.clone() });
        ids.filter_map(|id| self.wait(planner, &id).map(|reason| (id, reason))).collect()
    }

    /// Returns why a planner is waiting in its work on this object, if it is.
    pub fn wait(&self, planner: &Planner, object: &ObjectId) -> Option<Reason> {
        planner.subject.as_ref().filter(|kind| **kind == object.kind)?;
        Some(planner.plan(self, &object.key)?.waiting?.explain(object))
    }
}

/// These methods build the snapshots of planners' unit tests.
#[cfg(test)]
impl Snapshot {
    /// Records that the API server keeps refusing a request, as the core would.
    pub fn refuse(
        &mut self,
        effect: &super::effect::Effect,
        waiter: &impl crate::model::object::Object,
        message: &str,
    ) -> &mut Self {
        let (verb, target, waiter) = (effect.action.verb(), effect.target.clone(), Some(ObjectId::of(waiter)));
        let (controller, message, since) = (String::new(), message.to_owned(), Timestamp::UNIX_EPOCH);
        let name = format!("{verb} {target}");
        self.put(RefusalRecord::new(
            &name,
            super::refused::RefusedRequest { verb, target, waiter, controller, message, since },
        ))
    }

    pub fn remove<K: crate::model::object::Object>(&mut self, object: &K) -> &mut Self {
        self.cache.remove(&ObjectId::of(object));
        self
    }
}

#[cfg(test)]
impl Effect {
    /// Returns `object` as it would be after this create or patch.
    pub fn applied_to<K: Object>(&self, object: &K) -> K {
        let mut json = serde_json::to_value(object).unwrap();
        match &self.action {
            Action::Create(created) | Action::CreateAs { object: created, .. } => json = created.clone(),
            Action::Patch(_, patch) if self.target == ObjectId::of(object) => json_patch::merge(&mut json, patch),
            _ => panic!("{self:?} does not write {}", ObjectId::of(object)),
        }
        serde_json::from_value(json).unwrap()
    }
}

/// Checks that the plan's only write is this patch, and returns the object after it.
#[cfg(test)]
#[track_caller]
pub fn patched<K: Object, W>(plan: &Plan<W>, before: &K, part: Part, mut patch: Value) -> K {
    patch["metadata"]["resourceVersion"] = Value::Null;
    let writes: Vec<_> = plan.effects.iter().map(|it| (it.target.clone(), it.action.clone())).collect();
    assert_eq!(writes, [(ObjectId::of(before), Action::Patch(part, patch))]);
    plan.effects[0].applied_to(before)
}
