//! Emulates etcd's membership, as OpenShift's etcd operator manages it. The cluster's real etcd takes no part, so the
//! API stays up whatever happens here.
//!
//! [`members`] lets masters join and leave, [`hook`] holds a master's drain until its member has left, [`guards`] keeps
//! a guard pod on each master, and [`report`] publishes the members in API objects.

mod guards;
mod hook;
mod members;
mod report;
mod roster;

use k8s_openapi::api::{
    core::v1::{ConfigMap, Pod},
    policy::v1::PodDisruptionBudget,
};

use crate::{
    api::{ClusterOperator, Machine},
    controllers::{
        descriptor::{Controller, Name, Needs, Right, Why, may},
        drain, hardware, trimmed,
    },
    engine::{
        Planner,
        Verb::{Create, Delete, Patch, PatchStatus},
        Watch,
    },
};

pub const CONTROLLER: Controller = Controller {
    name: Name::new("etcd"),
    needs: Needs::OwnCluster,
    watches: |_| watches(),
    planners: |_| planners(),
    webhooks: |_| Vec::new(),
    crds: |_| Vec::new(),
    rights: |_| rights(),
    why: Why::IF_EMULATED,
};

fn watches() -> Vec<Watch> {
    [hardware::watches(), drain::watches(), vec![Watch::of::<ClusterOperator>(), trimmed::config_maps()]].concat()
}

fn planners() -> Vec<Planner> {
    vec![
        Planner::single(members::plan),
        Planner::for_each(hook::plan),
        Planner::for_each(guards::plan_pod),
        Planner::single(guards::plan_budget),
        Planner::single(report::plan_operator),
        Planner::single(report::plan_endpoints),
    ]
}

fn rights() -> Vec<Right> {
    vec![
        may::<ConfigMap>(&[Create, Patch]),
        may::<Machine>(&[Patch]),
        may::<Pod>(&[Create, Delete]),
        may::<PodDisruptionBudget>(&[Patch]),
        may::<ClusterOperator>(&[PatchStatus]),
    ]
}

#[cfg(test)]
mod tests;
