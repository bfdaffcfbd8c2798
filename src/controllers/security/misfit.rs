//! Explains to a user why no SCC admits a workload's pod, and which SCC would.

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, Pod};

use super::{
    access::{Access, Account},
    admission::{self, CONTROLLER_MANAGER, Changeable, Refusal},
    order,
};
use crate::{
    api::{meta::Meta, security::Scc},
    engine::View,
    model::pod::PodExt,
};

pub struct Misfit<'a> {
    /// The pod's violations of the SCC that it comes closest to fitting, among the SCCs that its service account may
    /// use.
    pub objections: Vec<String>,
    /// The most restrictive SCC that would admit the pod, if its service account were allowed to use it.
    pub admitting: Option<&'a Scc>,
}

/// Explains why no SCC would admit this pod if a controller created it. Returns `None` if an SCC would admit it.
///
/// It also returns `None` if the pod's service account may use no SCC at all. Every account may normally use
/// `restricted-v2`, so in that case either the cluster has no SCCs, or the dump lacks some of the RBAC roles.
pub fn misfit<'a>(view: &View<'a>, namespace: &Namespace, pod: &Pod) -> Option<Misfit<'a>> {
    let creator = Account { name: CONTROLLER_MANAGER.to_owned(), groups: Vec::new() };
    let verdict = admission::admit(view, &creator, namespace, &mut pod.clone(), Changeable::Everything);
    matches!(verdict, Err(Refusal::FitsNone(_))).then_some(())?;

    let account = [Account::of_service(namespace.short_name(), pod.service_account())];
    let access = Access::of(view, &account, namespace.short_name());
    view.all().into_iter().any(|scc| access.may_use(scc)).then_some(())?;
    let policies = admission::policies_for(view, namespace, pod, Changeable::Everything).ok()?;
    let (usable, others): (Vec<_>, Vec<_>) = policies.iter().partition(|policy| access.may_use(policy.scc));
    let objections = usable.iter().filter_map(|policy| admission::confine(policy, pod).err()).min_by_key(Vec::len);
    let objections = objections.unwrap_or_else(|| vec!["it may not use the SCC that they require".to_owned()]);
    let fitting = others.into_iter().filter(|policy| admission::confine(policy, pod).is_ok()).map(|policy| policy.scc);
    let admitting = fitting.min_by_key(|scc| (order::freedom(scc), scc.short_name()));
    Some(Misfit { objections: objections.into_iter().unique().collect(), admitting })
}
