//! Finds what keeps a workload's pods from being created.
//!
//! The causes are worked out from objects, since that finds all of them at once and can suggest a fix for each. The
//! error that the workload's controller records names only the first cause, and an event with that error expires after
//! an hour. So that error is quoted only if no cause is found.

use itertools::{Itertools, chain};
use k8s_openapi::api::{
    core::v1::{Event, LimitRange, Pod, ResourceQuota, ServiceAccount},
    rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
};

use super::{limits, webhooks, workload::Workload};
use crate::{
    api::{meta::Meta, security::Scc},
    controllers::security::{self, Misfit},
    diagnose::why::unknown,
    engine::{Index, ObjectId, View, Watch},
    model::{
        pod::PodExt,
        reason::{Code, Reason, Remedy},
    },
};

/// Kubernetes' controllers give an event this reason when they cannot create a pod.
const FAILED_CREATE: &str = "FailedCreate";

const FAILURES_BY_OBJECT: Index<Event, String> = Index::new("failed creation", |event| {
    Vec::from_iter(event.involved_object.uid.clone().filter(|_| event.reason.as_deref() == Some(FAILED_CREATE)))
});

pub fn watches() -> Vec<Watch> {
    vec![
        Watch::of::<ServiceAccount>(),
        Watch::of::<LimitRange>(),
        Watch::of::<ResourceQuota>(),
        Watch::of::<Scc>(),
        Watch::of::<Role>(),
        Watch::of::<RoleBinding>(),
        Watch::of::<ClusterRole>(),
        Watch::of::<ClusterRoleBinding>(),
        failed_creations(),
    ]
}

/// The events which say that a controller could not create something.
pub fn failed_creations() -> Watch {
    Watch::of::<Event>().listing_only("reason=FailedCreate")
}

/// Lists the reasons why a workload, which has the pods `members`, cannot create `lacking` more. The list is empty if
/// nothing stands in their way.
pub fn of(view: &View, workload: &Workload, members: &[&Pod], lacking: i32) -> Vec<Reason> {
    let (id, pod) = (&workload.id, workload.new_pod());
    let (said, mut unread) = view.trace(|| workload.refusal.or_else(|| last_failure(view, workload, members)));
    let mut causes = Vec::new();
    let mut look_for = |find: &dyn Fn() -> Vec<Reason>| match view.known(find) {
        Ok(found) => causes.extend(found),
        Err(gaps) => unread.add(gaps),
    };
    look_for(&|| Vec::from_iter(missing_account(view, &pod)));
    look_for(&|| Vec::from_iter(misfit(view, id, &pod)));
    look_for(&|| limits::outside_ranges(view, id, &pod));
    look_for(&|| limits::over_quotas(view, id, &pod, lacking));
    look_for(&|| webhooks::refusing(view, &pod, said));
    let refused = |cause: Reason| {
        Reason::new(Code::PodsRefused, format!("its pods are refused: {}", cause.message))
            .since(workload.since)
            .caused_by(cause)
    };
    let refusals = causes.into_iter().map(refused).collect_vec();
    if !refusals.is_empty() {
        return refusals;
    }
    let quoted = said.map(|said| {
        Reason::new(Code::PodsRefused, format!("its pods are refused: {said}"))
            .since(workload.since)
            .with_remedy(Remedy::Describe(id.clone()))
    });
    let quoted = quoted.map(|reason| unknown::qualified(view, reason, &unread));
    Vec::from_iter(quoted.or_else(|| (!unread.is_empty()).then(|| unknown::missing(view, &unread))))
}

/// The message of the workload's last failure to create a pod, unless it has created one since.
fn last_failure<'a>(view: &View<'a>, workload: &Workload, members: &[&Pod]) -> Option<&'a str> {
    let time = |event: &Event| event.last_timestamp.as_ref().map_or(event.created_at(), |time| time.0);
    let failures = view.find_in(&workload.id.key.namespace, &FAILURES_BY_OBJECT, workload.metadata.uid.as_ref()?);
    let last = failures.into_iter().max_by_key(|event| time(event))?;
    last.message.as_deref().filter(|_| members.iter().all(|pod| pod.created_at() <= time(last)))
}

fn missing_account(view: &View, pod: &Pod) -> Option<Reason> {
    let key = pod.key().sibling(pod.service_account());
    let account = view.get::<ServiceAccount>(&key).is_none().then(|| ObjectId::keyed::<ServiceAccount>(&key))?;
    let reason = Reason::new(Code::AccountMissing, format!("ServiceAccount {key} does not exist"));
    Some(reason.naming([account]).with_remedy(Remedy::CreateAccount(key)))
}

fn misfit(view: &View, workload: &ObjectId, pod: &Pod) -> Option<Reason> {
    let account = pod.key().sibling(pod.service_account());
    let Misfit { objections, admitting } = security::misfit(view, view.named(&account.namespace)?, pod)?;
    let outlook = admitting.map(|scc| format!("; SCC {} would", scc.short_name())).unwrap_or_default();
    let message =
        format!("no SCC that ServiceAccount {account} may use admits its pods ({}){outlook}", objections.join("; "));
    let named = chain([ObjectId::keyed::<ServiceAccount>(&account)], admitting.map(ObjectId::of));
    let grant = admitting.map(|scc| Remedy::GrantScc { scc: scc.short_name().to_owned(), account: account.clone() });
    Some(Reason::new(Code::NoScc, message).naming(named).with_remedy(grant).with_remedy(Remedy::Edit(workload.clone())))
}
