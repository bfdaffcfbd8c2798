//! Finds out what a pod's write changes, while `explore` is recording requests. For that, the emulator reads the
//! written object with its own client, before and after the write.
//!
//! The API server's answer to a write is not enough: it lacks the old version, and looks the same if nothing changed.

use kube::Client;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{fields, wire::Head};
use crate::model::api_request::{ApiRequest, Change, Target, Verb};

/// The state of a write's target before the write is sent.
pub struct Before<'a> {
    client: &'a Client,
    collection: String,
    /// The object's name, encoded for a URL.
    name: Option<String>,
    /// The object, if it exists. For the deletion of a collection, this is the first object that the request selects.
    object: Option<Value>,
}

impl<'a> Before<'a> {
    pub async fn read(client: &'a Client, collection: String, request: &ApiRequest, query: &str) -> Self {
        let name = request.target.name.as_ref().map(|name| utf8_percent_encode(name, NON_ALPHANUMERIC).to_string());
        let mut before = Self { client, collection, name, object: None };
        before.object = match request.verb {
            Verb::DeleteCollection => before.first_listed(query).await.flatten(),
            _ => before.present().await,
        };
        before
    }

    /// Copies the stored object's kind and `generateName` into `target`, since a request's URL has neither.
    pub fn describe(&self, target: &mut Target) {
        if let Some(object) = self.object.as_ref().filter(|_| self.name.is_some()) {
            target.kind = object["kind"].as_str().map(Into::into);
            target.generate_name = object["metadata"]["generateName"].as_str().map(Into::into);
        }
    }

    /// Predicts what the write would change. The outer `None` means that only a dry run can tell, and the inner `None`
    /// means that nothing would change.
    pub fn foreseen(&self, request: &ApiRequest) -> Option<Option<Change>> {
        match (request.verb, request.target.subresource.as_deref()) {
            (Verb::Delete | Verb::DeleteCollection, _) | (Verb::Create, Some("eviction")) => {
                Some((self.object.is_some() && !self.is_deleting()).then_some(Change::Deleted))
            }
            (Verb::Create, None) => Some(self.object.is_none().then_some(Change::Created)),
            _ => None,
        }
    }

    /// Returns the change that turns the object into the result of a dry run.
    pub fn change_to(&self, result: &Value) -> Option<Change> {
        fields::change(self.object.as_ref(), result)
    }

    /// Returns what a successful write has changed. `body` is the request's body, and `answer` is from the response.
    pub async fn change(&self, request: &ApiRequest, body: &[u8], answer: Option<&Head>) -> Option<Change> {
        let version = answer.and_then(|head| head.metadata.resource_version.as_deref());
        if request.verb == Verb::Create && request.target.subresource.is_none() {
            // A review, such as a TokenReview, is answered but never stored. It has no resourceVersion, and changes
            // nothing.
            return version.map(|_| Change::Created);
        }
        if let Some(deletion) = self.foreseen(request) {
            return deletion;
        }
        if version.is_some() && version == self.metadata("resourceVersion").and_then(Value::as_str) {
            // An unchanged resourceVersion usually means that nothing changed. The exception is the write that removes
            // a deleting object's last finalizer, after which the object is gone.
            let has_ended = self.is_deleting() && self.present().await.is_none();
            return has_ended.then(|| Change::Updated(["metadata.finalizers".to_owned()].into()));
        }
        // Other writers react within milliseconds, so a plain read could include their changes. The exact versions
        // before and after this write are compared instead, if the API server still has them.
        if let Some(version) = version.and_then(|version| version.parse::<u64>().ok())
            && let (Some(old), Some(Some(new))) = tokio::join!(self.at(version.saturating_sub(1)), self.at(version))
        {
            // If a patch changes nothing, the answer has the resourceVersion of someone else's earlier write. `is_idle`
            // detects that case, so that the earlier write's change is not attributed to this patch.
            let is_idle = request.verb == Verb::Patch && old.as_ref().is_some_and(|old| fields::holds(old, body));
            return fields::change(old.as_ref(), &new).filter(|_| !is_idle);
        }
        self.change_to(&self.present().await?)
    }

    fn metadata(&self, field: &str) -> Option<&Value> {
        self.object.as_ref()?["metadata"].get(field)
    }

    fn is_deleting(&self) -> bool {
        self.metadata("deletionTimestamp").is_some()
    }

    async fn present(&self) -> Option<Value> {
        self.get(format!("{}/{}", self.collection, self.name.as_ref()?)).await
    }

    /// Returns the object as it was at a resourceVersion. The outer `None` means that the server cannot tell, and the
    /// inner `None` means that the object did not exist then.
    async fn at(&self, version: u64) -> Option<Option<Value>> {
        let name = self.name.as_ref()?;
        self.first_listed(&format!(
            "fieldSelector=metadata.name%3D{name}&resourceVersionMatch=Exact&resourceVersion={version}"
        ))
        .await
    }

    async fn first_listed(&self, query: &str) -> Option<Option<Value>> {
        let mut list = self.get(format!("{}?{query}", self.collection)).await?;
        Some(list.pointer_mut("/items/0").map(Value::take))
    }

    async fn get(&self, url: String) -> Option<Value> {
        let text = self.client.request_text(http::Request::get(url).body(Vec::new()).ok()?).await.ok()?;
        serde_json::from_str(&text).ok()
    }
}
