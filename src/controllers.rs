//! Everything that the engine runs. The emulator, `why` and the simulation all start from here.

use std::{convert::Infallible, net::SocketAddr};

use itertools::chain;
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    coordination::v1::Lease,
    core::v1::{ConfigMap, Node, Pod, Secret},
    node::v1::RuntimeClass,
    policy::v1::PodDisruptionBudget,
};

use crate::{
    api::{
        BareMetalHost, ClusterOperator, Fault, Infrastructure, KubeletConfig, Machine, MachineConfig,
        MachineConfigPool, MachineHealthCheck, MachineSet, Metal3Remediation, NAMESPACE, PerformanceProfile, Settings,
        TUNING_NAMESPACE, Tuned, TunedProfile,
        autoscaler::{ClusterAutoscaler, MachineAutoscaler},
        container_runtime_config::ContainerRuntimeConfig,
        node::LEASE_NAMESPACE,
        settings::SETTINGS_NAMESPACE,
    },
    autoscaler,
    engine::{ENGINE, Event, Plan, Planner, View, Watch},
    etcd, hardware, host, machine, machine_config, node, provider, storage,
};

/// What differs between one emulator and another, and never changes while it runs.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Keeps real workloads off stub Nodes.
    pub taint_nodes: bool,
    /// Where `logs` and `exec` on a stub's pod are answered.
    pub kubelet_endpoint: Option<SocketAddr>,
    /// When the container runtime started, if there is one.
    pub runtime_started: Option<Timestamp>,
}

/// The kinds that planners read.
pub fn watches() -> Vec<Watch> {
    vec![
        Watch::of::<ConfigMap>().within(SETTINGS_NAMESPACE),
        Watch::of::<Infrastructure>(),
        Watch::of::<MachineSet>().within(NAMESPACE),
        Watch::of::<Machine>().within(NAMESPACE),
        Watch::of::<MachineHealthCheck>().within(NAMESPACE),
        Watch::of::<Metal3Remediation>().within(NAMESPACE),
        Watch::of::<BareMetalHost>(),
        Watch::of::<Fault>(),
        Watch::trimmed(keep_only_credentials),
        Watch::of::<Node>(),
        Watch::of::<Lease>().within(LEASE_NAMESPACE),
        Watch::of::<Pod>(),
        Watch::of::<PodDisruptionBudget>(),
        Watch::of::<MachineConfigPool>(),
        Watch::of::<MachineConfig>(),
        Watch::of::<KubeletConfig>(),
        Watch::of::<PerformanceProfile>(),
        Watch::of::<RuntimeClass>(),
        Watch::of::<ClusterOperator>(),
        Watch::of::<Tuned>().within(TUNING_NAMESPACE),
        Watch::of::<TunedProfile>().within(TUNING_NAMESPACE),
        Watch::trimmed::<DaemonSet>(node::kind::trim),
    ]
}

/// The kinds that are emulated only in a cluster from `up`, so that `run` needs no more CRDs or rights than it did.
pub fn own_cluster_watches() -> Vec<Watch> {
    let watches = [
        Watch::of::<ClusterAutoscaler>(),
        Watch::of::<MachineAutoscaler>().within(NAMESPACE),
        Watch::of::<Deployment>().within(NAMESPACE),
        Watch::of::<ContainerRuntimeConfig>(),
    ];
    watches.into_iter().chain(storage::watches()).collect()
}

pub fn own_cluster_planners() -> Vec<Planner> {
    chain!(autoscaler::planners(), machine_config::container_runtime_planners(), storage::planners(), etcd::planners())
        .collect()
}

pub fn planners(options: &Options) -> Vec<Planner> {
    let mut planners = vec![Planner::single(ENGINE, report_bad_settings)];
    planners.extend(machine::planners(provider::actuator()));
    planners.extend(provider::planners());
    planners.extend(host::planners());
    planners.extend(machine_config::planners());
    planners.extend(hardware::planners());
    planners.extend(node::planners(node::Config {
        taint: options.taint_nodes,
        endpoint: options.kubelet_endpoint,
        runtime_started: options.runtime_started,
    }));
    planners
}

fn report_bad_settings(view: &View) -> Plan<Infallible> {
    let Some(map) = view.get::<ConfigMap>(&Settings::key()) else { return Plan::idle() };
    let (_, complaints) = Settings::read(map);
    complaints
        .iter()
        .map(|complaint| Event::warning(map, "InvalidSetting", complaint))
        .fold(Plan::idle(), Plan::reporting)
}

/// Hosts may be in any namespace, so every Secret is watched; only BMC credentials are of use. Pods wait for the keys.
fn keep_only_credentials(secret: &mut Secret) {
    let others = secret.data.iter_mut().flatten().filter(|(key, _)| !["username", "password"].contains(&key.as_str()));
    others.for_each(|(_, value)| *value = Default::default());
}
