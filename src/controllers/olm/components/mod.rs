//! Builds all the objects that OLM creates for a bundle. [`of_plan`] returns those that the InstallPlan's planner
//! writes, and [`of_csv`] those that the CSV's planner writes.

mod component;
mod deployment;
mod rbac;
mod serving;

use itertools::{Itertools, chain};
use kube::{Resource, ResourceExt, api::DynamicObject};
use serde_json::json;

use self::{component::untyped, serving::Serving};
pub use self::{
    component::{Component, fill_certificate},
    rbac::user_role,
    serving::service_name,
};
use super::{
    groups::Group,
    ownership::{BUNDLE_KINDS, is_crd, type_of},
};
use crate::{
    api::{
        meta::Meta,
        olm::{Csv, CsvSpec, OperatorCondition, OperatorConditionSpec, SubscriptionConfig},
    },
    model::{olm::marks::Owner, shorthand::named_in},
};

/// Returns the objects that an InstallPlan writes: the bundle's manifests, and the ServiceAccounts and roles for its
/// CSV's permissions. `authority` is the CA certificate with which the API server verifies the operator's webhooks.
pub fn of_plan(manifests: &[DynamicObject], spec: &CsvSpec, owner: &Owner, authority: &str) -> Vec<DynamicObject> {
    let serving = Serving { spec, namespace: &owner.namespace, authority };
    let shipped = manifests.iter().cloned().map(|mut object| {
        let is_namespaced = BUNDLE_KINDS.contains(&(type_of(&object).1, true));
        object.metadata.namespace = is_namespaced.then(|| owner.namespace.clone());
        if let Some(conversion) = serving.conversion(object.short_name()).filter(|_| is_crd(&object)) {
            json_patch::merge(&mut object.data, &json!({"spec": {"conversion": conversion}}));
        }
        object
    });
    // A manifest of the bundle may have the same name as a generated object. For a ServiceAccount, the manifest wins.
    // For a Service, the manifest is dropped, because the CSV generates that Service later.
    let is_served =
        |it: &DynamicObject| type_of(it).1 == "Service" && serving.services().any(|name| name == it.name_any());
    let all = chain(shipped.filter(|it| !is_served(it)), rbac::of_permissions(spec, owner));
    all.unique_by(|it| (type_of(it).1.to_owned(), it.key())).collect()
}

/// Returns a CSV's objects, in groups that are written one after the other. Webhooks come last, since they make other
/// writes fail while their server is not up.
pub fn of_csv(csv: &Csv, group: &Group, config: &SubscriptionConfig, authority: &str) -> [Vec<Component>; 3] {
    let (spec, owner) = (&csv.spec, Owner::of(csv));
    let serving = Serving { spec, namespace: &owner.namespace, authority };
    let (mut prerequisites, mut deployments) = (Vec::new(), Vec::new());
    for mut definition in spec.install.spec.deployments.iter().cloned() {
        deployment::configure(&mut definition.spec, config);
        prerequisites.extend(serving.add_serving_certificate(&mut definition));
        deployments.push(untyped(deployment::of(csv, group, config, definition)));
    }
    let condition = condition(csv);
    let roles = chain(rbac::of_group(spec, &owner, group), rbac::of_condition(&condition));
    prerequisites.extend(chain([untyped(&condition)], roles).map(Component::Plain));
    let plain = |objects: Vec<_>| objects.into_iter().map(Component::Plain).collect();
    [prerequisites, plain(deployments), plain(serving.configurations(group))]
}

fn condition(csv: &Csv) -> OperatorCondition {
    let strategy = &csv.spec.install.spec;
    let accounts =
        chain(&strategy.cluster_permissions, &strategy.permissions).map(|it| it.service_account_name.clone());
    let mut service_accounts = accounts.unique().collect_vec();
    if service_accounts.is_empty() {
        service_accounts.push("default".to_owned());
    }
    let deployments = strategy.deployments.iter().map(|it| it.name.clone()).collect();
    let spec = OperatorConditionSpec { deployments, service_accounts, ..OperatorConditionSpec::default() };
    let mut condition =
        OperatorCondition { metadata: named_in(&csv.key().namespace, csv.short_name()), spec, ..Default::default() };
    condition.owner_references_mut().extend(csv.controller_owner_ref(&()));
    condition
}
