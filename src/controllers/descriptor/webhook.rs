//! Defines an admission webhook: a function that decides on typed objects, and the encoding of its response.

use kube::core::{
    DynamicObject, Status,
    admission::{AdmissionRequest, AdmissionResponse},
};
use serde_json::Value;

use crate::engine::{Kind, Object, RawObject, View};

/// Why a write is refused.
#[derive(Debug, PartialEq, Eq)]
pub enum Denial {
    Forbidden(Vec<String>),
    /// The refusal is worded as a schema violation, as some of upstream's webhooks word theirs.
    Invalid(Vec<String>),
    /// The refusal may be due to a stale cache, so the server retries the decision briefly before it refuses.
    NotYet(String),
}

impl Denial {
    /// Returns the denial that `deny` builds from the error messages in `complaints`, or `Ok` if there are none.
    pub fn check(deny: fn(Vec<String>) -> Self, complaints: impl IntoIterator<Item = String>) -> Result<(), Self> {
        let complaints = Vec::from_iter(complaints);
        if complaints.is_empty() { Ok(()) } else { Err(deny(complaints)) }
    }

    fn status(&self, request: &Request) -> Status {
        let joined = |complaints: &[String]| match complaints {
            [only] => only.clone(),
            several => format!("[{}]", several.join(", ")),
        };
        match self {
            Self::Forbidden(complaints) => Status::failure(&joined(complaints), "Forbidden").with_code(403),
            Self::NotYet(complaint) => Status::failure(complaint, "Forbidden").with_code(403),
            Self::Invalid(complaints) => {
                let (kind, name) = (&request.kind, &request.name);
                let message = format!("{}.{} {name:?} is invalid: {}", kind.kind, kind.group, joined(complaints));
                Status::failure(&message, "Invalid").with_code(422)
            }
        }
    }
}

pub type Request = AdmissionRequest<DynamicObject>;
type Decide = dyn Fn(&View, &Request) -> Result<json_patch::Patch, Denial> + Send + Sync;

pub struct Webhook {
    /// The name of the webhook configuration object that lists this webhook.
    pub configuration: &'static str,
    pub name: &'static str,
    pub kind: Kind,
    pub is_mutating: bool,
    pub operations: &'static [&'static str],
    /// The subresources for which the webhook is called, such as `/exec`. The empty string stands for the object
    /// itself.
    pub endpoints: &'static [&'static str],
    /// A CEL expression. The API server calls the webhook only for the requests of which it is true.
    pub condition: Option<&'static str>,
    /// Whether the API server refuses a write when the emulator does not answer the webhook (`failurePolicy: Fail`).
    pub is_mandatory: bool,
    /// If this list is not empty, the webhook is called only for objects with one of these names.
    pub only_names: Vec<String>,
    pub handler: Handler,
}

pub enum Handler {
    Decide(Box<Decide>),
    /// Lets a user create their own CRD in place of one that fauxmetal has installed. The emulator frees the name by
    /// deleting its CRD, unless the user has changed that or created objects of its kind. This is the only webhook with
    /// a side effect.
    DeleteUnusedCrd,
}

impl Webhook {
    /// Builds a validating webhook. `validate` is given the stored object, if this is an update, and the new object.
    pub fn validating<K: Object>(
        configuration: &'static str,
        name: &'static str,
        validate: fn(&View, Option<&K>, &K) -> Result<(), Denial>,
    ) -> Self {
        let decide = move |view: &View, request: &Request| {
            // A stored object that cannot be decoded is treated as absent, so that an update can still correct it.
            let old = request.old_object.as_ref().and_then(|old| decode(old).ok());
            if let Some(new) = &request.object {
                validate(view, old.as_ref(), &decode(new)?)?;
            }
            Ok(json_patch::Patch::default())
        };
        Self::new::<K>(configuration, name, false, Handler::Decide(Box::new(decide)))
    }

    pub fn mutating<K: Object>(configuration: &'static str, name: &'static str, change: fn(&View, &mut K)) -> Self {
        Self::admitting(configuration, name, move |view, _, object| {
            change(view, object);
            Ok(())
        })
    }

