//! The service accounts and roles that OLM makes for a bundle.

use itertools::{Itertools, chain};
use k8s_openapi::api::{
    core::v1::ServiceAccount,
    rbac::v1::{PolicyRule, Role, Subject},
};
use serde_json::{Value, json};

use super::{csv::Permission, read::Bundle};
use crate::model::shorthand::{
    cluster_role, cluster_role_binding, named, named_in, role_binding, rule, string_map, subject,
};

pub fn objects(bundle: &Bundle, namespace: &str) -> Vec<Value> {
    let strategy = &bundle.spec.install.spec;
    let of_pods =
        strategy.deployments.iter().filter_map(|it| it.spec.template.spec.as_ref()?.service_account_name.as_ref());
    let granted = chain(&strategy.permissions, &strategy.cluster_permissions).map(|it| &it.service_account_name);
    let accounts = chain(granted, of_pods).unique().filter(|name| *name != "default");
    let mut objects =
        accounts.map(|name| json!(ServiceAccount { metadata: named(name), ..Default::default() })).collect_vec();

    for (account, rules) in rules_by_account(&strategy.permissions) {
        let name = format!("{}-{account}", bundle.package);
        objects.push(json!(Role { metadata: named(&name), rules: Some(rules) }));
        objects.push(json!(role_binding(named(&name), "Role", &name, account_in(namespace, account))));
    }
    let mut grant_everywhere = |suffix: &str, permissions: &[Permission], more: &[PolicyRule]| {
        for (account, rules) in rules_by_account(permissions) {
            let name = format!("{}-{account}-{suffix}", bundle.package);
            objects.push(json!(cluster_role(&name, [&rules[..], more].concat())));
            objects.push(json!(cluster_role_binding(&name, &name, account_in(namespace, account))));
        }
    };
    grant_everywhere("cluster", &strategy.cluster_permissions, &[]);
    if bundle.spec.watches_all_namespaces() {
        let see_namespaces = rule("", &["namespaces"], &["get", "list", "watch"]);
        grant_everywhere("all-namespaces", &strategy.permissions, &[see_namespaces]);
    }
    objects.extend(bundle.spec.crds.owned.iter().flat_map(|crd| roles_of_users(&crd.name, &crd.version)));
    objects
}

fn rules_by_account(permissions: &[Permission]) -> impl Iterator<Item = (&String, Vec<PolicyRule>)> {
    let grouped = permissions.iter().into_group_map_by(|it| &it.service_account_name).into_iter();
    grouped.map(|(account, permissions)| (account, permissions.iter().flat_map(|it| it.rules.clone()).collect()))
}

/// Returns the role bindings that let a Deployment's pods delegate the authentication and authorization of their
/// callers to the API server.
pub fn delegation(service: &str, namespace: &str, account: &str) -> [Value; 2] {
    let (reader, account) = (named_in("kube-system", format!("{service}-auth-reader")), account_in(namespace, account));
    [
        json!(role_binding(reader, "Role", "extension-apiserver-authentication-reader", account.clone())),
        json!(cluster_role_binding(&format!("{service}-system:auth-delegator"), "system:auth-delegator", account)),
    ]
}

fn account_in(namespace: &str, account: &str) -> Subject {
    Subject { namespace: Some(namespace.into()), ..subject("ServiceAccount", account) }
}

pub fn user_role(crd: &str, version: &str, role: &str) -> String {
    format!("{crd}-{version}-{role}")
}

/// The ClusterRoles that add a CRD's kind to Kubernetes' roles `admin`, `edit` and `view`.
fn roles_of_users(crd: &str, version: &str) -> [Value; 3] {
    let (plural, group) = crd.split_once('.').unwrap_or_default();
    let roles: [(_, &[_]); 3] =
        [("admin", &["*"]), ("edit", &["create", "update", "patch", "delete"]), ("view", &["get", "list", "watch"])];
    roles.map(|(role, verbs)| {
        let mut part = cluster_role(&user_role(crd, version, role), vec![rule(group, &[plural], verbs)]);
        part.metadata.labels = Some(string_map(&[(&format!("rbac.authorization.k8s.io/aggregate-to-{role}"), "true")]));
        json!(part)
    })
}
