//! OpenShift's cluster-autoscaler-operator. It scales nothing itself: it deploys the real autoscaler, and marks its sets.

mod deployment;
mod flags;
mod limits;
mod operator;

pub use self::{deployment::deployment_key, limits::owner_of};
use crate::engine::Planner;

const CONTROLLER: &str = "autoscaler";

pub fn planners() -> Vec<Planner> {
    vec![
        Planner::for_each(CONTROLLER, deployment::plan).reporting_as("cluster_autoscaler_controller"),
        Planner::for_each(CONTROLLER, limits::plan).reporting_as("machine_autoscaler_controller"),
        Planner::single(CONTROLLER, operator::plan),
    ]
}
