//! Decides when a pod's work is over, and whether it succeeded.

use k8s_openapi::api::core::v1::PodStatus;

use super::containers::{ContainerExt, State};
use crate::model::pod::PodPhase;

const DEADLINE_EXCEEDED: &str = "DeadlineExceeded";
const EVICTED: &str = "Evicted";

/// Why a kubelet ends a pod that nobody has deleted. This reason is written to the pod's status first, and the pod
/// fails once its containers have stopped.
#[derive(Clone)]
pub enum Ending {
    DeadlineExceeded,
    Evicted { message: String },
}

impl Ending {
    pub fn of(status: Option<&PodStatus>) -> Option<Self> {
        match status?.reason.as_deref()? {
            DEADLINE_EXCEEDED => Some(Self::DeadlineExceeded),
            EVICTED => Some(Self::Evicted { message: status?.message.clone().unwrap_or_default() }),
            _ => None,
        }
    }

    pub fn reason(&self) -> &'static str {
        match self {
            Self::DeadlineExceeded => DEADLINE_EXCEEDED,
            Self::Evicted { .. } => EVICTED,
        }
    }

    pub fn message(&self) -> &str {
        match self {
            Self::DeadlineExceeded => "Pod was active on the node longer than the specified deadline",
            Self::Evicted { message } => message,
        }
    }

    /// Returns the grace period that replaces the pod's own, if there is one. An evicted pod gets one second.
    pub fn grace_seconds(&self) -> Option<u64> {
        matches!(self, Self::Evicted { .. }).then_some(1)
    }
}

/// Returns the phase that the pod will end in once its sidecars have stopped, or `None` while its work is not over.
pub fn final_phase(status: &PodStatus) -> Option<PodPhase> {
    outcome(status).or_else(|| has_failed_init(status).then_some(PodPhase::Failed))
}

/// Returns the pod's final phase if every main container has exited and will not be restarted, and otherwise `None`.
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
