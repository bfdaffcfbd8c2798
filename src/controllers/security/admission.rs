//! Admits a pod under the first SCC that allows it. Only SCCs that the requesting user or the pod's service account may
//! use are tried.

use std::slice;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, Pod, PodSpec};

use super::{
    access::{Access, Account},
    defaults, order,
    policy::Policy,
    violations,
};
use crate::{
    api::{
        meta::Meta,
        security::{IdRange, Scc, UID_RANGE},
    },
    engine::View,
};

/// This pod annotation names the SCC that has admitted the pod.
const ADMITTED_BY: &str = "openshift.io/scc";
/// With this annotation, a pod asks for a particular SCC.
const REQUIRED: &str = "openshift.io/required-scc";
/// This pod annotation says whether the service account or the requesting user had permission to use the admitting SCC.
const SUBJECT_TYPE: &str = "security.openshift.io/validated-scc-subject-type";
/// This namespace label, set to `true`, turns SCCs off there.
const DISABLED: &str = "security.openshift.io/disable-securitycontextconstraints";
/// SCCs do not apply in these namespaces, whose pods must run before OpenShift's own API does.
const EXEMPT_NAMESPACES: [&str; 6] =
    ["default", "kube-public", "kube-system", "openshift", "openshift-infra", "openshift-node"];
const RUN_LEVEL: &str = "openshift.io/run-level";
/// The controller manager's rights are ignored when it creates a pod. In fauxmetal it is an administrator and could use
/// every SCC. On OpenShift its controllers have accounts of their own, which may use no SCC.
pub(super) const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";

/// The parts of a pod in which an SCC may set defaults. They depend on the kind of admission request.
#[derive(Clone, Copy)]
pub enum Changeable<'a> {
    /// The pod is new, so defaults may be set anywhere in it.
    Everything,
    /// The request adds an ephemeral container, so defaults may be set only in ephemeral containers.
    EphemeralContainers,
    /// The request is any other update, so no defaults may be set. The variant holds the pod as it is stored.
    Nothing(&'a Pod),
}

/// Why a pod is refused. The messages are OpenShift's.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    /// The namespace is so new that it has no range of IDs yet.
    #[error("unable to find annotation {UID_RANGE}")]
    NotAllotted,
    #[error(
        "failed to retrieve the required SCC {0:?}: securitycontextconstraints.security.openshift.io {0:?} not found"
    )]
    NoSuchScc(String),
    #[error("invalid change of required security context constraint annotation: {REQUIRED}")]
    RequirementChanged,
    /// An SCC lacks a required field. The pod is then refused, even if neither the requesting user nor the pod's
    /// service account may use that SCC.
    #[error("error creating provider for SCC {scc} in namespace {namespace}: {cause}")]
    IncompleteScc { scc: String, namespace: String, cause: &'static str },
    #[error("unable to validate against any security context constraint: {}", listed(.0))]
    FitsNone(Vec<String>),
}

fn listed(objections: &[String]) -> String {
    match objections.iter().all_equal_value() {
        Ok(only) => only.clone(),
        Err(_) => format!("[{}]", objections.iter().unique().join(", ")),
    }
}

pub(super) fn is_exempt(namespace: &Namespace) -> bool {
    EXEMPT_NAMESPACES.contains(&namespace.short_name()) || matches!(namespace.label(RUN_LEVEL), Some("0" | "1"))
}

