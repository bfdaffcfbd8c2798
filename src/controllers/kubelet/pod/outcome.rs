//! Decides when a pod's work is over, and whether it succeeded.

use k8s_openapi::api::core::v1::PodStatus;

use super::containers::{ContainerExt, State};
use crate::model::pod::PodPhase;

/// The phase in which the pod ends, once its sidecars have stopped.
pub fn final_phase(status: &PodStatus) -> Option<PodPhase> {
    outcome(status).or_else(|| has_failed_init(status).then_some(PodPhase::Failed))
}

/// The final phase, if every main container has ended for good.
pub fn outcome(status: &PodStatus) -> Option<PodPhase> {
    status.container_statuses.iter().flatten().try_fold(PodPhase::Succeeded, |phase, container| {
        match container.current() {
            State::Exited { succeeded: true } => Some(phase),
            State::Exited { succeeded: false } => Some(PodPhase::Failed),
            _ => None,
        }
    })
}

/// Whether an init container has failed and is not started again.
fn has_failed_init(status: &PodStatus) -> bool {
    status.init_container_statuses.iter().flatten().any(|init| init.current() == State::Exited { succeeded: false })
}
