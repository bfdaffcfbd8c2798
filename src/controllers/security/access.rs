//! Decides whether an account may use an SCC. It may if the SCC lists the account or one of its groups, or if RBAC
//! grants the account the verb `use` on the SCC.

use k8s_openapi::{
    Resource,
    api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject},
};

use crate::{
    api::{
        meta::{Meta, ObjectKey},
        security::{ANY, Scc},
    },
    engine::{Index, View},
};

const BINDINGS_BY_NAMESPACE: Index<RoleBinding, String> =
    Index::new("namespace", |binding| vec![binding.key().namespace]);

/// A user or a service account, as the API server knows it.
#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub name: String,
    pub groups: Vec<String>,
}

impl Account {
    pub(super) fn of_service(namespace: &str, name: &str) -> Self {
        let groups = [
            "system:serviceaccounts".into(),
            format!("system:serviceaccounts:{namespace}"),
            "system:authenticated".into(),
        ];
        Self { name: format!("system:serviceaccount:{namespace}:{name}"), groups: groups.into() }
    }

    /// Whether a role binding's subject is this account. A subject's namespace defaults to the binding's namespace.
    fn is(&self, subject: &Subject, namespace: &str) -> bool {
        match subject.kind.as_str() {
            "Group" => self.groups.contains(&subject.name),
            "User" => self.name == subject.name,
            _ => self.name == Self::of_service(subject.namespace.as_deref().unwrap_or(namespace), &subject.name).name,
        }
    }
}

/// The combined RBAC rules of several accounts in one namespace.
pub(super) struct Access<'a> {
    accounts: &'a [Account],
    rules: Vec<&'a PolicyRule>,
}

impl<'a> Access<'a> {
    pub fn of(view: &View<'a>, accounts: &'a [Account], namespace: &str) -> Self {
        let everywhere = view.all::<ClusterRoleBinding>().into_iter().map(|it| (&it.subjects, &it.role_ref));
        let here = view
            .find_in(namespace, &BINDINGS_BY_NAMESPACE, &namespace.to_owned())
            .into_iter()
            .map(|it| (&it.subjects, &it.role_ref));
        let is_ours = |subject: &Subject| accounts.iter().any(|account| account.is(subject, namespace));
        let rules_of = |RoleRef { kind, name, .. }: &RoleRef| match kind.as_str() {
            Role::KIND => view.get::<Role>(&ObjectKey::new(namespace, name))?.rules.as_ref(),
            _ => view.named::<ClusterRole>(name)?.rules.as_ref(),
        };
        let bound = everywhere.chain(here).filter(|(subjects, _)| subjects.iter().flatten().any(is_ours));
        Self { accounts, rules: bound.filter_map(|(_, role)| rules_of(role)).flatten().collect() }
    }

    pub fn may_use(&self, scc: &Scc) -> bool {
        let is_named = |account: &Account| {
            scc.users.has(&account.name) || account.groups.iter().any(|group| scc.groups.has(group))
        };
        let covers =
            |list: Option<&Vec<String>>, word: &str| list.into_iter().flatten().any(|it| it == word || it == ANY);
        let grants = |rule: &&PolicyRule| {
            let names = rule.resource_names.as_deref().unwrap_or_default();
            covers(Some(&rule.verbs), "use")
                && covers(rule.api_groups.as_ref(), Scc::GROUP)
                && covers(rule.resources.as_ref(), Scc::URL_PATH_SEGMENT)
                && (names.is_empty() || names.iter().any(|name| name == scc.short_name()))
        };
        self.accounts.iter().any(is_named) || self.rules.iter().any(grants)
    }
}
