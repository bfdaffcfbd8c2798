//! etcd's membership, as OpenShift's etcd operator keeps it. The cluster's real etcd takes no part in it, so the API stays up
//! whatever happens here.
//!
//! [`members`] lets masters join and leave, [`hook`] holds a master's drain until it has left, [`guards`] keeps a pod on each
//! under one budget, and [`report`] tells the outside.

mod guards;
mod hook;
mod members;
mod report;
mod roster;

use crate::engine::Planner;

const CONTROLLER: &str = "etcd";

pub fn planners() -> Vec<Planner> {
    let guards = [Planner::for_each(CONTROLLER, guards::plan_pod), Planner::single(CONTROLLER, guards::plan_budget)];
    let reports =
        [Planner::single(CONTROLLER, report::plan_operator), Planner::single(CONTROLLER, report::plan_endpoints)];
    membership_planners().into_iter().chain(guards).chain(reports).collect()
}

pub fn membership_planners() -> [Planner; 2] {
    [Planner::single(CONTROLLER, members::plan), Planner::for_each(CONTROLLER, hook::plan)]
}
