//! The admission plugins that OpenShift compiles into its API servers, served as webhooks.
//!
//! A plugin is here only if it mutates the object, or must read other objects. The other plugins need no emulator: they
//! are policies in `cluster/objects/policies.yaml`, rules of the CRDs, or Kubernetes' own plugins.

mod external_ips;
mod node_selector;
mod pods;
mod routes;
mod volumes;
mod workload;

use k8s_openapi::api::{
    core::v1::{Namespace, Node, Pod},
    storage::v1::CSIDriver,
};

use crate::{
    api::{
        admission_config::{IngressConfig, NetworkConfig, SchedulerConfig},
        security::Scc,
    },
    controllers::{
        descriptor::{Controller, Name, Needs, Options, Why, webhook::Webhook},
        security, service_ca,
    },
    engine::Watch,
};

pub const CONTROLLER: Controller = Controller {
    name: Name::new("admission"),
    needs: Needs::OwnCluster,
    watches: |_| watches(),
    planners: |_| Vec::new(),
    webhooks,
    crds: |_| Vec::new(),
    rights: |_| Vec::new(),
    why: Why::NEVER_WAITS,
};

fn watches() -> Vec<Watch> {
    vec![
        Watch::of::<Namespace>(),
        Watch::of::<Node>(),
        Watch::of::<Pod>(),
        Watch::of::<CSIDriver>(),
        Watch::of::<SchedulerConfig>(),
        Watch::of::<IngressConfig>(),
        Watch::of::<NetworkConfig>(),
    ]
}

/// Returns the admission webhooks, or none if this controller is disabled, since serving them is all that it does. SCCs
/// are enforced only while the `security` controller runs, because that controller gives each namespace its range of
/// user IDs, and no SCC admits a pod without that range.
fn webhooks(options: &Options) -> Vec<Webhook> {
    if !CONTROLLER.runs(options) {
        return Vec::new();
    }
    let has_sccs = security::CONTROLLER.runs(options);
    let of_pods = pods::writes(pods::Running { has_sccs, has_service_ca: service_ca::CONTROLLER.runs(options) });
    let refusing = [of_pods, external_ips::webhook(), routes::webhook()].into_iter().chain(has_sccs.then(pods::exec));
    // This webhook may fail open. It only normalizes an SCC's `volumes`, which does not change what the SCC allows.
    let scc_defaults = Webhook::mutating("fauxmetal", "default.scc.security.openshift.io", |_, scc: &mut Scc| {
        scc.volumes = scc.allowed_volumes();
    });
    refusing.map(|webhook| Webhook { is_mandatory: true, ..webhook }).chain([scc_defaults]).collect()
}

#[cfg(test)]
mod tests;
