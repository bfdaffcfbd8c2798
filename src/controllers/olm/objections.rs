//! Lists the reasons why OLM refuses to install a CSV, each with the `status.phase` and `status.reason` that the CSV
//! then gets.

use itertools::{Itertools, chain};
use semver::Version;
use strum::VariantArray;

use super::groups::{Group, NoGroup};
use crate::{
    api::{
        meta::ObjectKey,
        olm::{CsvPhase, CsvSpec, Scope, WebhookRule, WebhookType},
    },
    model::olm::range,
};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Objection {
    #[error("{0}")]
    Group(NoGroup),
    #[error("{scope} InstallModeType not supported, cannot configure to watch {watched}")]
    UnsupportedScope { scope: Scope, watched: String },
    #[error("operator is not upgradeable: {cause}")]
    NotUpgradeable { condition: ObjectKey, cause: String },
    #[error("CSV version requirement not met: minKubeVersion ({least}) > server version ({server})")]
    KubernetesTooOld { least: String, server: Version },
    #[error("one or more requirements couldn't be found: {0}")]
    Missing(String),
    #[error("{0}")]
    InvalidWebhook(&'static str),
    #[error(
        "install strategy failed: unable to manage conversion webhook: CSVs with conversion webhooks must support only \
         AllNamespaces"
    )]
    Conversion,
    #[error("conflicting CRD owner in namespace: {rival} owns {crd} too")]
    Rival { rival: ObjectKey, crd: String },
    #[error("intersecting operatorgroups provide the same apis: {rival} owns {crd} too")]
    RivalGroup { rival: ObjectKey, crd: String },
}

impl Objection {
    /// The CSV's `status.phase` and `status.reason`.
    pub fn state(&self) -> (CsvPhase, &'static str) {
        match self {
            Self::Group(NoGroup::Missing) => (CsvPhase::Failed, "NoOperatorGroup"),
            Self::Group(NoGroup::Several(_)) => (CsvPhase::Failed, "TooManyOperatorGroups"),
            Self::UnsupportedScope { .. } => (CsvPhase::Failed, "UnsupportedOperatorGroup"),
            Self::NotUpgradeable { .. } => (CsvPhase::Pending, "OperatorConditionNotUpgradeable"),
            Self::KubernetesTooOld { .. } | Self::Missing(_) => (CsvPhase::Pending, "RequirementsNotMet"),
            Self::InvalidWebhook(_) => (CsvPhase::Failed, "InvalidWebhookDescription"),
            Self::Conversion => (CsvPhase::Failed, "InstallComponentFailed"),
            Self::Rival { .. } => (CsvPhase::Failed, "OwnerConflict"),
            Self::RivalGroup { .. } => (CsvPhase::Failed, "InterOperatorGroupOwnerConflict"),
        }
    }
}

/// Finds the first reason to refuse the CSV, among those that depend on no other object than the OperatorGroup.
pub fn to_spec(spec: &CsvSpec, group: &Group, kubernetes: &Version) -> Option<Objection> {
    let unsupported = group.scopes().into_iter().find(|scope| !spec.supports(*scope)).map(|scope| {
        let watched = match scope {
            Scope::Own => "own namespace".to_owned(),
            Scope::Single => "one namespace".to_owned(),
            Scope::Multi => format!("{} namespaces", group.targets.iter().flatten().count()),
            Scope::All => "all namespaces".to_owned(),
        };
        Objection::UnsupportedScope { scope, watched }
    });
    let is_too_old =
        !spec.min_kube_version.is_empty() && range::version(&spec.min_kube_version).is_none_or(|it| it > *kubernetes);
    let too_old = is_too_old
        .then(|| Objection::KubernetesTooOld { least: spec.min_kube_version.clone(), server: kubernetes.clone() });

    let repeated = (!spec.webhooks.iter().map(|it| &it.generate_name).all_unique())
        .then_some("CSV contains repeated WebhookDescription name");
    let of_rules = spec.webhooks.iter().flat_map(|webhook| &webhook.rules).filter_map(fault_of_rule);
    let is_global_only = Scope::VARIANTS.iter().all(|scope| spec.supports(*scope) == (*scope == Scope::All));
    let converts = spec.webhooks.iter().any(|webhook| webhook.type_ == WebhookType::Conversion);
    chain!(
        unsupported,
        too_old,
        chain(repeated, of_rules).map(Objection::InvalidWebhook),
        (converts && !is_global_only).then_some(Objection::Conversion)
    )
    .next()
}

/// OLM refuses a webhook that could keep OLM itself from working.
fn fault_of_rule(WebhookRule { api_groups, resources, .. }: &WebhookRule) -> Option<&'static str> {
    let has_group = |group: &str| api_groups.iter().any(|it| it == group);
    let of_webhooks = ["*", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];
    if has_group("*") {
        Some("webhook rules cannot include all groups")
    } else if has_group("operators.coreos.com") {
        Some("webhook rules cannot include the OLM group")
    } else if has_group("admissionregistration.k8s.io") && resources.iter().any(|it| of_webhooks.contains(&it.as_str()))
    {
        Some("webhook rules cannot include MutatingWebhookConfiguration or ValidatingWebhookConfiguration resources")
    } else {
        None
    }
}
