//! What a Node is configured with, and the drain and reboot that follow a change.
//!
//! A [`profile`] becomes a KubeletConfig and MachineConfigs, and [`pool_settings`] become MachineConfigs.
//! [`render`] merges those of a pool into its target, the [`pool`] hands that to a few Nodes at a time,
//! and each of them goes through an [`update`].

pub mod base;
mod generated;
mod go;
mod operator;
pub mod pool;
pub mod pool_settings;
pub mod profile;
pub mod render;
pub mod update;

use std::time::Duration;

use crate::{
    api::{KubeletConfig, container_runtime_config::ContainerRuntimeConfig},
    engine::Planner,
};

const MACHINE_CONFIG: &str = "machine-config";
const NODE_TUNING: &str = "node-tuning";

/// As long as it can be while counts still follow within a second, since each change of them is a write.
const COUNT_DEBOUNCE: Duration = Duration::from_millis(750);
/// For the planners that scan Nodes and seldom write.
const SCAN_DEBOUNCE: Duration = Duration::from_millis(50);

pub fn planners() -> Vec<Planner> {
    const RENDERER: &str = "machineconfigcontroller-rendercontroller";
    const NODE_CONTROLLER: &str = "machineconfigcontroller-nodecontroller";
    vec![
        Planner::for_each(MACHINE_CONFIG, render::plan).reporting_as(RENDERER).debounced(SCAN_DEBOUNCE),
        Planner::for_each(MACHINE_CONFIG, pool::status::plan).reporting_as(NODE_CONTROLLER).debounced(COUNT_DEBOUNCE),
        Planner::for_each(MACHINE_CONFIG, pool::rollout::plan).reporting_as(NODE_CONTROLLER).debounced(SCAN_DEBOUNCE),
        Planner::single(MACHINE_CONFIG, pool::taint::lift_needless).debounced(SCAN_DEBOUNCE),
        Planner::for_each(MACHINE_CONFIG, update::plan).reporting_as("machineconfigdaemon"),
        Planner::single(MACHINE_CONFIG, pool_settings::suffix::assign::<KubeletConfig>),
        Planner::for_each(MACHINE_CONFIG, pool_settings::plan::<KubeletConfig>),
        Planner::single(MACHINE_CONFIG, operator::plan),
        Planner::for_each(NODE_TUNING, profile::plan).reporting_as("performance-profile-controller"),
        Planner::for_each(NODE_TUNING, profile::tuned::judge),
        Planner::single(NODE_TUNING, profile::boot_arguments::plan).debounced(SCAN_DEBOUNCE),
    ]
}

pub fn container_runtime_planners() -> [Planner; 2] {
    [
        Planner::single(MACHINE_CONFIG, pool_settings::suffix::assign::<ContainerRuntimeConfig>),
        Planner::for_each(MACHINE_CONFIG, pool_settings::plan::<ContainerRuntimeConfig>),
    ]
}

#[cfg(test)]
mod tests;
