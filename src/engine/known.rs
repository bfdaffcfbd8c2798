//! Distinguishes three results of looking for an object: it was found, it does not exist, or it may exist but was not
//! read.
//!
//! A running engine's cache has every object, but a snapshot lacks the objects that a dump leaves out or that the user
//! may not list. Whenever a read of a [`View`](super::View) could have found such an object, the view records a
//! [`Gap`], and the result of the read is said to *rest on* that gap. So a report such as `why` learns from
//! [`View::trace`](super::View::trace) whether a result depends on objects that were not read, and the code that
//! computes the result needs no checks of its own.

use std::collections::BTreeSet;

use crate::model::object::Kind;

/// Which of a kind's objects a list covers. An object's absence from the list proves nothing outside that coverage.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Coverage {
    #[default]
    Everywhere,
    /// The cluster's API server does not serve the kind, so no object of it exists.
    NotServed,
    Namespaces(BTreeSet<String>),
    /// The list may have some objects, but is not known to be complete for any namespace.
    NotGathered,
    /// Listing the kind is not allowed, and this is the API server's message.
    Forbidden(String),
}

impl Coverage {
    pub fn is_complete(&self) -> bool {
        matches!(self, Self::Everywhere | Self::NotServed)
    }

    pub fn includes(&self, namespace: &str) -> bool {
        self.is_complete() || matches!(self, Self::Namespaces(gathered) if gathered.contains(namespace))
    }
}

/// What a view can tell of one object.
pub enum Lookup<'a, K> {
    Known(&'a K),
    /// The object does not exist.
    Absent,
    /// The object may exist among those that were not read.
    Unknown(Gap),
}

/// A kind and a namespace that a read has searched, and in which objects may exist that the view lacks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    pub kind: Kind,
    /// The namespace that was searched, which is empty for a cluster-scoped kind. It is `None` if the missing objects
    /// may be in any namespace.
    pub namespace: Option<String>,
}

/// The kinds and namespaces that a computation looked in, and for which the view may lack objects, as with an
/// incomplete dump. With those objects, the computation might have had another result.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unknown(BTreeSet<Gap>);

impl Unknown {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn gaps(&self) -> impl Iterator<Item = &Gap> {
        self.0.iter()
    }

    pub fn add(&mut self, other: impl Into<Self>) {
        self.0.extend(other.into().0);
    }
}

impl From<Gap> for Unknown {
    fn from(gap: Gap) -> Self {
        Self([gap].into())
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use jiff::Timestamp;
    use k8s_openapi::api::core::v1::{Node, Pod};
    use serde_json::{from_value, json};

    use super::*;
    use crate::{api::meta::ObjectKey, engine::Snapshot};

    /// A snapshot with the one pod of the namespace `shop`, in which the pods of other namespaces and all Nodes are
    /// unknown.
    fn partial() -> Snapshot {
        let mut snapshot = Snapshot::default();
        snapshot.put(from_value::<Pod>(json!({"metadata": {"namespace": "shop", "name": "db"}})).unwrap());
        snapshot.cover::<Pod>(Coverage::Namespaces(["shop".to_owned()].into())).cover::<Node>(Coverage::NotGathered);
        snapshot
    }

    fn places(unknown: &Unknown) -> Vec<(&str, Option<&str>)> {
        unknown.gaps().map(|gap| (&*gap.kind.name, gap.namespace.as_deref())).collect_vec()
    }

    #[test]
    fn an_object_is_absent_only_where_all_were_read() {
        let snapshot = partial();
        let view = snapshot.view(Timestamp::UNIX_EPOCH);
        let pod = |key| view.lookup::<Pod>(&ObjectKey::parse(key));
        assert!(matches!(pod("shop/db"), Lookup::Known(_)));
        assert!(matches!(pod("shop/web"), Lookup::Absent));
        assert!(matches!(pod("bank/db"), Lookup::Unknown(_)));
    }

    #[test]
    fn a_trace_has_the_gaps_of_its_own_reads_and_not_those_of_an_inner_trace() {
        let snapshot = partial();
        let view = snapshot.view(Timestamp::UNIX_EPOCH);
        let (inner, outer) = view.trace(|| {
            view.get::<Pod>(&ObjectKey::parse("bank/db"));
            let ((), inner) = view.trace(|| _ = (view.all::<Pod>(), view.all::<Node>()));
            assert_eq!(view.all_in::<Pod>("shop").len(), 1);
            inner
        });
        assert_eq!(places(&inner), [("Node", Some("")), ("Pod", None)]);
        assert_eq!(places(&outer), [("Pod", Some("bank"))]);
    }

    #[test]
    fn a_remembered_result_brings_its_gaps_each_time() {
        let snapshot = partial();
        let view = snapshot.view(Timestamp::UNIX_EPOCH);
        for _ in 0..2 {
            let (count, unknown) = view.trace(|| view.once("pods", || view.all::<Pod>().len()));
            assert_eq!((*count, places(&unknown)), (1, vec![("Pod", None)]));
        }
        assert_eq!(view.objects_read(), 1);
    }
}
