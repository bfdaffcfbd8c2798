//! Lists what a Node's update can wait for.

use crate::{
    api::{MachineConfig, keys},
    controllers::{drain::Holdout, machine_config::render::reconcilable::Unreconcilable},
    model::{
        object::ObjectId,
        reason::{Code, Explain, Reason, Remedy},
    },
};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Wait {
    #[error("its update is given up, since it is being deleted")]
    Leaving,
    #[error("its update waits until it is Ready")]
    NotReady,
    #[error("machineconfig.machineconfiguration.openshift.io {name:?} not found")]
    MissingConfig {
        name: String,
        /// If the missing config is the Node's current config, this is the name of its desired config. A user can
        /// unblock the update by writing this name into the Node's `currentConfig` annotation.
        skip_to: Option<String>,
    },
    #[error("can't reconcile config {old} with {new}: {cause}")]
    Unreconcilable { old: String, new: String, cause: Unreconcilable },
    #[error("its update is draining it: {0}")]
    Drain(Holdout),
    #[error("it cannot be rebooted, since no running host holds its instance")]
    NoHost,
    #[error("it is rebooting into {0}")]
    Rebooting(String),
    #[error("its reboot is held up by Fault {0}")]
    RebootStalled(String),
    #[error("failed to reboot: {0}")]
    RebootFailed(String),
}

impl Explain for Wait {
    fn explain(&self, node: &ObjectId) -> Reason {
        let (reason, config) = (|code| Reason::new(code, self), |name: &String| ObjectId::named::<MachineConfig>(name));
        match self {
            Self::Leaving | Self::NotReady => reason(Code::NodeUnavailable),
            Self::MissingConfig { name, skip_to } => {
                let skip = |value| {
                    Remedy::Annotate { object: node.clone(), key: keys::CURRENT_CONFIG, value }
                        .risking("changes of the missing config staying on the Node")
                };
                reason(Code::ConfigMissing).naming([config(name)]).with_remedy(skip_to.clone().map(skip))
            }
            Self::Unreconcilable { old, new, .. } => reason(Code::ConfigUnreconcilable).naming([old, new].map(config)),
            Self::Drain(holdout) => reason(Code::UpdateDraining).caused_by(holdout.explain(node)),
            Self::Rebooting(name) => reason(Code::Rebooting).naming([config(name)]),
            Self::RebootStalled(fault) => reason(Code::HostFault).blaming_fault(fault),
            Self::NoHost | Self::RebootFailed(_) => reason(Code::RebootFailed),
        }
    }
}
