//! Decides which task is planned next, and wakes a task when data that it read changes or its timer fires.

use std::collections::{BTreeSet, HashMap, VecDeque};

use jiff::Timestamp;

use super::dependency::Dependency;

/// Identifies a task, which is one planner's work on one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TaskId(pub u64);

#[derive(Default)]
struct Slot {
    dependencies: Vec<Dependency>,
    alarm: Option<Timestamp>,
    not_before: Timestamp,
    is_queued: bool,
    /// Whether the task has been woken before `not_before`, and is waiting for that time.
    is_deferred: bool,
}

/// Tasks are planned in the order in which they were woken, and no task is in the queue twice.
#[derive(Default)]
pub(super) struct Queue {
    slots: HashMap<TaskId, Slot>,
    readers: BTreeSet<(Dependency, TaskId)>,
    alarms: BTreeSet<(Timestamp, TaskId)>,
    ready: VecDeque<TaskId>,
}

impl Queue {
    pub fn add(&mut self, task: TaskId) {
        self.slots.entry(task).or_default();
    }

    pub fn remove(&mut self, task: TaskId) {
        self.sleep(task, Vec::new(), None, Timestamp::MIN);
        self.slots.remove(&task);
    }

    pub fn wake(&mut self, task: TaskId, now: Timestamp) {
        let Some(slot) = self.slots.get_mut(&task).filter(|slot| !slot.is_queued) else { return };
        slot.is_deferred = now < slot.not_before;
        if slot.is_deferred {
            let until = slot.not_before;
            self.set_alarm(task, Some(until));
        } else {
            slot.is_queued = true;
            self.ready.push_back(task);
        }
    }

    pub fn wake_readers(&mut self, dependency: Dependency, now: Timestamp) {
        let readers = self.readers.range((dependency, TaskId(0))..=(dependency, TaskId(u64::MAX)));
        for task in readers.map(|(_, task)| *task).collect::<Vec<_>>() {
            self.wake(task, now);
        }
    }

    pub fn wake_due(&mut self, now: Timestamp) {
        while let Some((_, task)) = self.alarms.first().copied().filter(|(time, _)| *time <= now) {
            self.set_alarm(task, None);
            self.wake(task, now);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ready.is_empty()
    }

    pub fn has_deferred(&self) -> bool {
        self.alarms.iter().any(|(_, task)| self.slots.get(task).is_some_and(|slot| slot.is_deferred))
    }

    pub fn pop(&mut self) -> Option<TaskId> {
        let task = self.ready.pop_front()?;
        self.slots.entry(task).and_modify(|slot| slot.is_queued = false);
        Some(task)
    }

    /// Sets the dependencies and the alarm that wake a task. Even if woken earlier, it is not planned before
    /// `not_before`.
    pub fn sleep(
        &mut self,
        task: TaskId,
        mut dependencies: Vec<Dependency>,
        alarm: Option<Timestamp>,
        not_before: Timestamp,
    ) {
        let Some(slot) = self.slots.get_mut(&task) else { return };
        dependencies.sort_unstable();
        dependencies.dedup();
        for dropped in slot.dependencies.iter().filter(|dependency| dependencies.binary_search(dependency).is_err()) {
            self.readers.remove(&(*dropped, task));
        }
        let added = dependencies.iter().filter(|dependency| slot.dependencies.binary_search(dependency).is_err());
        self.readers.extend(added.map(|dependency| (*dependency, task)));
        slot.dependencies = dependencies;
        slot.not_before = not_before;
        self.set_alarm(task, alarm);
    }

    pub fn next_alarm(&self) -> Option<Timestamp> {
        self.alarms.first().map(|(time, _)| *time)
    }

    fn set_alarm(&mut self, task: TaskId, alarm: Option<Timestamp>) {
        let Some(slot) = self.slots.get_mut(&task) else { return };
        if let Some(old) = std::mem::replace(&mut slot.alarm, alarm) {
            self.alarms.remove(&(old, task));
        }
        self.alarms.extend(alarm.map(|time| (time, task)));
    }
}
