//! Works out each Node's configuration, and drains and reboots the Node when that configuration changes.
//!
//! A [`profile`] becomes a KubeletConfig and MachineConfigs, and [`pool_settings`] become MachineConfigs. [`render`]
//! merges a pool's MachineConfigs into one target config. The [`pool`] assigns that target to a few Nodes at a time,
//! and each of those Nodes goes through an [`update`].

pub mod base;
mod generated;
mod go;
mod masters;
mod operator;
pub mod pool;
pub mod pool_settings;
pub mod profile;
pub mod render;
pub mod update;
mod webhook;

use std::time::Duration;

use k8s_openapi::api::{
    core::v1::{Node, Pod},
    node::v1::RuntimeClass,
};
use kube::CustomResourceExt;

use crate::{
    api::{
        BareMetalHost, ClusterOperator, Infrastructure, KubeletConfig, Machine, MachineConfig, MachineConfigPool,
        PerformanceProfile, TUNING_NAMESPACE, Tuned, TunedProfile, admission_config::SchedulerConfig,
        container_runtime_config::ContainerRuntimeConfig,
    },
    controllers::{
        descriptor::{Abilities, Controller, Crd, Name, Needs, Options, Right, Why, may},
        drain, hardware,
        links::release,
    },
    engine::{
        Planner,
        Verb::{Create, Delete, Evict, Patch, PatchStatus, Read},
        Watch,
    },
};

pub const MACHINE_CONFIG: Controller = Controller {
    name: Name::new("machine-config"),
    needs: Needs::AnyCluster,
    watches,
    planners,
    webhooks: |_| Vec::new(),
    crds,
    rights,
    why: Why::IF_EMULATED,
};

pub const NODE_TUNING: Controller = Controller {
    name: Name::new("node-tuning"),
    needs: Needs::AnyCluster,
    watches: tuning_watches,
    planners: |_| tuning_planners(),
    webhooks: |_| vec![webhook::webhook()],
    crds: |_| vec![PerformanceProfile::crd(), Tuned::crd(), TunedProfile::crd()],
    rights: |_| tuning_rights(),
    why: Why::IF_EMULATED,
};

/// The debounce for the Node counts in a pool's status. A large pool waits up to four times this long, which saves
/// writes and still keeps its counts less than a second behind. A small pool waits only this long, because
/// `fauxmetal up` waits for the pools' counts and should finish quickly.
const COUNT_DEBOUNCE: Duration = Duration::from_millis(200);
/// The debounce for the planners that scan Nodes and seldom write.
const SCAN_DEBOUNCE: Duration = Duration::from_millis(50);

/// Returns the watches. Only a cluster that `fauxmetal up` created has ContainerRuntimeConfigs, a Scheduler and
/// upgrades.
fn watches(abilities: Abilities) -> Vec<Watch> {
    let mut own = vec![
        Watch::of::<MachineConfigPool>(),
        Watch::of::<MachineConfig>(),
        Watch::of::<KubeletConfig>(),
        Watch::of::<Infrastructure>(),
        Watch::of::<ClusterOperator>(),
    ];
    if abilities.is_own_cluster {
        own.extend([Watch::of::<ContainerRuntimeConfig>(), Watch::of::<SchedulerConfig>()]);
        own.extend(release::watches());
    }
    [hardware::watches(), drain::watches(), own].concat()
}

fn planners(options: &Options) -> Vec<Planner> {
    const RENDERER: &str = "machineconfigcontroller-rendercontroller";
    const NODE_CONTROLLER: &str = "machineconfigcontroller-nodecontroller";
    let mut planners = vec![
        Planner::for_each(render::plan).reporting_as(RENDERER).debounced(SCAN_DEBOUNCE),
        Planner::for_each(pool::status::plan).reporting_as(NODE_CONTROLLER).counting(COUNT_DEBOUNCE),
        Planner::for_each(pool::rollout::plan).reporting_as(NODE_CONTROLLER).debounced(SCAN_DEBOUNCE),
        Planner::single(pool::taint::lift_needless).debounced(SCAN_DEBOUNCE),
        Planner::for_each(update::plan).reporting_as("machineconfigdaemon"),
        Planner::single(pool_settings::suffix::assign::<KubeletConfig>),
        Planner::for_each(pool_settings::plan::<KubeletConfig>),
        Planner::single(operator::plan),
    ];
    if options.abilities.is_own_cluster {
        planners.push(Planner::single(pool_settings::suffix::assign::<ContainerRuntimeConfig>));
        planners.push(Planner::for_each(pool_settings::plan::<ContainerRuntimeConfig>));
        planners.push(Planner::for_each(masters::plan));
    }
    planners
}

fn crds(abilities: Abilities) -> Vec<Crd> {
    let mut crds = vec![MachineConfigPool::crd(), MachineConfig::crd(), KubeletConfig::crd()];
    crds.extend(abilities.is_own_cluster.then(ContainerRuntimeConfig::crd));
    crds
}

fn rights(abilities: Abilities) -> Vec<Right> {
    let mut rights = vec![
        may::<MachineConfigPool>(&[Patch, PatchStatus]),
        may::<MachineConfig>(&[Create, Patch, Delete]),
        may::<KubeletConfig>(&[Patch, PatchStatus]),
        may::<ClusterOperator>(&[PatchStatus]),
        may::<Node>(&[Patch]),
        may::<Pod>(&[Evict]),
        may::<BareMetalHost>(&[PatchStatus]),
        may::<Machine>(&[Read]),
    ];
    rights.extend(abilities.is_own_cluster.then(|| may::<ContainerRuntimeConfig>(&[Patch, PatchStatus])));
    rights
}

fn tuning_watches(abilities: Abilities) -> Vec<Watch> {
    let own = vec![
        Watch::of::<PerformanceProfile>(),
        Watch::of::<RuntimeClass>(),
        Watch::of::<Tuned>().within(TUNING_NAMESPACE),
        Watch::of::<TunedProfile>().within(TUNING_NAMESPACE),
    ];
    [watches(abilities), own].concat()
}

fn tuning_planners() -> Vec<Planner> {
    vec![
        Planner::for_each(profile::plan).reporting_as("performance-profile-controller"),
        Planner::for_each(profile::tuned::judge),
        Planner::single(profile::boot_arguments::plan).debounced(SCAN_DEBOUNCE),
    ]
}

fn tuning_rights() -> Vec<Right> {
    vec![
        may::<PerformanceProfile>(&[Patch, PatchStatus]),
        may::<MachineConfig>(&[Create, Patch, Delete]),
        may::<KubeletConfig>(&[Create, Patch, Delete]),
        may::<Tuned>(&[Create, Patch, PatchStatus, Delete]),
        may::<RuntimeClass>(&[Create, Patch, Delete]),
    ]
}

#[cfg(test)]
mod tests;
