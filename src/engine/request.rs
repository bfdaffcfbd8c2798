//! Sends an effect as an HTTP request, and turns the reply into an [`Outcome`].

use std::fmt;

use http::{Method, header::CONTENT_TYPE};
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::{Client, Resource, core::Status};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    effect::{Action, Effect, Part},
    raw::RawObject,
};
use crate::{
    api::meta::Meta,
    model::object::{Kind, ObjectId},
};

/// The name under which the API server records our creates and patches in `managedFields`.
pub const FIELD_MANAGER: &str = "fauxmetal";

/// What came of a request.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// The request succeeded, and this is the object as it is now.
    Object(RawObject),
    /// The request succeeded, and the reply has no object, since the object was deleted at once or evicted.
    Accepted,
    Listed {
        objects: Vec<RawObject>,
        version: u64,
    },
    /// The answer to a discovery: the API server serves the kind. This is that kind, with `plural` set to its
    /// resource's name.
    Discovered(Kind),
    /// There is no such object.
    NotFound,
    /// The object has another UID or resourceVersion than the request expected, or the object to create already exists.
    Conflict,
    /// The request had no effect, since it is not allowed.
    Refused(Refusal),
    /// The request had no effect, and the server asks for a retry later. An eviction that a disruption budget forbids
    /// has this outcome too.
    Throttled(Refusal),
    /// The request may or may not have taken effect.
    Unknown(Refusal),
}

/// Why a request failed, in the server's words.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Refusal(pub String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Sends one request, once, within the client's own timeout.
///
/// If `replacement` is given, it is the whole object with the patch applied, and is sent as a PUT in the patch's place.
pub(super) async fn send(
    client: &Client,
    Effect { target, action, .. }: &Effect,
    replacement: Option<&Value>,
) -> Outcome {
    let exchange = async {
        let reply = client.request_text(to_http(target, action, replacement).map_err(kube::Error::HttpError)?).await?;
        from_reply(target, action, &reply).map_err(kube::Error::SerdeError)
    };
    match exchange.await {
        Ok(outcome) => outcome,
        Err(kube::Error::Api(status)) => from_status(target, &status),
        Err(kube::Error::Service(cause)) => Outcome::Unknown(Refusal(cause.to_string())),
        Err(error) => Outcome::Unknown(Refusal(error.to_string())),
    }
}

fn to_http(target: &ObjectId, action: &Action, replacement: Option<&Value>) -> http::Result<http::Request<Vec<u8>>> {
    // Validation is strict, so that a field which the schema would prune is an error and not a silent loss.
    let write = format!("?fieldManager={FIELD_MANAGER}&fieldValidation=Strict");
    let ObjectId { kind, key } = target;
    let namespace = Some(key.namespace.as_str()).filter(|namespace| !namespace.is_empty());
    let all = RawObject::url_path(&kind.api_resource(), namespace);
    // A name may come from a user's field, so it is escaped to stay one segment of the path.
    let escape = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let one = format!("{all}/{}", escape(&key.name));
    let options = |uid, version: &Option<String>, grace_seconds| json!({"preconditions": {"uid": uid, "resourceVersion": version}, "gracePeriodSeconds": grace_seconds});
    let (method, path, body) = match action {
        Action::Create(object) | Action::CreateAs { object, .. } => {
            (Method::POST, format!("{all}{write}"), object.to_string())
        }
        Action::Apply { manager, object } => {
            (Method::PATCH, format!("{one}?fieldManager={manager}&force=true"), object.to_string())
        }
        Action::Patch(part, patch) => {
            let (method, body) = replacement.map_or((Method::PATCH, patch), |object| (Method::PUT, object));
            let subresource = if *part == Part::Status { "/status" } else { "" };
            (method, format!("{one}{subresource}{write}"), body.to_string())
        }
        Action::DryRun(patch) => (Method::PATCH, format!("{one}{write}&dryRun=All"), patch.to_string()),
        Action::Delete { uid, version, grace_seconds } => {
            (Method::DELETE, one, options(uid, version, grace_seconds).to_string())
        }
        Action::Evict { uid, grace_seconds } => {
            let eviction = json!({
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": {"name": key.name, "namespace": key.namespace},
                "deleteOptions": options(uid, &None, grace_seconds),
            });
            (Method::POST, format!("{one}/eviction"), eviction.to_string())
        }
        Action::Discover { .. } => {
            let root = if kind.api_version.contains('/') { "apis" } else { "api" };
            (Method::GET, format!("/{root}/{}", kind.api_version.splitn(2, '/').map(escape).join("/")), String::new())
        }
        Action::Read { .. } => (Method::GET, one, String::new()),
        Action::List { fields, .. } => (Method::GET, format!("{all}?fieldSelector={}", escape(fields)), String::new()),
    };
    let content_type = match action {
        Action::Apply { .. } => "application/apply-patch+yaml",
        _ if method == Method::PATCH => "application/merge-patch+json",
        _ => "application/json",
    };
    let mut request = http::Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
    if let Action::CreateAs { user, groups, .. } = action {
        let as_user = request.header("Impersonate-User", user);
        request = groups.iter().fold(as_user, |request, group| request.header("Impersonate-Group", *group));
    }
    request.body(body.into_bytes())
}

fn from_reply(target: &ObjectId, action: &Action, reply: &str) -> serde_json::Result<Outcome> {
    #[derive(Deserialize)]
    struct Items {
        items: Vec<RawObject>,
    }
    if let Action::Discover { namespace } = action {
        return Ok(from_discovery(&target.kind, namespace.is_some(), serde_json::from_str(reply)?));
    }
    let object = RawObject::from_json(reply)?;
    Ok(match action {
        Action::List { .. } => {
            Outcome::Listed { objects: serde_json::from_str::<Items>(reply)?.items, version: object.version() }
        }
        // A reply without a UID is a Status, and not the object.
        _ if object.id().is_empty() => Outcome::Accepted,
        _ => Outcome::Object(object),
    })
}

fn from_discovery(kind: &Kind, must_be_namespaced: bool, served: APIResourceList) -> Outcome {
    // Subresources are skipped, since one can have the same kind as its parent.
    let mut resources = served.resources.into_iter().filter(|resource| !resource.name.contains('/'));
    match resources.find(|resource| resource.kind == kind.name) {
        Some(resource) if resource.namespaced || !must_be_namespaced => {
            Outcome::Discovered(Kind { plural: resource.name.into(), ..kind.clone() })
        }
        Some(_) => Outcome::Refused(Refusal("the kind is not namespaced".to_owned())),
        None => Outcome::Refused(Refusal("the server has no such kind".to_owned())),
    }
}

fn from_status(target: &ObjectId, status: &Status) -> Outcome {
    let refusal = Refusal(status.message.clone());
    // A 404 means that the object is missing only if the status names that object. Otherwise it is the namespace or the
    // whole kind that is missing.
    let names_target = status.details.as_ref().is_some_and(|details| {
        details.name == target.key.name && details.kind == target.kind.plural && !details.name.is_empty()
    });
    match status.code {
        404 if names_target => Outcome::NotFound,
        409 => Outcome::Conflict,
        429 => Outcome::Throttled(refusal),
        400..500 => Outcome::Refused(refusal),
        _ => Outcome::Unknown(refusal),
    }
}

impl Effect {
    /// Sends this effect directly, for a caller that is not a planner. The effect's events are not sent.
    pub async fn send(&self, client: &Client) -> Outcome {
        send(client, self, None).await
    }
}
