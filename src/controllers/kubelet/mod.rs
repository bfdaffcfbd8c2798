//! The simulated kubelet of a stub, its pods, and the monitor that notices when a kubelet is gone.
//!
//! A kubelet has no state of its own. Whether it runs follows from its host's power and boot state, and what it has
//! done so far is recorded in the status of its Node and pods.

mod conditions;
mod config;
mod heartbeat;
pub mod kind;
mod monitor;
mod pod;
mod registration;
mod resources;
mod state;
mod volumes;

use k8s_openapi::api::{
    certificates::v1::CertificateSigningRequest,
    coordination::v1::Lease,
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod},
    storage::v1::CSIDriver,
};

use self::config::Config;
pub use self::pod::has_real_container;
use crate::{
    api::{BareMetalHost, Infrastructure, KubeletConfig, MachineConfig, MachineConfigPool},
    backends::containers::network,
    controllers::{
        csr,
        descriptor::{Abilities, Controller, Name, Needs, Options, Right, Why, may},
        hardware,
        links::release,
        trimmed,
    },
    engine::{
        Planner,
        Verb::{Create, Delete, Patch, PatchStatus},
        Watch,
    },
    model::node::LEASE_NAMESPACE,
};

pub const KUBELET: Controller = Controller {
    name: Name::new("kubelet"),
    needs: Needs::AnyCluster,
    watches: |abilities| {
        if abilities.is_own_cluster { [watches(), watches_of_own_cluster()].concat() } else { watches() }
    },
    planners,
    webhooks: |_| Vec::new(),
    crds: |_| Vec::new(),
    rights,
    why: Why::IF_EMULATED.reading_only(watches),
};

pub const NODE_MONITOR: Controller = Controller {
    name: Name::new("node-monitor"),
    needs: Needs::AnyCluster,
    watches: |_| [hardware::watches(), vec![Watch::of::<Pod>()]].concat(),
    planners: |_| vec![Planner::for_each(monitor::plan).reporting_as("node-controller")],
    webhooks: |_| Vec::new(),
    crds: |_| Vec::new(),
    rights: |_| vec![may::<Node>(&[PatchStatus]), may::<Pod>(&[PatchStatus])],
    why: Why::IF_EMULATED,
};

fn watches() -> Vec<Watch> {
    let for_pods = vec![
        Watch::of::<Pod>(),
        Watch::of::<PersistentVolumeClaim>(),
        Watch::of::<PersistentVolume>(),
        Watch::of::<CSIDriver>(),
        trimmed::config_maps(),
        trimmed::secrets(),
    ];
    let for_nodes = vec![
        Watch::of::<Infrastructure>(),
        Watch::of::<MachineConfigPool>(),
        Watch::of::<MachineConfig>(),
        Watch::of::<KubeletConfig>(),
        trimmed::daemon_sets(),
    ];
    [hardware::watches(), for_pods, for_nodes].concat()
}

/// Only a cluster from `fauxmetal up` has pods that run real processes, certificate requests and upgrades.
fn watches_of_own_cluster() -> Vec<Watch> {
    [network::watches(), release::watches(), vec![Watch::of::<CertificateSigningRequest>()]].concat()
}

fn planners(options: &Options) -> Vec<Planner> {
    let config =
        Config { taint: options.taint_nodes, endpoint: options.kubelet_endpoint, runtime: options.container_runtime };
    let authority = csr::CONTROLLER.runs(options).then(|| options.service_authority.clone());
    vec![
        hardware::cloud_provider(),
        Planner::for_each(move |view, host| registration::plan(view, host, config, authority.as_deref())),
        Planner::for_each(move |view, node| heartbeat::plan(view, node, config)),
        Planner::for_each(move |view, node| pod::admission::plan(view, node, config)),
        Planner::for_each(move |view, pod| pod::lifecycle::plan(view, pod, config)),
        Planner::for_each(move |view, sandbox| pod::sandbox::plan(view, sandbox, config)),
        Planner::for_each(volumes::plan),
    ]
}

fn rights(abilities: Abilities) -> Vec<Right> {
    let mut rights = vec![
        may::<Node>(&[Create, Patch, PatchStatus]),
        may::<Lease>(&[Create, Patch]).within(LEASE_NAMESPACE),
        may::<Pod>(&[PatchStatus, Delete]),
        may::<BareMetalHost>(&[PatchStatus]),
    ];
    rights.extend(abilities.is_own_cluster.then(|| may::<CertificateSigningRequest>(&[Create])));
    rights
}

#[cfg(test)]
mod tests;