/// Finds an SCC that admits the pod and applies that SCC's defaults, or returns why no SCC admits the pod.
pub fn admit(
    view: &View,
    user: &Account,
    namespace: &Namespace,
    pod: &mut Pod,
    changeable: Changeable,
) -> Result<(), Refusal> {
    let Some(spec) = &pod.spec else { return Ok(()) };
    let is_windows = spec.os.as_ref().is_some_and(|os| os.name == "windows");
    if is_windows || is_exempt(namespace) || namespace.label(DISABLED) == Some("true") {
        return Ok(());
    }
    let policies = policies_for(view, namespace, pod, changeable)?;
    let own = Account::of_service(namespace.short_name(), spec.service_account_name.as_deref().unwrap_or("default"));
    let subjects =
        [("serviceaccount", &own), ("user", user)].into_iter().filter(|(_, it)| it.name != CONTROLLER_MANAGER);
    let rights = subjects.map(|(type_, it)| (type_, Access::of(view, slice::from_ref(it), namespace.short_name())));
    let rights = rights.collect_vec();
    let subject_type = |scc: &Scc| rights.iter().find(|(_, access)| access.may_use(scc)).map(|(type_, _)| *type_);

    let mut objections = Vec::new();
    for policy in &policies {
        let name = policy.scc.short_name();
        let Some(subject_type) = subject_type(policy.scc) else {
            objections.push(format!("provider {name:?}: Forbidden: not usable by user or serviceaccount"));
            continue;
        };
        match confine(policy, pod) {
            Ok(confined) if confined.spec.as_ref().is_some_and(|after| changeable.allows(spec, after)) => {
                *pod = confined;
                pod.annotate(ADMITTED_BY, name);
                pod.annotate(SUBJECT_TYPE, subject_type);
                return Ok(());
            }
            Ok(_) => {}
            Err(violations) => objections.extend(violations),
        }
    }
    let older = policies.iter().find(|it| it.scc.short_name() == "restricted" && subject_type(it.scc).is_none());
    if policies.len() > 1 && older.is_some_and(|older| confine(older, pod).is_ok()) {
        objections.push(
            "no access to scc/restricted: Forbidden: the pod fails to validate against the `restricted-v2` security \
             context constraint, but would validate successfully against the `restricted` security context constraint"
                .to_owned(),
        );
    }
    Err(Refusal::FitsNone(objections))
}

/// Returns the SCCs to try, in order. For a stored pod, the one that admitted it comes first.
pub(super) fn policies_for<'a>(
    view: &View<'a>,
    namespace: &Namespace,
    pod: &Pod,
    changeable: Changeable,
) -> Result<Vec<Policy<'a>>, Refusal> {
    let allotted = IdRange::of_users(namespace).ok_or(Refusal::NotAllotted)?;
    let required_by = |pod: &Pod| pod.annotation(REQUIRED).filter(|name| !name.is_empty()).map(str::to_owned);
    if matches!(changeable, Changeable::Nothing(stored) if required_by(stored) != required_by(pod)) {
        return Err(Refusal::RequirementChanged);
    }
    let mut sccs = match required_by(pod) {
        Some(name) => vec![view.named::<Scc>(&name).ok_or(Refusal::NoSuchScc(name))?],
        None => order::all(view),
    };
    if !matches!(changeable, Changeable::Everything) {
        sccs.sort_by_key(|scc| Some(scc.short_name()) != pod.annotation(ADMITTED_BY));
    }
    let apply = |scc: &'a Scc| {
        Policy::new(scc, namespace, allotted).map_err(|cause| Refusal::IncompleteScc {
            scc: scc.short_name().to_owned(),
            namespace: namespace.short_name().to_owned(),
            cause,
        })
    };
    sccs.into_iter().map(apply).collect()
}

/// Returns the pod with an SCC's defaults, or its violations of that SCC.
pub(super) fn confine(policy: &Policy, pod: &Pod) -> Result<Pod, Vec<String>> {
    let mut confined = pod.clone();
    defaults::fill_in(policy, &mut confined);
    let violations = violations::of(policy, &confined);
    if violations.is_empty() { Ok(confined) } else { Err(violations) }
}

impl Changeable<'_> {
    fn allows(self, before: &PodSpec, after: &PodSpec) -> bool {
        match self {
            Self::Everything => true,
            Self::EphemeralContainers => {
                *before == PodSpec { ephemeral_containers: before.ephemeral_containers.clone(), ..after.clone() }
            }
            Self::Nothing(_) => before == after,
        }
    }
}
