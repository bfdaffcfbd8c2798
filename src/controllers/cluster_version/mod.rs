//! OpenShift's cluster-version-operator, which upgrades a cluster to another release.
//!
//! [`request`] checks the release that a user asks for, and [`upgradeable`] says what forbids a new minor version.
//! [`status`] accepts the release and reports the progress. [`operators`] then updates the ClusterOperators in order,
//! which restarts the real control plane and gives every MachineConfigPool a new rendered MachineConfig.
//!
//! All progress is in the status of the ClusterVersion and the ClusterOperators, so an upgrade survives a crash.

mod operators;
mod request;
mod status;
mod upgradeable;
mod wait;

use std::time::Duration;

pub use self::operators::is_behind;
use crate::{
    api::{ClusterOperator, ClusterVersion, FeatureGate, MachineConfig, MachineConfigPool},
    controllers::{
        descriptor::{Controller, Name, Needs, Why, may},
        links::release,
        trimmed,
    },
    engine::{Planner, Verb::PatchStatus, Watch},
};

pub const CONTROLLER: Controller = Controller {
    name: Name::new("cluster-version"),
    needs: Needs::OwnCluster,
    watches: |_| [watches_for_why(), vec![Watch::of::<FeatureGate>()]].concat(),
    planners: |_| {
        vec![
            Planner::for_each(status::plan).reporting_as("cluster-version-operator").debounced(STATUS_DEBOUNCE),
            Planner::for_each(operators::plan),
            Planner::for_each(operators::add_feature_gates),
        ]
    },
    webhooks: |_| Vec::new(),
    crds: |_| Vec::new(),
    rights: |_| {
        let writes = &[PatchStatus];
        vec![may::<ClusterVersion>(writes), may::<ClusterOperator>(writes), may::<FeatureGate>(writes)]
    },
    why: Why::IF_EMULATED.reading_only(watches_for_why),
};

/// The ClusterVersion's status is debounced by this long. An upgrade updates several ClusterOperators at the same time,
/// and one write should report that they have all finished.
const STATUS_DEBOUNCE: Duration = Duration::from_millis(50);

fn watches_for_why() -> Vec<Watch> {
    let of_pools = vec![Watch::of::<MachineConfigPool>(), Watch::of::<MachineConfig>(), trimmed::config_maps()];
    [release::watches(), of_pools].concat()
}

#[cfg(test)]
mod tests;
