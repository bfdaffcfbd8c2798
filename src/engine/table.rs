//! The part of an API server that every [`ExternalStore`](super::ExternalStore) needs: objects with versions, a queue
//! of their changes, and the preconditions of requests.
//!
//! A table only checks a write. The store that owns the table carries the write out, and then calls [`Table::put`] or
//! [`Table::remove`], so a write that fails leaves the table as it was.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, bail};
use futures::future::BoxFuture;
use kube::Resource;
use tokio::sync::Notify;
use uuid::Uuid;

use super::{
    effect::{Action, Effect},
    raw::RawObject,
    request::Outcome,
    watch::Change,
};
use crate::{api::meta::Meta, model::object::Object};

/// A cluster-scoped object, together with whatever else its store keeps for it.
pub trait Row: Clone {
    type Object: Object;

    fn object_mut(&mut self) -> &mut Self::Object;
}

/// The result of `Table::check`, which checks a request as an API server would but changes nothing. It tells the
/// `ExternalStore` that owns the table which write, if any, to carry out.
pub enum Checked<R: Row> {
    /// Nothing is left: the request was a read, or its precondition does not hold.
    Answered(Outcome),
    /// This object is to be created. It has its UID already.
    Create(R::Object),
    /// The row is to be stored. It holds the patched object, and `old` is the object before the patch.
    Patch {
        row: R,
        old: R::Object,
    },
    Delete(R),
}

pub struct Table<R> {
    rows: BTreeMap<String, R>,
    /// The last resourceVersion that was given out. It can restart from zero with the process, since the only cache
    /// that holds these versions is in the same process.
    version: u64,
    /// The changes that the next poll reports. This is `None` before the first poll, which lists all objects instead.
    changes: Option<Vec<Change>>,
    has_changes: Arc<Notify>,
}

impl<R> Default for Table<R> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), version: 0, changes: None, has_changes: Arc::default() }
    }
}

impl<R: Row> Table<R> {
    pub fn get(&self, name: &str) -> Option<&R> {
        self.rows.get(name)
    }

    pub fn rows(&self) -> impl Iterator<Item = &R> {
        self.rows.values()
    }

    /// Checks a request as an API server would. An error means that the request is refused.
    pub fn check(&self, Effect { target, action, .. }: &Effect) -> Result<Checked<R>> {
        let conflict = Checked::Answered(Outcome::Conflict);
        Ok(match (action, self.get(&target.key.name).cloned()) {
            (
                Action::CreateAs { .. }
                | Action::Apply { .. }
                | Action::DryRun(_)
                | Action::Evict { .. }
                | Action::List { .. }
                | Action::Discover { .. },
                _,
            ) => {
                bail!("a {} cannot be asked to {action}", target.kind.name)
            }
            (Action::Create(_), Some(_)) => conflict,
            (Action::Create(object), None) => {
                let mut object: R::Object = serde_json::from_value(object.clone())?;
                object.meta_mut().uid = Some(Uuid::new_v4().to_string());
                Checked::Create(object)
            }
            (_, None) => Checked::Answered(Outcome::NotFound),
            (Action::Read { .. }, Some(mut row)) => {
                Checked::Answered(Outcome::Object(RawObject::new(row.object_mut())?))
            }
            (Action::Delete { uid, version, .. }, Some(mut row)) => {
                let object = &*row.object_mut();
                let is_same = uid == object.id() && (version.is_none() || *version == object.meta().resource_version);
                if is_same { Checked::Delete(row) } else { conflict }
            }
            (Action::Patch(_, patch), Some(mut row)) => {
                let mut patched = serde_json::to_value(&*row.object_mut())?;
                json_patch::merge(&mut patched, patch);
                let old = std::mem::replace(row.object_mut(), serde_json::from_value(patched)?);
                let is_same = old.meta().resource_version == row.object_mut().meta().resource_version;
                if is_same { Checked::Patch { row, old } } else { conflict }
            }
        })
    }

    /// Adds a row, or replaces the one of its name. Returns the object with its new resourceVersion.
    pub fn put(&mut self, mut row: R) -> Result<RawObject> {
        let object = self.publish(&mut row, Change::Applied)?;
        self.rows.insert(object.short_name().to_owned(), row);
        Ok(object)
    }

    pub fn remove(&mut self, mut row: R) -> Result<()> {
        let object = self.publish(&mut row, Change::Deleted)?;
        self.rows.remove(object.short_name());
        Ok(())
    }

    /// Gives a row's object its next resourceVersion, and queues the change for the next poll.
    fn publish(&mut self, row: &mut R, change: fn(RawObject) -> Change) -> Result<RawObject> {
        self.version += 1;
        row.object_mut().meta_mut().resource_version = Some(self.version.to_string());
        let object = RawObject::new(row.object_mut())?;
        if let Some(changes) = &mut self.changes {
            changes.push(change(object.clone()));
            self.has_changes.notify_one();
        }
        Ok(object)
    }

