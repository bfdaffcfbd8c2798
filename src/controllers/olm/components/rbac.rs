//! The service accounts and roles that OLM makes for a bundle.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
use k8s_openapi::api::{
    core::v1::ServiceAccount,
    rbac::v1::{PolicyRule, Role, RoleBinding, Subject},
};
use kube::api::DynamicObject;

use super::component::untyped;
use crate::{
    api::{
        meta::Meta,
        olm::{CsvSpec, OperatorCondition, Permission},
    },
    controllers::olm::groups::Group,
    model::{
        olm::marks::Owner,
        shorthand::{cluster_role, cluster_role_binding, named_in, role_binding, rule, string_map, strings, subject},
    },
};

/// Returns the ServiceAccounts, roles and bindings for a CSV's `permissions` and `clusterPermissions`. As under OLM, a
/// ServiceAccount that a Deployment uses but that neither list mentions is not created.
pub fn of_permissions(spec: &CsvSpec, owner: &Owner) -> Vec<DynamicObject> {
    let strategy = &spec.install.spec;
    let accounts = chain(&strategy.permissions, &strategy.cluster_permissions).map(|it| &it.service_account_name);
    let accounts = accounts.unique().filter(|name| *name != "default");
    chain!(
        accounts
            .map(|name| untyped(ServiceAccount { metadata: named_in(&owner.namespace, name), ..Default::default() })),
        grant_in(&owner.namespace, &owner.package, owner, &strategy.permissions),
        grant_everywhere("cluster", owner, &strategy.cluster_permissions, &[]),
    )
    .collect()
}

/// Returns the roles that extend a CSV's permissions to the target namespaces of its OperatorGroup, and the roles that
/// let users work with its CRDs.
pub fn of_group(spec: &CsvSpec, owner: &Owner, group: &Group) -> Vec<DynamicObject> {
    let permissions = &spec.install.spec.permissions;
    let mut objects = match &group.targets {
        None => grant_everywhere(
            "all-namespaces",
            owner,
            permissions,
            &[rule("", &["namespaces"], &["get", "list", "watch"])],
        ),
        Some(targets) => {
            let prefix = format!("{}.{}", owner.package, owner.namespace);
            let others = targets.iter().filter(|target| **target != owner.namespace);
            others.flat_map(|target| grant_in(target, &prefix, owner, permissions)).collect()
        }
    };
    objects.extend(spec.crds.owned.iter().flat_map(|crd| roles_of_users(&crd.name, &crd.version)));
    objects
}

/// The role that lets an operator write its own OperatorCondition.
pub fn of_condition(condition: &OperatorCondition) -> [DynamicObject; 2] {
    let (key, accounts) = (condition.key(), &condition.spec.service_accounts);
    let may_write = rule("operators.coreos.com", &["operatorconditions"], &["get", "update", "patch"]);
    let rules = Some(vec![PolicyRule { resource_names: strings(&[&key.name]), ..may_write }]);
    let metadata = named_in(&key.namespace, &key.name);
    let subjects = Some(accounts.iter().map(|account| account_in(&key.namespace, account)).collect());
    let binding = RoleBinding { subjects, ..role_binding(metadata.clone(), "Role", &key.name, Subject::default()) };
    [untyped(Role { metadata, rules }), untyped(binding)]
}

fn grant_in(namespace: &str, prefix: &str, owner: &Owner, permissions: &[Permission]) -> Vec<DynamicObject> {
    let grants = rules_by_account(permissions).into_iter().flat_map(|(account, rules)| {
        let name = format!("{prefix}-{account}");
        let binding = role_binding(named_in(namespace, &name), "Role", &name, account_in(&owner.namespace, account));
        [untyped(Role { metadata: named_in(namespace, name), rules: Some(rules) }), untyped(binding)]
    });
    grants.collect()
}

/// Returns a ClusterRole and a ClusterRoleBinding for each ServiceAccount in `permissions`. Their names include the
/// operator's namespace, since one package can be installed in several namespaces.
fn grant_everywhere(
    suffix: &str,
    owner: &Owner,
    permissions: &[Permission],
    more: &[PolicyRule],
) -> Vec<DynamicObject> {
    let grants = rules_by_account(permissions).into_iter().flat_map(|(account, rules)| {
        let name = format!("{}.{}-{account}-{suffix}", owner.package, owner.namespace);
        let binding = cluster_role_binding(&name, &name, account_in(&owner.namespace, account));
        [untyped(cluster_role(&name, [&rules[..], more].concat())), untyped(binding)]
    });
    grants.collect()
}

fn rules_by_account(permissions: &[Permission]) -> BTreeMap<&str, Vec<PolicyRule>> {
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for permission in permissions {
        rules.entry(permission.service_account_name.as_str()).or_default().extend(permission.rules.clone());
    }
    rules
}

/// Returns the role bindings that let a Deployment's pods delegate the authentication and authorization of their
/// callers to the API server.
pub fn delegation(service: &str, namespace: &str, account: &str) -> [DynamicObject; 2] {
    let (name, account) = (|suffix| format!("{service}.{namespace}-{suffix}"), account_in(namespace, account));
    let reader = named_in("kube-system", name("auth-reader"));
    [
        untyped(role_binding(reader, "Role", "extension-apiserver-authentication-reader", account.clone())),
        untyped(cluster_role_binding(&name("system:auth-delegator"), "system:auth-delegator", account)),
    ]
}

fn account_in(namespace: &str, account: &str) -> Subject {
    Subject { namespace: Some(namespace.into()), ..subject("ServiceAccount", account) }
}

pub fn user_role(crd: &str, version: &str, role: &str) -> String {
    format!("{crd}-{version}-{role}")
}

/// The ClusterRoles that add a CRD's kind to Kubernetes' roles `admin`, `edit` and `view`.
fn roles_of_users(crd: &str, version: &str) -> [DynamicObject; 3] {
    let (plural, group) = crd.split_once('.').unwrap_or_default();
    let roles: [(_, &[_]); 3] =
        [("admin", &["*"]), ("edit", &["create", "update", "patch", "delete"]), ("view", &["get", "list", "watch"])];
    roles.map(|(role, verbs)| {
        let mut part = cluster_role(&user_role(crd, version, role), vec![rule(group, &[plural], verbs)]);
        part.metadata.labels = Some(string_map(&[(&format!("rbac.authorization.k8s.io/aggregate-to-{role}"), "true")]));
        untyped(part)
    })
}
