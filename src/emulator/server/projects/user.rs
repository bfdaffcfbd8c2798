//! Identifies a request's user, and decides which projects they see. A user sees a project if they may get its
//! namespace.

use axum::http::{HeaderMap, StatusCode};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::{Api, Client, api::PostParams};
use serde_json::Value;

use super::{failure::Failure, translate::name_of};

pub struct User {
    pub name: String,
    groups: Vec<String>,
}

impl User {
    /// Reads the user from the headers that the API server sets.
    pub fn of(headers: &HeaderMap) -> Self {
        let all = |name| {
            headers.get_all(name).into_iter().map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        Self { name: all("x-remote-user").collect(), groups: all("x-remote-group").collect() }
    }

    pub async fn sees(&self, client: &Client, project: &str) -> kube::Result<bool> {
        if self.groups.iter().any(|group| group == "system:masters") {
            return Ok(true);
        }
        let access = ResourceAttributes {
            verb: Some("get".into()),
            resource: Some("namespaces".into()),
            namespace: Some(project.into()),
            name: Some(project.into()),
            ..ResourceAttributes::default()
        };
        let spec = SubjectAccessReviewSpec {
            user: Some(self.name.clone()),
            groups: Some(self.groups.clone()),
            resource_attributes: Some(access),
            ..SubjectAccessReviewSpec::default()
        };
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let review = Api::all(client.clone()).create(&PostParams::default(), &review).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    pub async fn visible_in(&self, client: &Client, list: &Value) -> kube::Result<Vec<Value>> {
        let mut visible = Vec::new();
        for namespace in list["items"].as_array().into_iter().flatten() {
            if self.sees(client, name_of(namespace)).await? {
                visible.push(namespace.clone());
            }
        }
        Ok(visible)
    }

    pub fn refusal(&self, project: &str) -> Failure {
        let message = format!(
            "projects.project.openshift.io {project:?} is forbidden: User {:?} cannot get resource \"projects\" in API \
             group \"project.openshift.io\" in the namespace {project:?}",
            self.name
        );
        Failure::new(StatusCode::FORBIDDEN, "Forbidden", &message)
    }
}
