//! How OpenShift confines pods: each namespace's range of IDs, admission by SecurityContextConstraints (SCCs), and the
//! Pod Security labels that follow from those.

mod access;
mod admission;
mod defaults;
mod labels;
mod order;
mod policy;
mod ranges;
pub mod stock;
mod violations;
mod webhook;

use k8s_openapi::api::{
    core::v1::{Namespace, ServiceAccount},
    rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
};

use crate::{
    api::security::Scc,
    controllers::descriptor::{Controller, Name, Needs, Options, Why, may, webhook::Webhook},
    engine::{Planner, Verb::Patch, Watch},
};

pub const CONTROLLER: Controller = Controller {
    name: Name::new("security"),
    needs: Needs::OwnCluster,
    watches: |_| watches(),
    planners: |_| vec![Planner::single(ranges::plan), Planner::for_each(labels::plan)],
    webhooks,
    crds: |_| Vec::new(),
    rights: |_| vec![may::<Namespace>(&[Patch])],
    why: Why::NEVER_WAITS,
};

/// Returns the SCC webhook, but only while the controller runs. Without the controller, namespaces get no range of IDs,
/// and the webhook would refuse their pods.
fn webhooks(options: &Options) -> Vec<Webhook> {
    Vec::from_iter(CONTROLLER.runs(options).then(webhook::webhook))
}

/// The webhook that admits pods reads these kinds too.
fn watches() -> Vec<Watch> {
    vec![
        Watch::of::<Namespace>(),
        Watch::of::<Scc>(),
        Watch::of::<ServiceAccount>(),
        Watch::of::<Role>(),
        Watch::of::<RoleBinding>(),
        Watch::of::<ClusterRole>(),
        Watch::of::<ClusterRoleBinding>(),
    ]
}

#[cfg(test)]
mod tests;
