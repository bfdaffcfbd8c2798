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

use k8s_openapi::api::{
    core::v1::ServiceAccount,
    rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
};

pub use self::{
    access::Account,
    admission::{Refusal, admit},
};
use crate::{
    api::security::Scc,
    engine::{Planner, Watch},
};

pub const CONTROLLER: &str = "security";

/// What `--strict` reads beside the namespaces.
pub fn strict_watches() -> Vec<Watch> {
    vec![
        Watch::of::<Scc>(),
        Watch::of::<ServiceAccount>(),
        Watch::of::<Role>(),
        Watch::of::<RoleBinding>(),
        Watch::of::<ClusterRole>(),
        Watch::of::<ClusterRoleBinding>(),
    ]
}

pub fn planners(is_strict: bool) -> Vec<Planner> {
    let labeller = is_strict.then(|| Planner::for_each(CONTROLLER, labels::plan));
    [Planner::single(CONTROLLER, ranges::plan)].into_iter().chain(labeller).collect()
}

#[cfg(test)]
mod tests;
