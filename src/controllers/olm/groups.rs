//! Handles OperatorGroups. An OperatorGroup says which namespaces are watched by the operators that are installed in
//! the group's namespace.

use std::convert::Infallible;

use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use crate::{
    api::{
        Condition,
        meta::{Meta, whole_seconds},
        olm::{OperatorGroup, Scope},
        selector::Selector,
    },
    engine::{Effect, Plan, View},
};

const SEVERAL: &str = "MultipleOperatorGroup";

/// A namespace's only OperatorGroup.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: String,
    pub namespace: String,
    /// The namespaces to watch, sorted, or `None` for all.
    pub targets: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoGroup {
    #[error("no operator group found that is managing this namespace")]
    Missing,
    #[error("more than one operator group(s) are managing this namespace count={0}")]
    Several(usize),
}

impl Group {
    pub fn of(view: &View, namespace: &str) -> Result<Self, NoGroup> {
        match view.all_in::<OperatorGroup>(namespace)[..] {
            [] => Err(NoGroup::Missing),
            [group] => Ok(Self::read(view, group)),
            ref several => Err(NoGroup::Several(several.len())),
        }
    }

    fn read(view: &View, group: &OperatorGroup) -> Self {
        let listed = group.spec.target_namespaces.iter().cloned().sorted().dedup().collect_vec();
        let selector = group.spec.selector.as_ref().map(Selector::parse);
        let targets = match selector {
            _ if listed == [""] => None,
            _ if !listed.is_empty() => Some(listed),
            Some(Ok(selector)) if !selector.is_empty() => {
                let selected = view.all::<Namespace>().into_iter().filter(|it| selector.matches(it.labels()));
                Some(selected.map(ResourceExt::name_any).collect())
            }
            Some(Err(_)) => Some(Vec::new()),
            Some(Ok(_)) | None => None,
        };
        Self { name: group.name_any(), namespace: group.key().namespace, targets }
    }

    /// The install modes that an operator must support to run in this group.
    pub fn scopes(&self) -> Vec<Scope> {
        match self.targets.as_deref() {
            None => vec![Scope::All],
            Some([only]) if *only == self.namespace => vec![Scope::Own],
            Some([_]) => vec![Scope::Single],
            Some(several) if several.contains(&self.namespace) => vec![Scope::Multi, Scope::Own],
            Some(_) => vec![Scope::Multi],
        }
    }

    /// Whether an operator of each group could act in the same namespace.
    pub fn intersects(&self, other: &Self) -> bool {
        let reach = |group: &Self| Some([group.targets.clone()?, vec![group.namespace.clone()]].concat());
        reach(self).zip(reach(other)).is_none_or(|(one, another)| one.iter().any(|it| another.contains(it)))
    }

    /// Returns the annotations that describe this group on a CSV and on its pods. Operators read from them which
    /// namespaces to watch.
    pub fn annotations(&self) -> [(String, String); 3] {
        [
            ("olm.operatorGroup", self.name.clone()),
            ("olm.operatorNamespace", self.namespace.clone()),
            ("olm.targetNamespaces", self.targets.iter().flatten().join(",")),
        ]
        .map(|(key, value)| (key.to_owned(), value))
    }
}

pub(super) fn plan(view: &View, group: &OperatorGroup) -> Plan<Infallible> {
    let mut status = group.status.clone();
    status.namespaces = Group::read(view, group).targets.unwrap_or_else(|| vec![String::new()]);
    if let Err(NoGroup::Several(_)) = Group::of(view, &group.key().namespace) {
        let several = Condition::new(SEVERAL, true).with_reason("MultipleOperatorGroupsFound");
        status.conditions.set(several.with_message("Multiple OperatorGroup found in the same namespace"), view.now());
    } else {
        status.conditions.remove(SEVERAL);
    }
    if status != group.status {
        status.last_updated = Some(whole_seconds(view.now()));
    }
    Plan::of(Effect::patch_status(group, |group| group.status = status))
}
