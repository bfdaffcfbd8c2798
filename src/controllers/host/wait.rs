//! Lists the reasons why a host is not yet as its spec asks.

use super::config_secrets::{Content, Problem};
use crate::{
    api::{MAX_MACHINES, keys},
    controllers::hardware::{Command, Failure},
    model::{
        object::ObjectId,
        reason::{Code, Explain, Reason, Remedy},
    },
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Wait {
    #[error("the cluster already has {MAX_MACHINES} hosts, which is the limit; delete one to make room")]
    OverLimit,
    #[error("the annotation {} stops all work on it", keys::PAUSED)]
    Paused,
    #[error("the annotation {} freezes its state and power", keys::DETACHED)]
    Detached,
    #[error("it is unmanaged until spec.bmc has an address and a credentialsName")]
    Unmanaged,
    #[error("the annotation {key} cannot be read: {cause}")]
    BadAnnotation { key: String, cause: String },
    #[error("{0} is under way")]
    Hardware(Command),
    #[error("{command} is held up by Fault {fault}")]
    Stalled { command: Command, fault: String },
    #[error("{}: {}", .0.kind, .0.message)]
    Failed(Failure),
    /// The Secret of the host's user data, network data or metadata cannot be used. Upstream only logs this error and
    /// tries again, so the host's status shows no error.
    #[error("could not retrieve {content}: {problem}")]
    ConfigSecret { content: Content, problem: Problem },
    #[error("the annotation {0} holds it powered off")]
    HeldOff(String),
}

impl Explain for Wait {
    fn explain(&self, host: &ObjectId) -> Reason {
        let reason = |code| Reason::new(code, self);
        let remove = |key: &str| Remedy::RemoveAnnotation { object: host.clone(), key: key.to_owned() };
        match self {
            Self::OverLimit => reason(Code::LimitReached),
            Self::Paused => reason(Code::HostPaused).with_remedy(remove(keys::PAUSED)),
            Self::Detached => reason(Code::HostDetached).with_remedy(remove(keys::DETACHED)),
            Self::Unmanaged => reason(Code::HostUnmanaged),
            Self::BadAnnotation { .. } => reason(Code::InvalidSpec),
            Self::Hardware(_) => reason(Code::HostBusy),
            Self::Stalled { fault, .. } => reason(Code::HostFault).blaming_fault(fault),
            Self::Failed(Failure { fault: Some(fault), .. }) => reason(Code::HostError).blaming_fault(fault),
            Self::Failed(_) | Self::ConfigSecret { .. } => reason(Code::HostError),
            // Removing the annotation is not offered as a remedy, because whoever set it may be fencing the host.
            Self::HeldOff(_) => reason(Code::HostHeldOff),
        }
    }
}
