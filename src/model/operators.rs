//! The emulated ClusterOperators: their order in an upgrade, and what they report. A ClusterOperator is the object in
//! which one part of OpenShift reports its version and its health.

use jiff::Timestamp;
use semver::Version;

use super::{etcd::ETCD_OPERATOR, openshift::OpenShift};
use crate::api::{ClusterOperatorStatus, Condition, OWN_VERSION, autoscaler::AUTOSCALER, olm::OLM_OPERATOR};

pub const API_SERVER_OPERATOR: &str = "kube-apiserver";
/// The operators that manage Kubernetes' own programs. Each reports the version of Kubernetes beside its own.
pub const OF_KUBERNETES: [&str; 3] = [API_SERVER_OPERATOR, "kube-controller-manager", "kube-scheduler"];

/// Returns an operator's run level, which is its position in the order of an upgrade, or `None` if the operator is not
/// emulated. Lower levels are updated first, and the operators of one level are updated together.
pub fn level(operator: &str) -> Option<u8> {
    Some(match operator {
        ETCD_OPERATOR | API_SERVER_OPERATOR => 20,
        "kube-controller-manager" | "kube-scheduler" => 25,
        "machine-api" => 30,
        "baremetal" => 31,
        AUTOSCALER | OLM_OPERATOR | "node-tuning" | "openshift-apiserver" => 50,
        "machine-config" => 80,
        _ => return None,
    })
}

/// Makes a status say that the operator runs this release, and is not moving to another.
pub fn settle(operator: &str, status: &mut ClusterOperatorStatus, release: &Version, now: Timestamp) {
    status.set_version(OWN_VERSION, release);
    if let Some(minor) = OpenShift::of_release(release).filter(|_| OF_KUBERNETES.contains(&operator)) {
        status.set_version(operator, &minor.kubernetes());
    }
    let as_expected = |type_, holds| Condition::new(type_, holds).with_reason("AsExpected");
    let (at_rest, available) = (as_expected("Progressing", false), as_expected("Available", true));
    let (at_rest, available) = match operator {
        "machine-config" => (at_rest.with_message(format!("Cluster version is {release}")), None),
        "machine-api" => {
            let message = format!("Cluster Machine API Operator is available at operator: {release}");
            (at_rest, Some(available.with_message(message)))
        }
        AUTOSCALER => (at_rest, Some(available.with_message(format!("at version {release}")))),
        _ => (at_rest, None),
    };
    // `Available` is written only to update its message, and only if it is already true. So an operator that a user has
    // marked as unavailable stays unavailable.
    let available = available.filter(|_| status.conditions.is_true("Available"));
    available.into_iter().chain([at_rest]).for_each(|condition| status.conditions.set_keeping_time(condition, now));
}
