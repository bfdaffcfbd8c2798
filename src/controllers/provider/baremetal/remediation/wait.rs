//! Lists what a remediation can wait for.

use k8s_openapi::api::core::v1::Node;

use crate::{
    api::{BareMetalHost, duration::DurationError, meta::ObjectKey},
    model::{
        object::ObjectId,
        reason::{Code, Explain, Reason, Remedy},
    },
};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Wait {
    #[error("remediation waits for the Machine to have a provisioned host")]
    Host,
    #[error("remediation waits for host {} to read off, and keeps its Node until then", .0.name)]
    PowerOff(ObjectKey),
    #[error("remediation waits for Node {node} to go, which is held by finalizer {}", finalizers.join(", "))]
    NodeFinalizers { node: String, finalizers: Vec<String> },
    #[error("remediation waits for host {} to power on", .0.name)]
    PowerOn(ObjectKey),
    #[error("remediation waits for Node {0} to register")]
    Node(String),
    #[error("the Node is back, and the remediation is retried unless it is deleted before its timeout")]
    Verdict,
    #[error("its ownerReferences name no Machine that exists")]
    NoMachine,
    #[error("its Machine has Failed, which no power cycle cures; delete the Machine")]
    Incurable,
    #[error("spec.strategy.type is {0:?}, and only Reboot is acted on")]
    UnknownStrategy(String),
    #[error("spec.strategy.timeout: {0}")]
    BadTimeout(DurationError),
}

impl Explain for Wait {
    fn explain(&self, subject: &ObjectId) -> Reason {
        let reason = |code| Reason::new(code, self);
        match self {
            Self::Host => reason(Code::HostNotProvisioned),
            Self::PowerOff(host) => reason(Code::HostPoweringOff).naming([ObjectId::keyed::<BareMetalHost>(host)]),
            Self::PowerOn(host) => reason(Code::HostPoweringOn).naming([ObjectId::keyed::<BareMetalHost>(host)]),
            Self::NodeFinalizers { node, .. } => reason(Code::NodeFinalizer).naming([ObjectId::named::<Node>(node)]),
            Self::Node(node) => reason(Code::NodeNotRegistered).naming([ObjectId::named::<Node>(node)]),
            Self::Verdict => reason(Code::AwaitingHealthCheck),
            Self::NoMachine => reason(Code::MachineMissing),
            Self::Incurable => reason(Code::MachineFailed),
            Self::UnknownStrategy(_) | Self::BadTimeout(_) => {
                reason(Code::InvalidSpec).with_remedy(Remedy::Edit(subject.clone()))
            }
        }
    }
}
