//! The OperatorGroup that `install` makes for a namespace that has none.

use anyhow::Result;
use kube::Client;

use super::installed::{self, list};
use crate::{
    api::{
        meta::Meta,
        olm::{OPERATORS_NAMESPACE, OperatorGroup, OperatorGroupSpec},
    },
    cluster::objects::create::{create, delete},
    controllers::olm::groups::Group,
    model::shorthand::{named_in, string_map},
};

/// This label marks an OperatorGroup that `install` has created, and that is deleted when the last operator in its
/// namespace is uninstalled.
const LABEL: &str = "fauxmetal.test/made-by-install";
/// The name of the OperatorGroup that OpenShift has in the namespace `openshift-operators`.
const GLOBAL_GROUP: &str = "global-operators";

/// Returns the OperatorGroup to create in an operator's namespace. The group targets all namespaces if `watches_all` is
/// true or the namespace is `openshift-operators`. Otherwise it targets only its own namespace.
pub fn for_operator(namespace: &str, watches_all: bool) -> Group {
    let is_global = namespace == OPERATORS_NAMESPACE;
    Group {
        name: if is_global { GLOBAL_GROUP } else { namespace }.to_owned(),
        namespace: namespace.to_owned(),
        targets: (!watches_all && !is_global).then(|| vec![namespace.to_owned()]),
    }
}

pub async fn create_unless_any(client: &Client, Group { name, namespace, targets }: &Group) -> Result<()> {
    if list::<OperatorGroup>(client, namespace).await?.is_empty() {
        let spec = OperatorGroupSpec { target_namespaces: targets.clone().unwrap_or_default(), selector: None };
        let mut group = OperatorGroup { metadata: named_in(namespace, name), spec, ..OperatorGroup::default() };
        group.metadata.labels = (namespace != OPERATORS_NAMESPACE).then(|| string_map(&[(LABEL, "")]));
        create(client, &group).await?;
    }
    Ok(())
}

pub async fn remove_if_unused(client: &Client, namespace: &str) -> Result<()> {
    if installed::packages(client).await?.iter().all(|it| it.namespace != namespace) {
        for group in list::<OperatorGroup>(client, namespace).await?.iter().filter(|it| it.label(LABEL).is_some()) {
            delete::<OperatorGroup>(client, namespace, group.short_name()).await?;
        }
    }
    Ok(())
}
