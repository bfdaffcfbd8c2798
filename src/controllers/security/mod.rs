//! Confines pods as OpenShift does. It gives each namespace a range of user and group IDs, and admits a pod only if it
//! fits a SecurityContextConstraints (SCC). It also sets each namespace's Pod Security labels, according to the SCCs
//! that the namespace's service accounts may use.

mod access;
mod admission;
mod defaults;
mod labels;
mod misfit;
mod order;
mod policy;
mod ranges;
mod seccomp;
pub mod stock;
mod violations;
mod volumes;

use k8s_openapi::api::{
    core::v1::{Namespace, ServiceAccount},
    rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
};

pub use self::{
    access::Account,
    admission::{Changeable, Refusal, admit},
    labels::Level,
    misfit::{Misfit, misfit},
};
use crate::{
    api::security::Scc,
    controllers::descriptor::{Controller, Name, Needs, Why, may},
    engine::{Planner, Verb::Patch, Watch},
};

pub const CONTROLLER: Controller = Controller {
    name: Name::new("security"),
    needs: Needs::OwnCluster,
    watches: |_| watches(),
    planners: |_| vec![Planner::single(ranges::plan), Planner::for_each(labels::plan)],
    webhooks: |_| Vec::new(),
    crds: |_| Vec::new(),
    rights: |_| vec![may::<Namespace>(&[Patch])],
    why: Why::NEVER_WAITS,
};

/// Returns the kinds that this controller's planners read, and those that [`admit`] reads.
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
