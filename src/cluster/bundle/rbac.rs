//! The service accounts and roles that OLM makes for a bundle.

use itertools::{Itertools, chain};
use serde_json::{Value, json};

use super::{csv::Permission, read::Bundle};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub fn objects(bundle: &Bundle, namespace: &str) -> Vec<Value> {
    let strategy = &bundle.spec.install.spec;
    let of_pods =
        strategy.deployments.iter().filter_map(|it| it.spec.template.spec.as_ref()?.service_account_name.as_ref());
    let granted = chain(&strategy.permissions, &strategy.cluster_permissions).map(|it| &it.service_account_name);
    let accounts = chain(granted, of_pods).unique().filter(|name| *name != "default");
    let mut objects = accounts
        .map(|name| json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}))
        .collect_vec();

    let mut grant = |kind: &str, scope: &str, permissions: &[Permission], more: Option<&Value>| {
        for (account, permissions) in permissions.iter().into_group_map_by(|it| &it.service_account_name) {
            let name = format!("{}-{account}{scope}", bundle.package);
            let rules =
                permissions.iter().flat_map(|it| &it.rules).map(|rule| json!(rule)).chain(more.cloned()).collect_vec();
            objects.push(json!({"apiVersion": RBAC, "kind": kind, "metadata": {"name": name}, "rules": rules}));
            objects.push(binding(&format!("{kind}Binding"), &name, (kind, &name), namespace, account));
        }
    };
    grant("Role", "", &strategy.permissions, None);
    grant("ClusterRole", "-cluster", &strategy.cluster_permissions, None);
    if bundle.spec.watches_all_namespaces() {
        let see_namespaces = json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get", "list", "watch"]});
        grant("ClusterRole", "-all-namespaces", &strategy.permissions, Some(&see_namespaces));
    }
    objects.extend(bundle.spec.crds.owned.iter().flat_map(|crd| roles_of_users(&crd.name, &crd.version)));
    objects
}

/// The bindings that let a Deployment's server ask the API server who its callers are, and what they may do.
pub fn delegation(service: &str, namespace: &str, account: &str) -> [Value; 2] {
    let role = ("Role", "extension-apiserver-authentication-reader");
    let mut reader = binding("RoleBinding", &format!("{service}-auth-reader"), role, namespace, account);
    reader["metadata"]["namespace"] = "kube-system".into();
    let role = ("ClusterRole", "system:auth-delegator");
    [reader, binding("ClusterRoleBinding", &format!("{service}-system:auth-delegator"), role, namespace, account)]
}

fn binding(kind: &str, name: &str, (role_kind, role): (&str, &str), namespace: &str, account: &str) -> Value {
    json!({
        "apiVersion": RBAC,
        "kind": kind,
        "metadata": {"name": name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role_kind, "name": role},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": account}],
    })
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
        let labels = json!({format!("rbac.authorization.k8s.io/aggregate-to-{role}"): "true"});
        json!({
            "apiVersion": RBAC,
            "kind": "ClusterRole",
            "metadata": {"name": user_role(crd, version, role), "labels": labels},
            "rules": [{"apiGroups": [group], "resources": [plural], "verbs": verbs}],
        })
    })
}
