//! Sets the conditions that a kubelet keeps on its Node.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeCondition};

use crate::{api::meta::whole_seconds, model::node::NodeExt};

/// The status, reason and message of a Node condition.
#[derive(Clone, Copy)]
struct Report {
    status: &'static str,
    reason: &'static str,
    message: &'static str,
}

const READY: Report = Report { status: "True", reason: "KubeletReady", message: "kubelet is posting ready status" };
const NOT_READY: Report = Report { status: "False", reason: "KubeletNotReady", message: "container runtime is down" };
const LOST: Report =
    Report { status: "Unknown", reason: "NodeStatusUnknown", message: "Kubelet stopped posting node status." };
const NO_PRESSURE: [(&str, Report); 3] = [
    ("MemoryPressure", relaxed("KubeletHasSufficientMemory", "kubelet has sufficient memory available")),
    ("DiskPressure", relaxed("KubeletHasNoDiskPressure", "kubelet has no disk pressure")),
    ("PIDPressure", relaxed("KubeletHasSufficientPID", "kubelet has sufficient PID available")),
];

const fn relaxed(reason: &'static str, message: &'static str) -> Report {
    Report { status: "False", reason, message }
}

impl Report {
    fn is_said_by(self, condition: &NodeCondition) -> bool {
        condition.status == self.status && condition.reason.as_deref() == Some(self.reason)
    }
}

/// Sets the conditions that a kubelet reports when it starts.
pub fn reset(node: &mut Node, is_healthy: bool, now: Timestamp) {
    for (type_, report) in NO_PRESSURE {
        set(node, type_, report, now);
    }
    restore(node, is_healthy, now);
}

/// Corrects the conditions as a running kubelet does. A pressure condition that a user has set stays, because that is
/// how users simulate pressure.
pub fn restore(node: &mut Node, is_healthy: bool, now: Timestamp) {
    for (type_, report) in NO_PRESSURE {
        if node.condition(type_).is_none_or(|condition| LOST.is_said_by(condition)) {
            set(node, type_, report, now);
        }
    }
    set(node, "Ready", if is_healthy { READY } else { NOT_READY }, now);
}

/// Sets the conditions to `Unknown`, as the node monitor does when a kubelet stops sending heartbeats.
pub fn mark_lost(node: &mut Node, now: Timestamp) {
    for (type_, report) in NO_PRESSURE {
        if node.condition(type_).is_some_and(|condition| report.is_said_by(condition)) {
            set(node, type_, LOST, now);
        }
    }
    if !node.is_unreachable() {
        set(node, "Ready", LOST, now);
    }
}

fn set(node: &mut Node, type_: &str, report: Report, now: Timestamp) {
    let now = Some(whole_seconds(now).into());
    let conditions = node.status.get_or_insert_default().conditions.get_or_insert_default();
    let mut new = NodeCondition {
        type_: type_.to_owned(),
        status: report.status.to_owned(),
        reason: Some(report.reason.to_owned()),
        message: Some(report.message.to_owned()),
        last_heartbeat_time: now.clone(),
        last_transition_time: now,
    };
    match conditions.iter_mut().find(|old| old.type_ == type_) {
        None => conditions.push(new),
        Some(old) if report.is_said_by(old) => {}
        Some(old) => {
            if old.status == new.status {
                new.last_transition_time = old.last_transition_time.take();
            }
            if LOST.is_said_by(&new) {
                new.last_heartbeat_time = old.last_heartbeat_time.take();
            }
            *old = new;
        }
    }
}
