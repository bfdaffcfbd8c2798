//! Records the requests that the API server keeps refusing, so that planners and users can read about them.
//!
//! The core keeps a record of each such request in its cache. The record cannot be stored on the affected object, since
//! writes to that object are being refused. So it is [published](super::publish) as a ConfigMap for `why` to read.

use std::fmt;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::CustomResource;
use serde::{Deserialize, Serialize};

use super::{cache::Index, effect::Verb};
use crate::{
    api::meta::{Meta, ObjectKey},
    model::{
        object::ObjectId,
        reason::{Code, Explain, Reason},
        settings::SETTINGS_NAMESPACE,
        shorthand::{config_map, string_map},
    },
};

/// This label marks the ConfigMaps that hold refusals. Its value is the version of their format.
const LABEL: &str = "fauxmetal.test/refusal";
const FORMAT_VERSION: &str = "1";
const DATA_KEY: &str = "refusal.json";
/// Messages are cut to this many bytes, since a webhook can answer with more text than a ConfigMap holds.
const LONGEST_MESSAGE: usize = 2000;

pub(super) const BY_OBJECT: Index<RefusalRecord, ObjectId> =
    Index::new("object", |record| record.spec.objects().cloned().collect());

/// A request that keeps being refused. It is the spec of the kind `RefusalRecord`, which no API server serves. The kind
/// exists so that the cache can index the records and wake the planners that read them.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(group = "fauxmetal.test", version = "v1alpha1", kind = "RefusalRecord", schema = "disabled")]
#[kube(derive = "PartialEq")]
pub struct RefusedRequest {
    pub verb: Verb,
    pub target: ObjectId,
    /// The object that cannot go on until the request succeeds.
    pub waiter: Option<ObjectId>,
    pub controller: String,
    /// The API server's error message.
    pub message: String,
    pub since: Timestamp,
}

impl RefusedRequest {
    /// The objects on which the refusal is reported: the request's target, and the object that cannot go on until the
    /// request succeeds.
    pub fn objects(&self) -> impl Iterator<Item = &ObjectId> {
        [&self.target].into_iter().chain(self.waiter.as_ref().filter(|waiter| **waiter != self.target))
    }

    pub fn reason(&self) -> Reason {
        let code = match self.verb {
            Verb::Create | Verb::Apply | Verb::Patch | Verb::PatchStatus | Verb::Delete => Code::WriteRefused,
            Verb::Evict => Code::EvictionRefused,
            Verb::Read | Verb::List | Verb::Discover => Code::ReadRefused,
        };
        Reason::new(code, self).naming([self.target.clone()]).since(self.since)
    }
}

impl fmt::Display for RefusedRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { verb, target, message, .. } = self;
        let message = &message[..message.floor_char_boundary(LONGEST_MESSAGE)];
        match target.key.name.as_str() {
            "" => write!(f, "cannot {verb} {} objects: {message}", target.kind.name),
            _ => write!(f, "cannot {verb} {target}: {message}"),
        }
    }
}

impl Explain for RefusedRequest {
    fn explain(&self, _: &ObjectId) -> Reason {
        self.reason()
    }
}

impl RefusalRecord {
    pub(super) fn config_map_key(&self) -> ObjectKey {
        ObjectKey::new(SETTINGS_NAMESPACE, self.short_name())
    }

    pub(super) fn to_config_map(&self) -> ConfigMap {
        let mut request = self.spec.clone();
        request.message.truncate(request.message.floor_char_boundary(LONGEST_MESSAGE));
        let data = string_map(&[(DATA_KEY, &serde_json::json!(request).to_string())]);
        let mut map = config_map(self.config_map_key(), data);
        map.metadata.labels = Some(string_map(&[(LABEL, FORMAT_VERSION)]));
        map
    }

    pub(super) fn is_published_as(map: &ConfigMap) -> bool {
        map.label(LABEL).is_some() && map.key().namespace == SETTINGS_NAMESPACE
    }

    /// Reads a refused request from the ConfigMap in which the engine has reported it. Returns `None` for any other
    /// ConfigMap, and for another version of the format.
    pub(super) fn from_config_map(map: &ConfigMap) -> Option<Self> {
        map.label(LABEL).filter(|version| *version == FORMAT_VERSION)?;
        Some(Self::new(map.short_name(), serde_json::from_str(map.data.as_ref()?.get(DATA_KEY)?).ok()?))
    }
}
