//! Narrows what the page shows to the user's search words, and to a size that does not grow with the cluster.

use itertools::Itertools;
use k8s_openapi::api::{core::v1::PersistentVolumeClaim, storage::v1::VolumeAttachment};
use serde::Serialize;

use crate::{
    api::{BareMetalHost, MachineConfigPool},
    diagnose::why::Explanation,
    engine::ObjectId,
    model::reason::Reason,
};

/// The user's search words. An item matches if its terms contain all of them, in any letter case.
pub struct Filter(Vec<String>);

/// The first items of a list, and how many more there are.
#[derive(Serialize)]
pub struct Excerpt<T> {
    pub shown: Vec<T>,
    pub more: usize,
}

impl Filter {
    pub fn new(text: &str) -> Self {
        Self(text.split_whitespace().map(str::to_lowercase).collect())
    }

    pub fn admits(&self, mut terms: impl Iterator<Item = String>) -> bool {
        if self.0.is_empty() {
            return true;
        }
        let text = terms.join(" ").to_lowercase();
        self.0.iter().all(|word| text.contains(word))
    }

    /// Whether one of the words is exactly this object, as in `host/worker-1`.
    pub fn names(&self, object: &ObjectId) -> bool {
        references(object).iter().any(|reference| self.0.contains(reference))
    }
}

impl<T> Excerpt<T> {
    pub fn of(mut items: Vec<T>, most: usize) -> Self {
        let more = items.len().saturating_sub(most);
        items.truncate(most);
        Self { shown: items, more }
    }
}

/// The ways in which a command line names an object: `KIND/NAME` and `KIND/NAMESPACE/NAME`, also with the short kind.
pub fn references(ObjectId { kind, key }: &ObjectId) -> Vec<String> {
    let short = match kind {
        _ if kind.is::<BareMetalHost>() => Some("host"),
        _ if kind.is::<MachineConfigPool>() => Some("pool"),
        _ if kind.is::<PersistentVolumeClaim>() => Some("pvc"),
        _ if kind.is::<VolumeAttachment>() => Some("attachment"),
        _ => None,
    };
    let kinds = short.map(str::to_owned).into_iter().chain([kind.name.to_lowercase()]);
    kinds.flat_map(|kind| [format!("{kind}/{}", key.name), format!("{kind}/{key}")]).dedup().collect()
}

/// Returns the searchable text of an explanation from `why`, which the filter matches against the user's words. It
/// consists of the message of each reason and of each of its causes, and the names of the objects that they refer to.
pub fn terms_of(why: &Explanation) -> impl Iterator<Item = String> {
    let reasons = why.waits().chain(&why.later).flat_map(Reason::chain);
    reasons.flat_map(|reason| reason.objects.iter().flat_map(references).chain([reason.message.clone()]))
}
