//! Emulates what users can observe of OLM, the Operator Lifecycle Manager, which installs and upgrades operators.
//!
//! A [`subscription`] chooses a bundle from the [`catalog`], and makes an [`install_plan`] for it. The plan writes the
//! bundle's objects, among them its ClusterServiceVersion (CSV). The [`csv`] then gets its [`components`], such as
//! Deployments, unless there is a reason to refuse the CSV (see [`objections`]). [`ownership`] marks each object with
//! the packages that contain it, and removes the object when the last of them is uninstalled.
//!
//! There is no dependency resolver: a missing dependency is reported, and not installed. A CSV is not copied into other
//! namespaces.

mod catalog;
pub mod components;
mod conditions;
pub mod crd_upgrade;
mod csv;
pub mod groups;
mod install_plan;
pub mod objections;
pub mod ownership;
mod subscription;
mod wait;

use std::sync::Arc;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Namespace};

pub use self::{
    catalog::check_needs,
    conditions::PROPERTIES,
    csv::{FINALIZER, rival},
};
use crate::{
    api::{
        ClusterOperator,
        crds::olm_kinds,
        olm::{CatalogSource, Csv, InstallPlan, OperatorCondition, OperatorGroup, Subscription},
    },
    controllers::{
        certificates,
        descriptor::{Controller, Name, Needs, Options, Right, Why, may},
        links::release,
        trimmed::{self, CrdOutline},
    },
    engine::{
        Planner,
        Verb::{Apply, Create, Delete, Patch, PatchStatus},
        Watch,
    },
};

pub const CONTROLLER: Controller = Controller {
    name: Name::new("olm"),
    needs: Needs::OwnCluster,
    watches: |_| watches(),
    planners,
    webhooks: |_| Vec::new(),
    crds: |_| olm_kinds(),
    rights: |_| rights(),
    why: Why::IF_EMULATED.reading_only(watches_for_why),
};

/// Returns the kinds that the `why` command reads to tell how far each operator's install has got.
pub fn watches_for_why() -> Vec<Watch> {
    let own = vec![
        Watch::of::<OperatorGroup>(),
        Watch::of::<Subscription>(),
        Watch::of::<InstallPlan>(),
        Watch::of::<Csv>(),
        Watch::of::<OperatorCondition>(),
        Watch::of::<Deployment>(),
        Watch::of::<Namespace>(),
        Watch::of::<CrdOutline>(),
        trimmed::config_maps(),
    ];
    [own, release::watches()].concat()
}

/// Returns the kinds that are always watched. A bundle may contain further kinds, such as roles, but each of those is
/// watched only once a bundle needs it. So a cluster that installs no operator does not watch them.
fn watches() -> Vec<Watch> {
    [watches_for_why(), certificates::watches(), vec![Watch::of::<CatalogSource>()]].concat()
}

fn planners(options: &Options) -> Vec<Planner> {
    let (for_plans, for_csvs) = (Arc::clone(&options.service_authority), Arc::clone(&options.service_authority));
    let planners = [
        Planner::for_each(catalog::plan_source),
        Planner::for_each(groups::plan),
        Planner::for_each(subscription::plan),
        Planner::for_each(move |view, plan| install_plan::plan(view, plan, for_plans.certificate())),
        Planner::for_each(move |view, csv| csv::plan(view, csv, &*for_csvs)),
        Planner::for_each(conditions::plan),
        Planner::single(conditions::plan_operator),
    ];
    planners.map(|planner| planner.reporting_as("operator-lifecycle-manager")).into()
}

/// Returns the controller's rights. The kinds of a bundle's objects are known only at run time and cannot be listed
/// here, so the right for Deployments is listed as a representative of them all.
fn rights() -> Vec<Right> {
    vec![
        may::<CatalogSource>(&[PatchStatus]),
        may::<OperatorGroup>(&[PatchStatus]),
        may::<Subscription>(&[PatchStatus]),
        may::<InstallPlan>(&[Create, PatchStatus]),
        may::<Csv>(&[Apply, Patch, PatchStatus, Delete]),
        may::<OperatorCondition>(&[PatchStatus]),
        may::<ClusterOperator>(&[PatchStatus]),
        may::<Deployment>(&[Apply, Patch, Delete]),
    ]
}

#[cfg(test)]
mod tests;