    /// Builds a mutating webhook that may also refuse the write.
    pub fn admitting<K: Object>(
        configuration: &'static str,
        name: &'static str,
        change: impl Fn(&View, &Request, &mut K) -> Result<(), Denial> + Send + Sync + 'static,
    ) -> Self {
        let decide = move |view: &View, request: &Request| {
            let Some(sent) = &request.object else { return Ok(json_patch::Patch::default()) };
            let mut object = decode(sent)?;
            let before = to_json(&object);
            change(view, request, &mut object)?;
            Ok(patch_for(to_json(sent), &before, to_json(&object)))
        };
        Self::new::<K>(configuration, name, true, Handler::Decide(Box::new(decide)))
    }

    pub fn new<K: Object>(
        configuration: &'static str,
        name: &'static str,
        is_mutating: bool,
        handler: Handler,
    ) -> Self {
        Self {
            configuration,
            name,
            kind: Kind::of::<K>(),
            is_mutating,
            operations: &["CREATE", "UPDATE"],
            endpoints: &[""],
            condition: None,
            is_mandatory: false,
            only_names: Vec::new(),
            handler,
        }
    }

    pub fn only_on_create(self) -> Self {
        Self { operations: &["CREATE"], ..self }
    }

    /// Returns the webhook's URL path, as controller-runtime derives it. The webhooks of the
    /// cluster-autoscaler-operator are the exception: as in upstream, their path is `/validate-PLURAL`.
    pub fn path(&self) -> String {
        if self.kind.api_version.starts_with("autoscaling.openshift.io/") {
            return format!("/validate-{}", self.kind.plural);
        }
        let verb = if self.is_mutating { "mutate" } else { "validate" };
        format!("/{verb}-{}-{}", self.kind.api_version.replace(['.', '/'], "-"), self.kind.name.to_lowercase())
    }

    pub fn decide(&self, view: &View, request: &Request) -> Result<json_patch::Patch, Denial> {
        match &self.handler {
            Handler::Decide(decide) => decide(view, request),
            Handler::DeleteUnusedCrd => Ok(json_patch::Patch::default()),
        }
    }
}

pub fn response(request: &Request, decision: Result<json_patch::Patch, Denial>) -> AdmissionResponse {
    let mut response = AdmissionResponse::from(request);
    match decision {
        Ok(patch) if patch.is_empty() => response,
        Ok(patch) => response.with_patch(patch).expect("a patch is JSON already"),
        Err(denial) => {
            (response.allowed, response.result) = (false, denial.status(request));
            response
        }
    }
}

pub fn decode<K: Object>(object: &DynamicObject) -> Result<K, Denial> {
    let unreadable = |cause: String| Denial::Invalid(vec![cause]);
    let raw = RawObject::new(object).map_err(|error| unreadable(error.to_string()))?;
    raw.decode().map_err(|error| unreadable(error.to_string()))
}

fn to_json(object: &impl serde::Serialize) -> Value {
    serde_json::to_value(object).expect("API objects have string keys, so they always serialize")
}

/// Returns the JSON patch for a mutating webhook's response. `sent` is the client's JSON, and `before` and `after` are
/// the typed object, serialized before and after the mutation. `after` is not compared with `sent` directly, because
/// the typed object serializes empty fields differently, and those differences would end up in the patch.
fn patch_for(sent: Value, before: &Value, after: Value) -> json_patch::Patch {
    let mut changed = sent.clone();
    if let Some(change) = crate::engine::difference(before, after) {
        json_patch::merge(&mut changed, &change);
    }
    json_patch::diff(&sent, &changed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_default_disturbs_nothing_else_that_was_sent() {
        let mut sent = json!({"labels": {"a": "b"}, "spec": {"hooks": {}}});
        let before = json!({"labels": {"a": "b"}, "spec": {"replicas": 1}});
        let after = json!({"labels": {"a": "b", "c/d": "e"}, "spec": {"replicas": 1}});
        let patch = patch_for(sent.clone(), &before, after);
        json_patch::patch(&mut sent, &patch).unwrap();
        assert_eq!(sent, json!({"labels": {"a": "b", "c/d": "e"}, "spec": {"hooks": {}}}));
    }
}
