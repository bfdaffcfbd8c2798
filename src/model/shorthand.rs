//! Short ways to write the parts that many Kubernetes objects have.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        core::v1::ConfigMap,
        rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, RoleBinding, RoleRef, Subject},
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
    kube_aggregator::pkg::apis::apiregistration::v1::{APIService, APIServiceSpec, ServiceReference},
};
use kube::api::ObjectMeta;

use crate::api::meta::ObjectKey;

pub fn named(name: impl Into<String>) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }
}

pub fn named_in(namespace: &str, name: impl Into<String>) -> ObjectMeta {
    ObjectMeta { namespace: Some(namespace.to_owned()), ..named(name) }
}

/// The value of a field that is an optional list of strings.
pub fn strings(words: &[&str]) -> Option<Vec<String>> {
    Some(words.iter().map(ToString::to_string).collect())
}

pub fn string_map(entries: &[(&str, &str)]) -> BTreeMap<String, String> {
    entries.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
}

pub fn selecting(labels: BTreeMap<String, String>) -> LabelSelector {
    LabelSelector { match_labels: Some(labels), match_expressions: None }
}

pub fn config_map(key: ObjectKey, data: BTreeMap<String, String>) -> ConfigMap {
    ConfigMap { metadata: named_in(&key.namespace, key.name), data: Some(data), ..ConfigMap::default() }
}

pub fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    let verbs = strings(verbs).unwrap_or_default();
    PolicyRule { api_groups: strings(&[group]), resources: strings(resources), verbs, ..PolicyRule::default() }
}

pub fn cluster_role(name: &str, rules: Vec<PolicyRule>) -> ClusterRole {
    ClusterRole { metadata: named(name), rules: Some(rules), aggregation_rule: None }
}

/// An RBAC subject of the kind `User`, `Group` or `ServiceAccount`. The API server fills in the subject's `apiGroup`.
pub fn subject(kind: &str, name: &str) -> Subject {
    Subject { kind: kind.into(), name: name.into(), ..Subject::default() }
}

pub fn role_binding(metadata: ObjectMeta, role_kind: &str, role: &str, subject: Subject) -> RoleBinding {
    let role_ref = RoleRef { api_group: "rbac.authorization.k8s.io".into(), kind: role_kind.into(), name: role.into() };
    RoleBinding { metadata, role_ref, subjects: Some(vec![subject]) }
}

pub fn cluster_role_binding(name: &str, role: &str, subject: Subject) -> ClusterRoleBinding {
    let RoleBinding { metadata, role_ref, subjects } = role_binding(named(name), "ClusterRole", role, subject);
    ClusterRoleBinding { metadata, role_ref, subjects }
}

/// Builds an `APIService` that makes `service` the server of an aggregated API. `rest` gives the other fields of the
/// spec, such as the group's priority and the CA bundle.
pub fn api_service(group: &str, version: &str, service: ObjectKey, rest: APIServiceSpec) -> APIService {
    let service = Some(ServiceReference { namespace: Some(service.namespace), name: Some(service.name), port: None });
    let spec = APIServiceSpec {
        group: Some(group.into()),
        version: Some(version.into()),
        service,
        version_priority: 15,
        ..rest
    };
    APIService { metadata: named(format!("{version}.{group}")), spec: Some(spec), status: None }
}
