//! Serves `oc new-project`, which creates a namespace and makes the requesting user its administrator.

use std::time::Duration;

use axum::{
    Json,
    body::Bytes,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    failure::Failure,
    translate::{DISPLAY_NAME, Form},
    user::User,
};
use crate::{
    api::security::IdRange,
    model::{
        object::untyped_api,
        shorthand::{named, role_binding, string_map, subject},
    },
};

const RESERVED_NAMES: [&str; 3] = ["openshift", "kubernetes", "kube"];
/// How long to wait for controllers to complete a new project. The request succeeds even if they are not running.
const SETUP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ProjectRequest {
    metadata: ObjectMeta,
    display_name: String,
    description: String,
}

/// The answer to listing ProjectRequests. Clients make that call to learn whether they may create a project.
pub fn permitted() -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Success"})
}

pub async fn create(
    State(client): State<Client>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<(StatusCode, Json<Value>), Failure> {
    let ProjectRequest { metadata, display_name, description } = serde_json::from_slice(&body)?;
    let (name, requester) = (metadata.name.unwrap_or_default(), User::of(&headers).name);
    let project = format!("project.project.openshift.io {name:?}");
    if let Some(reserved) = RESERVED_NAMES.iter().find(|reserved| name.split('-').next() == Some(reserved)) {
        let message = format!("{project} is forbidden: cannot request a project starting with \"{reserved}-\"");
        return Err(Failure::new(StatusCode::FORBIDDEN, "Forbidden", &message));
    }

    let annotations = Some(string_map(&[
        (DISPLAY_NAME, &display_name),
        ("openshift.io/description", &description),
        ("openshift.io/requester", &requester),
    ]));
    let namespaces = Api::<Namespace>::all(client.clone());
    let namespace = Namespace { metadata: ObjectMeta { annotations, ..named(&name) }, ..Namespace::default() };
    match namespaces.create(&PostParams::default(), &namespace).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            return Err(Failure::new(StatusCode::CONFLICT, "AlreadyExists", &format!("{project} already exists")));
        }
        created => drop(created?),
    }
    let binding = role_binding(named("admin"), "ClusterRole", "admin", subject("User", &requester));
    Api::namespaced(client.clone(), &name).create(&PostParams::default(), &binding).await?;

    // A pod can be created only once the namespace has its `default` service account and its UID range. We wait for
    // both, so that a script can create a pod right after `oc new-project`.
    let accounts = untyped_api::<ServiceAccount>(&client, &name);
    let is_complete = async || {
        accounts.get("default").await.is_ok()
            && namespaces.get(&name).await.is_ok_and(|it| IdRange::of_users(&it).is_some())
    };
    let _ = timeout(SETUP_TIMEOUT, async {
        while !is_complete().await {
            sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
    Ok((StatusCode::CREATED, Json(Form::Objects.one(json!(namespaces.get(&name).await?)))))
}
