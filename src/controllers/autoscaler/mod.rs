//! OpenShift's cluster-autoscaler-operator. It scales nothing itself: it deploys the real autoscaler, and annotates the
//! MachineSets that the autoscaler may scale.

mod deployment;
mod flags;
mod limits;
mod operator;

use k8s_openapi::api::apps::v1::Deployment;
use kube::CustomResourceExt;

pub use self::{deployment::deployment_key, limits::owner_of};
use crate::{
    api::{
        ClusterOperator, MachineSet, NAMESPACE,
        autoscaler::{ClusterAutoscaler, MachineAutoscaler},
    },
    controllers::{
        descriptor::{
            Controller, Name, Needs, Right, Why, may,
            webhook::{Denial, Webhook},
        },
        trimmed,
    },
    engine::{
        Planner,
        Verb::{Create, Patch, PatchStatus},
        Watch,
    },
};

pub const CONTROLLER: Controller = Controller {
    name: Name::new("autoscaler"),
    needs: Needs::OwnCluster,
    watches: |_| watches(),
    planners: |_| planners(),
    webhooks: |_| webhooks(),
    crds: |_| vec![ClusterAutoscaler::crd(), MachineAutoscaler::crd()],
    rights: |_| rights(),
    why: Why::IF_EMULATED.and_for_upstream(),
};

fn watches() -> Vec<Watch> {
    vec![
        Watch::of::<ClusterAutoscaler>(),
        Watch::of::<MachineAutoscaler>().within(NAMESPACE),
        Watch::of::<MachineSet>().within(NAMESPACE),
        Watch::of::<Deployment>().within(NAMESPACE),
        Watch::of::<ClusterOperator>(),
        trimmed::config_maps(),
    ]
}

fn planners() -> Vec<Planner> {
    vec![
        Planner::for_each(deployment::plan).reporting_as("cluster_autoscaler_controller"),
        Planner::for_each(limits::plan).reporting_as("machine_autoscaler_controller"),
        Planner::single(operator::plan),
    ]
}

fn rights() -> Vec<Right> {
    vec![
        may::<Deployment>(&[Create, Patch]),
        may::<MachineAutoscaler>(&[Patch, PatchStatus]),
        may::<MachineSet>(&[Patch]),
        may::<ClusterOperator>(&[PatchStatus]),
    ]
}

fn webhooks() -> Vec<Webhook> {
    const CONFIGURATION: &str = "autoscaling.openshift.io";
    vec![
        Webhook::validating(
            CONFIGURATION,
            "clusterautoscalers.autoscaling.openshift.io",
            |_, _, new: &ClusterAutoscaler| Denial::check(Denial::Forbidden, new.complaints()),
        ),
        Webhook::validating(
            CONFIGURATION,
            "machineautoscalers.autoscaling.openshift.io",
            |_, _, new: &MachineAutoscaler| Denial::check(Denial::Forbidden, new.complaints()),
        ),
    ]
}