    pub fn was_polled(&self) -> bool {
        self.changes.is_some()
    }

    /// Returns the changes since the last call, in order. The first call returns a full list.
    pub fn poll(&mut self) -> Vec<Change> {
        self.changes.replace(Vec::new()).unwrap_or_else(|| {
            vec![Change::Listed(self.rows.values_mut().flat_map(|row| RawObject::new(row.object_mut())).collect())]
        })
    }

    /// Returns a future that completes once there is a change to poll. It does not borrow the table, so the store's
    /// lock is free while it waits.
    pub fn until_changed(&self) -> BoxFuture<'static, ()> {
        let has_changes = self.has_changes.clone();
        Box::pin(async move { has_changes.notified().await })
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use k8s_openapi::api::core::v1::Node;

    use super::*;
    use crate::model::object::ObjectId;

    impl Row for Node {
        type Object = Self;

        fn object_mut(&mut self) -> &mut Self {
            self
        }
    }

    fn node(name: &str) -> Node {
        let mut node = Node::default();
        node.metadata.name = Some(name.to_owned());
        node
    }

    /// Answers a request like a minimal store, whose writes only update the table.
    fn answer(table: &mut Table<Node>, effect: &Effect) -> Outcome {
        match table.check(effect).unwrap() {
            Checked::Answered(outcome) => outcome,
            Checked::Create(row) | Checked::Patch { row, .. } => Outcome::Object(table.put(row).unwrap()),
            Checked::Delete(row) => table.remove(row).map(|()| Outcome::Accepted).unwrap(),
        }
    }

    fn stored(table: &mut Table<Node>, effect: &Effect) -> Node {
        let Outcome::Object(object) = answer(table, effect) else { panic!("{effect:?} failed") };
        object.decode().unwrap()
    }

    fn annotation(node: &Node) -> Effect {
        Effect::patch(node, |node| node.annotate("seen", true)).unwrap()
    }

    fn polled(table: &mut Table<Node>) -> Vec<String> {
        let brief = |object: &RawObject| format!("{}@{}", object.short_name(), object.version());
        let describe = |change: Change| match change {
            Change::Listed(objects) => format!("listed {}", itertools::join(objects.iter().map(brief), " ")),
            Change::Applied(object) => format!("applied {}", brief(&object)),
            Change::Deleted(object) => format!("deleted {}", brief(&object)),
        };
        table.poll().into_iter().map(describe).collect()
    }

    #[test]
    fn the_first_poll_lists_what_came_before_it_and_later_ones_give_each_change_in_order() {
        let mut table = Table::default();
        let [a, b] = ["a", "b"].map(|name| stored(&mut table, &Effect::create(&node(name))));
        answer(&mut table, &Effect::delete(&b));
        assert_eq!(polled(&mut table), ["listed a@1"]);
        assert!(table.until_changed().now_or_never().is_none());

        answer(&mut table, &annotation(&a));
        answer(&mut table, &Effect::delete(&a));
        assert!(table.until_changed().now_or_never().is_some());
        assert_eq!(polled(&mut table), ["applied a@4", "deleted a@5"]);
        assert_eq!(polled(&mut table), [""; 0]);
    }

    #[test]
    fn a_write_takes_effect_only_on_the_object_that_it_was_planned_for() {
        let mut table = Table::default();
        let first = stored(&mut table, &Effect::create(&node("a")));
        let patched = stored(&mut table, &annotation(&first));
        for stale in [Effect::create(&node("a")), annotation(&first), Effect::delete_unchanged(&first)] {
            assert!(matches!(answer(&mut table, &stale), Outcome::Conflict), "{stale:?}");
        }
        assert_eq!(stored(&mut table, &Effect::new(ObjectId::of(&first), Action::Read { receipt: 0 })), patched);
        assert!(matches!(answer(&mut table, &Effect::delete_unchanged(&patched)), Outcome::Accepted));
        assert!(matches!(answer(&mut table, &Effect::delete(&patched)), Outcome::NotFound));

        stored(&mut table, &Effect::create(&first));
        assert!(matches!(answer(&mut table, &Effect::delete(&first)), Outcome::Conflict));
    }

    #[test]
    fn checking_changes_nothing_and_refuses_what_only_an_api_server_does() {
        let mut table = Table::default();
        let a = stored(&mut table, &Effect::create(&node("a")));
        assert!(matches!(table.check(&annotation(&a)).unwrap(), Checked::Patch { row, old } if old == a && row != a));
        assert_eq!(table.get("a"), Some(&a));
        let refusal = table.check(&Effect::evict(&a, None)).err().unwrap();
        assert_eq!(refusal.to_string(), "a Node cannot be asked to evict");
    }
}
