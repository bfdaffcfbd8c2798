//! OpenShift's projects, as an aggregated API. A project is a namespace under another name.
//!
//! Requests come only from the API server, which has authenticated them and forwards them over a Unix socket. The
//! cluster's RBAC rules let every user's reads and deletions of projects through, so this module itself checks whether
//! the user may read or delete the project.

mod failure;
pub mod registration;
mod request;
mod translate;
mod user;

use std::collections::{BTreeMap, BTreeSet};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{Path, Query, RawQuery, State},
    http::{HeaderMap, Method, Request, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::{any, get},
};
use futures::{AsyncBufReadExt, TryStreamExt, stream};
use kube::Client;
use serde_json::{Value, json};

use self::{
    failure::Failure,
    translate::{API_VERSION, Form, name_of},
    user::User,
};

const NAMESPACES: &str = "/api/v1/namespaces";

pub fn routes(client: Client) -> Router {
    let path = |rest: &str| format!("/apis/{API_VERSION}{rest}");
    Router::new()
        .route(&path(""), get(async || Json(resources())))
        .route(&path("/projects"), get(list_or_watch).post(forward))
        .route(&path("/projects/{name}"), any(forward))
        .route(&path("/projectrequests"), get(async || Json(request::permitted())).post(request::create))
        .with_state(client)
}

/// The discovery document. The verb `watch` works, but is not listed. Otherwise Kubernetes' garbage collector would
/// watch projects too, and see each namespace twice.
fn resources() -> Value {
    let resource = |kind: &str, verbs: &[&str]| {
        let singular = kind.to_lowercase();
        json!({"name": format!("{singular}s"), "singularName": singular, "kind": kind, "namespaced": false, "verbs": verbs})
    };
    let resources = [
        resource("Project", &["create", "delete", "get", "list", "patch", "update"]),
        resource("ProjectRequest", &["create", "list"]),
    ];
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": API_VERSION, "resources": resources})
}

/// Forwards a request about a project to the API server, as a request about the namespace of the same name.
async fn forward(
    State(client): State<Client>,
    method: Method,
    name: Option<Path<String>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Failure> {
    let name = name.map(|Path(name)| name).unwrap_or_default();
    // The name is checked, since it becomes a part of a URL that is requested with the emulator's rights.
    if !name.chars().all(|it| it.is_ascii_alphanumeric() || it == '-') {
        return Err(Failure::new(StatusCode::NOT_FOUND, "NotFound", &format!("namespaces {name:?} not found")));
    }
    let user = User::of(&headers);
    if method == Method::GET && !user.sees(&client, &name).await? {
        return Err(user.refusal("get", &name));
    } else if method == Method::DELETE && !user.may_delete(&client, &name).await? {
        return Err(user.refusal("delete", &name));
    }
    let code = if method == Method::POST { StatusCode::CREATED } else { StatusCode::OK };
    let mut request =
        Request::builder().method(method).uri(format!("{NAMESPACES}/{name}?{}", query.unwrap_or_default()));
    if let Some(type_) = headers.get(CONTENT_TYPE) {
        request = request.header(CONTENT_TYPE, type_);
    }
    let namespace = client.request(request.body(translate::for_namespaces(&body))?).await?;
    Ok((code, Json(Form::asked_in(&headers).one(namespace))).into_response())
}

async fn list_or_watch(
    State(client): State<Client>,
    Query(parameters): Query<BTreeMap<String, String>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let (user, form) = (User::of(&headers), Form::asked_in(&headers));
    let as_asked = Request::get(format!("{NAMESPACES}?{}", query.unwrap_or_default())).body(Vec::new())?;
    if !parameters.get("watch").is_some_and(|value| value == "true" || value == "1") {
        let mut list: Value = client.request(as_asked).await?;
        let visible = user.visible_in(&client, &list).await?;
        return Ok(Json(form.list(list["metadata"].take(), visible)).into_response());
    }

    let present = client.request(Request::get(NAMESPACES).body(Vec::new())?).await?;
    let seen = user.visible_in(&client, &present).await?.iter().map(|it| name_of(it).to_owned()).collect();
    let lines = Box::pin(client.request_stream(as_asked).await?).lines();
    let events = stream::try_unfold((lines, Watcher { client, user, form, seen }), async |(mut lines, mut watcher)| {
        let Some(line) = lines.try_next().await? else { return anyhow::Ok(None) };
        Ok(Some((watcher.translate(serde_json::from_str(&line)?).await?, (lines, watcher))))
    });
    Ok(([(CONTENT_TYPE, "application/json")], Body::from_stream(events)).into_response())
}

struct Watcher {
    client: Client,
    user: User,
    form: Form,
    /// The names of the projects that this watch's user has been shown.
    seen: BTreeSet<String>,
}

impl Watcher {
    /// The line to send for a namespace's event, which is empty if the user must not see it. A project is reported as
    /// deleted when its user can no longer see it.
    async fn translate(&mut self, mut event: Value) -> kube::Result<String> {
        let name = name_of(&event["object"]).to_owned();
        if event["type"] == "ERROR" {
            return Ok(format!("{event}\n"));
        } else if event["type"] == "BOOKMARK" {
            return Ok(String::new());
        } else if self.user.sees(&self.client, &name).await? {
            self.seen.insert(name);
        } else if self.seen.remove(&name) {
            event["type"] = "DELETED".into();
        } else {
            return Ok(String::new());
        }
        event["object"] = self.form.one(event["object"].take());
        Ok(format!("{event}\n"))
    }
}
