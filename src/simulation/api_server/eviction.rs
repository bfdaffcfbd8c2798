//! Decides whether the Eviction API lets a pod go.

use itertools::Itertools;
use k8s_openapi::api::{core::v1::Pod, policy::v1::PodDisruptionBudget};

use crate::{
    api::meta::Meta,
    engine::{Effect, Outcome, Refusal},
    simulation::{
        history::ClusterState,
        objects::{is_pod_ready, is_under_budget},
    },
};

/// Decides whether a pod may be evicted. If so, returns the write that charges the eviction to the pod's disruption
/// budget, where one is needed. Otherwise returns the refusal.
pub fn admit(cluster: ClusterState, pod: &Pod) -> Result<Option<Effect>, Outcome> {
    if pod.is_deleting() || pod.status.as_ref().and_then(|status| status.phase.as_deref()) != Some("Running") {
        return Ok(None);
    }
    let budgets = cluster.all::<PodDisruptionBudget>().filter(|budget| is_under_budget(pod, budget));
    let budget = match budgets.at_most_one() {
        Ok(None) => return Ok(None),
        Ok(Some(budget)) => budget,
        // The real API server answers this case with status 500, which the engine sees as `Outcome::Unknown`.
        Err(_) => return Err(Outcome::Unknown(Refusal("This pod has more than one PodDisruptionBudget".into()))),
    };
    let status = budget.status.clone().unwrap_or_default();
    if !is_pod_ready(pod) && status.current_healthy >= status.desired_healthy && status.desired_healthy > 0 {
        Ok(None)
    } else if status.observed_generation < budget.metadata.generation || status.disruptions_allowed <= 0 {
        let message = "Cannot evict pod as it would violate the pod's disruption budget.";
        Err(Outcome::Throttled(Refusal(message.into())))
    } else {
        Ok(Effect::patch_status(budget, |budget| budget.status.get_or_insert_default().disruptions_allowed -= 1))
    }
}
