//! The simulated kubelet of a stub, its pods, and the monitor that notices when a kubelet is gone.
//!
//! A kubelet has no state of its own. Whether it runs follows from its host's chassis, and what it has
//! done so far stands in the status of its Node and pods.

mod conditions;
mod config;
mod heartbeat;
pub mod kind;
mod kubelet;
mod monitor;
mod pod;
mod registration;
mod resources;
mod volumes;

pub use self::config::Config;
use crate::engine::Planner;

const KUBELET: &str = "kubelet";
const MONITOR: &str = "node-monitor";

pub fn planners(config: Config) -> Vec<Planner> {
    vec![
        Planner::for_each(KUBELET, move |view, host| registration::plan(view, host, config)),
        Planner::for_each(KUBELET, move |view, node| heartbeat::plan(view, node, config)),
        Planner::for_each(KUBELET, move |view, node| pod::admission::plan(view, node, config)),
        Planner::for_each(KUBELET, move |view, pod| pod::lifecycle::plan(view, pod, config)),
        Planner::for_each(KUBELET, move |view, sandbox| pod::sandbox::plan(view, sandbox, config)),
        Planner::for_each(KUBELET, volumes::plan),
        Planner::for_each(MONITOR, monitor::plan).reporting_as("node-controller"),
    ]
}

#[cfg(test)]
mod tests;
