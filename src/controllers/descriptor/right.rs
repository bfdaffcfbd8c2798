//! Defines a right, which is like an RBAC rule: the requests that a controller may send for one kind.
//!
//! The simulation fails if a controller sends a request without the right to it. Also, for each right to write, an
//! end-to-end test has the API server deny that write, which shows that the write is really made.

use crate::engine::{Kind, Object, Verb};
#[cfg(test)]
use crate::engine::{ObjectId, Watch};

#[cfg_attr(not(test), allow(dead_code, reason = "only tests read rights"))]
pub struct Right {
    pub kind: Kind,
    pub verbs: &'static [Verb],
    /// The namespace to which the right is limited, if any.
    pub namespace: Option<&'static str>,
}

/// Returns the right to use `verbs` on the kind `K`, in all namespaces. Any write includes [`Verb::Read`], because the
/// engine reads an object back after a conflict. [`Verb::List`] includes watching. A controller gets it automatically
/// for the kinds in its `watches`, so it has to be given here only for a kind that is discovered at run time.
pub fn may<K: Object>(verbs: &'static [Verb]) -> Right {
    Right { kind: Kind::of::<K>(), verbs, namespace: None }
}

impl Right {
    pub fn within(self, namespace: &'static str) -> Self {
        Self { namespace: Some(namespace), ..self }
    }
}

#[cfg(test)]
impl Right {
    /// Returns the right that is needed to list and watch the objects of `watch`.
    pub fn to_keep(watch: Watch) -> Self {
        Self { kind: watch.kind, verbs: &[Verb::List], namespace: watch.namespace }
    }

    pub fn includes(&self, verb: Verb) -> bool {
        self.verbs.contains(&verb) || (verb == Verb::Read && self.verbs.iter().any(|own| *own != Verb::List))
    }

    /// Whether the right covers a request. As in RBAC, the version of the kind plays no part.
    pub fn allows(&self, verb: Verb, target: &ObjectId) -> bool {
        self.kind.plural == target.kind.plural
            && self.includes(verb)
            && self.namespace.is_none_or(|only| target.key.namespace == only)
            && self.kind.api_resource().group == target.kind.api_resource().group
    }
}
