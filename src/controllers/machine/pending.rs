//! Lists the reasons why a Machine is not `Running`.

use std::collections::BTreeMap;

use crate::{
    api::{BareMetalHost, HostState, keys, meta::ObjectKey},
    model::{
        object::ObjectId,
        reason::{Code, Explain, Reason, Remedy},
    },
};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Pending {
    #[error(transparent)]
    Invalid(Invalid),
    #[error(transparent)]
    Misconfigured(Misconfigured),
    #[error("its instance cannot be checked: {0}")]
    Unknown(String),
    #[error("no available host matches its hostSelector")]
    NoHost {
        /// An example of labels that would make a host match the Machine's `hostSelector`, or `None` if no labels
        /// would.
        labels: Option<BTreeMap<String, String>>,
    },
    #[error("a host is being chosen")]
    Claiming,
    #[error("host {} is {state}", host.name)]
    Host { host: ObjectKey, state: HostState },
    #[error("its VM is being started")]
    Booting,
    #[error("its VM cannot be started: {0}")]
    CannotBoot(String),
    #[error("its Node has not registered")]
    NoNode,
    #[error("it has Failed, and only deletion ends that: {0}")]
    Failed(String),
}

/// A required label or field that a Machine lacks. The controller does not provision such a Machine.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Invalid {
    #[error("spec.labels: Invalid value: missing {} label.", keys::CLUSTER)]
    NoClusterLabel,
    #[error("spec.spec.providerspec: Invalid value: value field must be set")]
    NoProviderSpec,
}

/// A providerSpec that no instance can be made from.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Misconfigured {
    #[error("cannot read spec.providerSpec.value: {0}")]
    Unreadable(String),
    /// The providerSpec can be read but is not valid. The text is shown as the Machine's `errorMessage`.
    #[error("{0}")]
    Invalid(String),
}

impl Explain for Pending {
    fn explain(&self, machine: &ObjectId) -> Reason {
        let (reason, edit) = (|code| Reason::new(code, self), || Remedy::Edit(machine.clone()));
        match self {
            Self::Invalid(_) | Self::Misconfigured(_) => reason(Code::InvalidSpec).with_remedy(edit()),
            Self::Unknown(_) => reason(Code::InstanceUnknown).with_remedy(edit()),
            Self::NoHost { labels } => reason(Code::NoHost)
                .with_remedy(labels.clone().map(|labels| Remedy::AddHost { labels }))
                .with_remedy(edit()),
            Self::Claiming => reason(Code::ChoosingHost),
            Self::Host { host, .. } => {
                reason(Code::HostNotProvisioned).naming([ObjectId::keyed::<BareMetalHost>(host)])
            }
            Self::Booting => reason(Code::InstanceStarting),
            Self::CannotBoot(_) => reason(Code::InstanceFailed),
            Self::NoNode => reason(Code::NodeNotRegistered),
            Self::Failed(_) => reason(Code::MachineFailed).with_remedy(Remedy::Delete(machine.clone())),
        }
    }
}
