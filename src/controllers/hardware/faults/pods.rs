//! Finds the faults that affect a pod's requests to the API server. Only a pod whose image is bound to a real program
//! makes such requests.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;

use super::targets::all_naming;
use crate::{
    api::{
        ClusterOperator, Fault, FaultTarget, FaultType, TargetKind,
        meta::{Meta, ObjectKey},
    },
    engine::View,
    model::{
        etcd::{ETCD_OPERATOR, NO_QUORUM},
        pod::PodExt,
        sandbox::Sandbox,
    },
};

/// Returns the faults on a pod. A fault may target the pod itself, its service account or all pods.
pub fn on_pod<'a>(view: &View<'a>, pod: &Pod) -> Vec<&'a Fault> {
    let faults = targets(pod).into_iter().flat_map(|target| all_naming(view, &target));
    faults.filter(|fault| fault.spec.type_.is_of_pods()).collect()
}

/// Returns the types of fault that the emulator's API proxy applies to a pod's requests. While the emulated etcd has
/// lost its quorum, every pod gets `ApiOutage`.
pub fn of_api(view: &View, pod: &Pod) -> BTreeSet<FaultType> {
    let outage = has_lost_quorum(view).then_some(FaultType::ApiOutage);
    on_pod(view, pod).into_iter().map(|fault| fault.spec.type_).chain(outage).collect()
}

pub fn has_lost_quorum(view: &View) -> bool {
    let status = view.named::<ClusterOperator>(ETCD_OPERATOR).and_then(|operator| operator.status.as_ref());
    status.and_then(|status| status.conditions.get("Available")?.reason.as_deref()) == Some(NO_QUORUM)
}

/// Finds a pod that the fault targets and whose Sandbox has outdated `spec.api_faults`, which means that the start or
/// the end of the fault has not reached that pod yet.
pub(super) fn first_outdated(view: &View, fault: &Fault) -> Option<ObjectKey> {
    let sandboxes = if fault.spec.type_.is_of_pods() { view.all::<Sandbox>() } else { Vec::new() };
    let mut concerned = sandboxes.into_iter().filter(|it| targets(&it.spec.pod).contains(&fault.spec.target));
    concerned.find(|it| it.spec.api_faults != of_api(view, &it.spec.pod)).map(|it| it.spec.pod.key())
}

fn targets(pod: &Pod) -> [FaultTarget; 3] {
    let account = pod.key().sibling(pod.service_account());
    [
        FaultTarget::new(TargetKind::Pod, pod.key().to_string()),
        FaultTarget::new(TargetKind::ServiceAccount, account.to_string()),
        FaultTarget::all_pods(),
    ]
}
