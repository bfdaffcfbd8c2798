//! Admits a new pod under the first SCC that it fits, of those that its creator or its service account may use.

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, Pod};

use super::{
    access::{Access, Account},
    defaults, order,
    policy::Policy,
    violations,
};
use crate::{
    api::{
        meta::Meta,
        security::{IdRange, UID_RANGE},
    },
    engine::View,
};

/// `ADMITTED_BY` is the pod annotation that names the admitting SCC. With `REQUIRED`, a pod asks for a particular SCC.
const ADMITTED_BY: &str = "openshift.io/scc";
const REQUIRED: &str = "openshift.io/required-scc";
/// SCCs do not apply in these namespaces, whose pods must run before OpenShift's own API does.
const EXEMPT_NAMESPACES: [&str; 6] =
    ["default", "kube-public", "kube-system", "openshift", "openshift-infra", "openshift-node"];
const RUN_LEVEL: &str = "openshift.io/run-level";
/// The controller manager's rights are ignored when it creates a pod. Here it is an administrator, but on OpenShift its
/// controllers have accounts of their own, which may use no SCC.
const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";

/// Why a pod is refused. The messages are OpenShift's.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    /// The namespace is so new that it has no range of IDs yet.
    #[error("unable to find annotation {UID_RANGE}")]
    NotAllotted,
    #[error("failed to retrieve the required SCC {0:?}: it is not found")]
    NoSuchScc(String),
    #[error("unable to validate against any security context constraint: [{}]", .0.iter().unique().join(", "))]
    FitsNone(Vec<String>),
}

pub(super) fn is_exempt(namespace: &Namespace) -> bool {
    EXEMPT_NAMESPACES.contains(&namespace.short_name()) || matches!(namespace.label(RUN_LEVEL), Some("0" | "1"))
}

/// Gives the pod its SCC's defaults, or says why none admits it.
pub fn admit(view: &View, creator: Account, namespace: &str, pod: &mut Pod) -> Result<(), Refusal> {
    let namespace = view.named::<Namespace>(namespace).ok_or(Refusal::NotAllotted)?;
    let Some(spec) = pod.spec.clone().filter(|_| !is_exempt(namespace)) else { return Ok(()) };
    let allotted = IdRange::of_users(namespace).ok_or(Refusal::NotAllotted)?;

    let mut candidates = order::all(view);
    if let Some(required) = pod.annotation(REQUIRED) {
        candidates.retain(|scc| scc.short_name() == required);
        if candidates.is_empty() {
            return Err(Refusal::NoSuchScc(required.to_owned()));
        }
    }
    let account =
        Account::of_service(namespace.short_name(), spec.service_account_name.as_deref().unwrap_or("default"));
    let accounts = [account, creator].into_iter().filter(|account| account.name != CONTROLLER_MANAGER).collect_vec();
    let access = Access::of(view, &accounts, namespace.short_name());

    let mut objections = Vec::new();
    for scc in candidates {
        if !access.may_use(scc) {
            objections
                .push(format!("provider {:?}: Forbidden: not usable by user or serviceaccount", scc.short_name()));
            continue;
        }
        let (policy, mut confined) = (Policy::new(scc, namespace, allotted), spec.clone());
        defaults::fill_in(&policy, &mut confined);
        let violations = violations::of(&policy, &confined);
        if violations.is_empty() {
            pod.spec = Some(confined);
            pod.annotate(ADMITTED_BY, scc.short_name());
            return Ok(());
        }
        objections.extend(violations);
    }
    Err(Refusal::FitsNone(objections))
}
