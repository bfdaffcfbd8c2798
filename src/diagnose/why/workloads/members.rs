//! Collects the reasons why the pods of a workload, a namespace or a Service are waiting, so that `why` can give them
//! as that object's reasons.

use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;

use crate::{
    diagnose::why::{
        explanation::{Explanation, MOST_LISTED, dependency},
        pods, unknown,
    },
    engine::{ObjectId, View},
    model::reason::Reason,
};

/// For each pod in a group, the reasons why it waits, restated as reasons of the object that depends on the pods.
pub struct Members(Vec<Vec<Reason>>);

impl Members {
    pub fn of<'a>(view: &View, members: impl IntoIterator<Item = &'a Pod>) -> Self {
        let waits = members.into_iter().map(|pod| {
            let own = unknown::checked(view, || pods::pod(view, pod).into_waits());
            own.into_iter().map(|cause| dependency(&ObjectId::of(pod), cause)).collect_vec()
        });
        Self(waits.filter(|waits| !waits.is_empty()).collect())
    }

    pub fn first(&self) -> Option<Reason> {
        self.0.iter().flatten().next().cloned()
    }

    /// Adds the waits of the first few pods, and counts the other pods that wait.
    pub fn add_to(self, explanation: &mut Explanation) {
        let unlisted = self.0.len().saturating_sub(MOST_LISTED);
        explanation.add_waits(self.0.into_iter().take(MOST_LISTED).flatten());
        explanation.add_count(unlisted, "pods");
    }
}
