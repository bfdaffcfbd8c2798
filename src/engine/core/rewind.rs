//! Pauses the core while a snapshot is saved or restored, and makes it begin afresh after a restore.
//!
//! The cache keeps following its watches during a restore, so nothing has to be listed again.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Core;
use crate::{
    api::meta::ObjectKey,
    engine::{planner::Planner, publish, refused::RefusalRecord},
    model::object::Kind,
};

/// The start time of a planner's delay, as [`View::first_seen`](crate::engine::View::first_seen) returned it. No API
/// object stores this time, so a snapshot of the cluster saves it, and the delay continues after a restore.
///
/// A snapshot may be restored by another build of this program, which numbers its planners differently, so a saved
/// delay may reach the wrong planner. That is harmless: `fingerprint` is the hash of the argument to `first_seen`, and
/// the wrong planner never passes that argument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delay {
    planner: usize,
    object: ObjectKey,
    fingerprint: u64,
    pub since: Timestamp,
}

/// A write that a restore has made directly to etcd, bypassing the API server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoreWrite {
    pub group: String,
    pub kind: String,
    pub key: ObjectKey,
    pub version: u64,
    pub is_deletion: bool,
}

impl Core {
    /// Stops or resumes planning.
    pub fn set_held(&mut self, is_held: bool) {
        self.is_held = is_held;
    }

    /// Whether the engine is waiting for the answer to any request. A request that has taken so long that the engine
    /// has stopped waiting for it does not count.
    pub fn is_sending(&self) -> bool {
        !self.in_flight.is_empty()
    }

    /// Whether every planner has acted on all that is in the cache.
    pub fn is_idle(&self) -> bool {
        !self.is_sending() && self.queue.is_empty()
    }

    /// Works like [`Self::is_idle`], but is also false while a debounced planner has yet to look at a change.
    pub fn is_at_rest(&self) -> bool {
        self.is_idle() && !self.queue.has_deferred()
    }

    pub fn delays(&self) -> Vec<Delay> {
        let of_tasks = self.tasks.values().flat_map(|task| {
            task.memory.first_seen.iter().map(|(&fingerprint, &since)| Delay {
                planner: task.planner,
                object: task.key.clone(),
                fingerprint,
                since,
            })
        });
        of_tasks.collect()
    }

    /// Stops planning, and drops everything but the cache: the tasks with their timers and back-offs, the records of
    /// refusals, and the unanswered requests, whose answers will be ignored.
    pub fn forget(&mut self) {
        self.is_held = true;
        (self.queue, self.tasks, self.task_ids, self.pending, self.in_flight, self.writing, self.retries) =
            Default::default();
        self.cache.overdue_writes.clear();
        self.cache.clear_unwatched::<RefusalRecord>();
    }

    /// Whether the cache has caught up with a write. That is also true if the cache does not watch the written object.
    /// A kind that was discovered at run time always counts as caught up, since its watch ends without notice if its
    /// CRD is removed.
    pub fn has_seen(&self, write: &StoreWrite) -> bool {
        let is_its_kind = |kind: &Kind| kind.name == write.kind && kind.api_resource().group == write.group;
        let mut stores = self.cache.stores().filter(|store| is_its_kind(&store.watch.kind));
        stores.all(|store| {
            store.watch.is_discovered
                || store.watch.namespace.is_some_and(|namespace| namespace != write.key.namespace)
                || store.is_watched_to(write.version)
                // If the watch was interrupted and listed the kind again, it may never report the deletion's
                // resourceVersion. So a deletion also counts as seen once the object is gone from the cache.
                || (write.is_deletion && store.identity(&write.key).is_none())
        })
    }

    /// Plans every object anew, as a core that has just listed them would, but with the planners' timers in `delays`
    /// counting from their saved start times.
    pub fn begin_again(&mut self, planners: Vec<Planner>, delays: Vec<Delay>, now: Timestamp) {
        self.forget();
        self.planners = planners.into_iter().chain(publish::planners()).collect();
        self.start_tasks(None, &ObjectKey::default(), now);
        let cached = self
            .cache
            .stores()
            .map(|store| (store.watch.kind.clone(), Vec::from_iter(store.iter().map(|(key, _)| key.clone()))));
        for (kind, keys) in Vec::from_iter(cached) {
            keys.iter().for_each(|key| self.start_tasks(Some(&kind), key, now));
        }
        for Delay { planner, object, fingerprint, since } in delays {
            if let Some(task) = self.task_ids.get(&(planner, object)).and_then(|id| self.tasks.get_mut(id)) {
                task.memory.first_seen.insert(fingerprint, since);
            }
        }
        self.is_held = false;
    }
}
