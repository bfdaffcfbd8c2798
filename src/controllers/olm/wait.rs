//! Lists what a Subscription, an InstallPlan or a CSV can wait for.

use k8s_openapi::api::apps::v1::Deployment;
use serde_json::json;

use super::{catalog::Unresolved, objections::Objection};
use crate::{
    api::{meta::ObjectKey, olm::OperatorCondition},
    model::{
        object::ObjectId,
        reason::{Code, Explain, Reason, Remedy},
    },
};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Wait {
    #[error("{0}")]
    Unresolved(Unresolved),
    #[error(
        "its ClusterServiceVersion {0} was deleted, and is not installed again until the Subscription is made anew"
    )]
    CsvDeleted(String),
    #[error("it installs {0} only once it is approved")]
    Approval(String),
    #[error("it has failed: {0}")]
    PlanFailed(String),
    #[error("it is writing the bundle's objects")]
    Writing,
    #[error("{0}")]
    Objection(Objection),
    #[error("its {} {} is not done", .0.kind.name, .0.key.name)]
    For(ObjectId),
    #[error("waiting for deployment {} to become ready: {state}", key.name)]
    Deployment { key: ObjectKey, state: String },
}

impl Explain for Wait {
    fn explain(&self, subject: &ObjectId) -> Reason {
        let reason = |code| Reason::new(code, self);
        match self {
            Self::Unresolved(_) => reason(Code::ResolutionFailed),
            Self::CsvDeleted(_) => reason(Code::ResolutionFailed).with_remedy(Remedy::Delete(subject.clone())),
            Self::Approval(_) => reason(Code::ApprovalRequired)
                .with_remedy(Remedy::Patch(subject.clone(), json!({"spec": {"approved": true}}))),
            // Once the failed InstallPlan is deleted, its Subscription creates a new one.
            Self::PlanFailed(_) => reason(Code::InstallPlanFailed).with_remedy(Remedy::Delete(subject.clone())),
            Self::Writing => reason(Code::InProgress),
            Self::For(object) => reason(Code::InProgress).naming([object.clone()]),
            Self::Deployment { key, .. } => reason(Code::InProgress).naming([ObjectId::keyed::<Deployment>(key)]),
            Self::Objection(Objection::NotUpgradeable { condition, .. }) => {
                let condition = ObjectId::keyed::<OperatorCondition>(condition);
                let anyway = json!({"type": "Upgradeable", "status": "True", "reason": "Overridden", "message": ""});
                let overriding = Remedy::Patch(condition.clone(), json!({"spec": {"overrides": [anyway]}}));
                reason(Code::OperatorNotUpgradeable)
                    .naming([condition])
                    .with_remedy(overriding.risking("interrupting what the operator is doing"))
            }
            Self::Objection(Objection::Group(_) | Objection::UnsupportedScope { .. }) => {
                reason(Code::OperatorGroupUnusable)
            }
            Self::Objection(_) => reason(Code::RequirementsNotMet),
        }
    }
}
