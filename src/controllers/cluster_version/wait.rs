//! Lists what an upgrade can wait for.

use itertools::Itertools;
use semver::Version;
use serde_json::json;

use super::upgradeable::Objection;
use crate::{
    api::{ClusterOperator, MachineConfigPool},
    model::{
        object::ObjectId,
        openshift::OpenShift,
        reason::{Code, Explain, Reason, Remedy},
    },
};

/// Why the release in `spec.desiredUpdate` is not accepted.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "spec.desiredUpdate.version: Invalid value: {0:?}: when image is empty the update must be an available update"
    )]
    Unlisted(String),
    #[error("The update cannot be verified: unable to verify {0} against keyrings")]
    Unverified(String),
    #[error(
        "Unable to download and prepare the update: fauxmetal has no release {0}, only those of {known}",
        known = OpenShift::all().join(" and ")
    )]
    Unknown(Version),
    #[error("Precondition {name:?} failed because of {:?}: {}", objection.reason, objection.message)]
    Precondition { name: &'static str, objection: Box<Objection> },
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Wait {
    #[error("the requested release is not accepted: {0}")]
    Refused(Refusal),
    #[error("it is updating the operators {}", .0.join(", "))]
    Operators(Vec<String>),
    #[error("it is moving to {0}")]
    Updating(Version),
    #[error("{message}")]
    Unhealthy { message: String },
    #[error("the control plane is restarting on Kubernetes {}", .0.kubernetes())]
    Switching(OpenShift),
    #[error("the pools {} are not updated", .0.join(", "))]
    Pools(Vec<String>),
}

impl Explain for Wait {
    fn explain(&self, subject: &ObjectId) -> Reason {
        let reason = |code| Reason::new(code, self);
        let change_request = |change| Remedy::Patch(subject.clone(), json!({"spec": {"desiredUpdate": change}}));
        let force = || change_request(json!({"force": true})).risking("an upgrade that the cluster does not survive");
        match self {
            Self::Refused(Refusal::Precondition { objection, .. }) => reason(Code::UpgradeRefused)
                .naming(objection.culprits.clone())
                .with_remedy(objection.remedy.clone())
                .with_remedy(force()),
            Self::Refused(Refusal::Unverified(_)) => reason(Code::UpgradeRefused).with_remedy(force()),
            Self::Refused(_) => reason(Code::UpgradeRefused).with_remedy(change_request(json!(null))),
            Self::Operators(names) => {
                reason(Code::InProgress).naming(names.iter().map(|name| ObjectId::named::<ClusterOperator>(name)))
            }
            Self::Updating(_) | Self::Switching(_) => reason(Code::InProgress),
            Self::Unhealthy { .. } => reason(Code::OperatorUnhealthy),
            Self::Pools(names) => {
                reason(Code::InProgress).naming(names.iter().map(|name| ObjectId::named::<MachineConfigPool>(name)))
            }
        }
    }
}
