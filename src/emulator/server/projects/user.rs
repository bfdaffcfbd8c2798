//! Identifies a request's user, and decides which projects they see and may delete. A user sees a project if they may
//! get its namespace.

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
        self.may(client, "get", ("", "namespaces"), project, self.groups.clone()).await
    }

    /// Whether the user may delete this project. The check leaves out the group `system:authenticated`. RBAC lets that
    /// group delete every project, but only so that the API server forwards every user's request to this check.
    pub async fn may_delete(&self, client: &Client, project: &str) -> kube::Result<bool> {
        let groups = self.groups.iter().filter(|group| *group != "system:authenticated").cloned().collect();
        self.may(client, "delete", ("project.openshift.io", "projects"), project, groups).await
    }

    /// Asks the API server whether the user may apply `verb` to the `resource` named `project`. The question is scoped
    /// to the project's namespace, so that RoleBindings there count.
    async fn may(
        &self,
        client: &Client,
        verb: &str,
        (group, resource): (&str, &str),
        project: &str,
        groups: Vec<String>,
    ) -> kube::Result<bool> {
        if groups.iter().any(|group| group == "system:masters") {
            return Ok(true);
        }
        let access = ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(group.into()),
            resource: Some(resource.into()),
            namespace: Some(project.into()),
            name: Some(project.into()),
            ..ResourceAttributes::default()
        };
        let spec = SubjectAccessReviewSpec {
            user: Some(self.name.clone()),
            groups: Some(groups),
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

    pub fn refusal(&self, verb: &str, project: &str) -> Failure {
        let message = format!(
            "projects.project.openshift.io {project:?} is forbidden: User {:?} cannot {verb} resource \"projects\" in API \
             group \"project.openshift.io\" in the namespace {project:?}",
            self.name
        );
        Failure::new(StatusCode::FORBIDDEN, "Forbidden", &message)
    }
}
