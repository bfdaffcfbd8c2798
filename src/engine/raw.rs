//! Objects as the API server sends them, so that one cache and one driver serve every kind.

use std::borrow::Cow;

use kube::{
    Resource,
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::repair;
use crate::model::json::DecodeError;

/// An object as the API server sent it. Only its metadata is parsed up front, so a malformed object cannot end a watch.
#[derive(Clone, Debug)]
pub struct RawObject {
    /// The metadata, with only the fields that identify the object and tell whether it is being deleted.
    metadata: Box<ObjectMeta>,
    /// The object's JSON. `managedFields` is left out, since planners do not read it and it is half of the text. Only
    /// `whole_if_finalized` puts it back.
    json: Box<str>,
    is_managed_by_updates_only: bool,
}

impl RawObject {
    pub fn new(object: &impl Serialize) -> serde_json::Result<Self> {
        Self::from_json(&serde_json::to_string(object)?)
    }

    pub(super) fn from_json(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            #[serde(borrow)]
            metadata: Head<'a>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Head<'a> {
            name: Option<String>,
            namespace: Option<String>,
            uid: Option<String>,
            resource_version: Option<String>,
            finalizers: Option<Vec<String>>,
            deletion_grace_period_seconds: Option<i64>,
            #[serde(borrow)]
            managed_fields: Option<&'a RawValue>,
        }
        let head = serde_json::from_str::<Envelope>(json)?.metadata;
        let metadata = ObjectMeta {
            name: head.name,
            namespace: head.namespace,
            uid: head.uid,
            resource_version: head.resource_version,
            finalizers: head.finalizers,
            deletion_grace_period_seconds: head.deletion_grace_period_seconds,
            ..ObjectMeta::default()
        };
        let json = match head.managed_fields.map(RawValue::get) {
            // `unread` is a slice of `json`, so its address gives its offset there.
            Some(unread) => {
                let start = unread.as_ptr().addr() - json.as_ptr().addr();
                [&json[..start], "null", &json[start + unread.len()..]].concat().into()
            }
            None => json.into(),
        };
        // Searching the text for "Apply" is enough to find a server-side apply. A false match, such as a manager named
        // "Apply", is harmless: `Rewriter` then only keeps managedFields that it could have cleared.
        let is_managed_by_updates_only = head.managed_fields.is_some_and(|it| !it.get().contains(r#""Apply""#));
        Ok(Self { metadata: Box::new(metadata), json, is_managed_by_updates_only })
    }

    /// Whether the object came with managedFields, and none of their entries is from a server-side apply.
    pub(super) fn is_managed_by_updates_only(&self) -> bool {
        self.is_managed_by_updates_only
    }

    /// If the object has finalizers, this restores the managedFields that parsing dropped, so that a command such as
    /// `why` can tell who added each finalizer. `json` is the full text that this object was parsed from.
    pub(super) fn whole_if_finalized(self, json: &str) -> Self {
        if self.metadata.finalizers.iter().all(Vec::is_empty) { self } else { Self { json: json.into(), ..self } }
    }

    /// Decodes the object. [`repair`] fixes or drops bad fields where that is safe.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        self.decode_repairing().map(|(object, _)| object)
    }

    /// Decodes the object, and repairs nothing.
    pub fn decode_strictly<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(&self.json)
    }

    /// Decodes the object, and also returns the error of the first field that did not fit the Rust type, and so had to
    /// be fixed or dropped.
    pub(super) fn decode_repairing<T: DeserializeOwned>(&self) -> Result<(T, Option<DecodeError>), DecodeError> {
        // Looking for bad fields is slow, so that is done only after a plain decode has failed.
        self.decode_strictly().map(|object| (object, None)).or_else(|_| repair::decode(&self.json))
    }

    /// The resourceVersion as a number. Kubernetes guarantees that, within one kind, a later change has a higher
    /// number.
    pub fn version(&self) -> u64 {
        self.metadata.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or_default()
    }

    /// Whether this is the last state of an object that the API server has removed: its deletion was requested, its
    /// grace period is over, and it has no finalizer left.
    pub(super) fn is_final(&self) -> bool {
        self.metadata.deletion_grace_period_seconds == Some(0) && self.metadata.finalizers.iter().all(Vec::is_empty)
    }
}

impl<'de> Deserialize<'de> for RawObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(serde::de::Error::custom)
    }
}

impl Resource for RawObject {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_the_managed_fields_of_the_metadata_are_dropped() {
        let fields = json!([{"manager": "é"}]);
        let object =
            |own: &Value| json!({"data": {"managedFields": fields}, "metadata": {"managedFields": own, "name": "a"}});
        assert_eq!(RawObject::new(&object(&fields)).unwrap().decode::<Value>().unwrap(), object(&Value::Null));
    }
}
