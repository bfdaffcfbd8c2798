//! Keeps the time that passes between a save and a restore from counting towards deadlines and delays.
//!
//! Deadlines and delays count from timestamps in objects. So if an object was waiting for something, a restore moves
//! its timestamps forward by the time since the save. All other objects come back byte for byte, and need no write
//! unless they have changed.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Node, Pod},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{BareMetalHost, Fault, HostState, Machine, Metal3Remediation, Phase, keys, meta::Meta},
    model::{bmc::BmcState, node::NodeExt, object::Object, pod::PodExt, power::Chassis},
};

/// The prefix of the annotations that may hold fauxmetal's own timestamps.
const OWN_ANNOTATIONS: &str = "fauxmetal.test/";

/// Whether a deadline or a delay may be counting from one of this object's timestamps.
pub fn is_waiting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
        || is(object, pod_is_waiting)
        || is(object, node_is_waiting)
        || is(object, host_is_waiting)
        || is(object, |job: &Job| job.status.as_ref().is_some_and(|status| status.start_time.is_some()))
        || is(object, |fault: &Fault| fault.spec.duration.is_some())
        || is(object, |_: &Metal3Remediation| true)
        || is(object, |machine: &Machine| {
            machine.phase() != Some(Phase::Running) || machine.annotation(keys::POWER_ON_DEADLINE).is_some()
        })
}

fn is<K: Object>(object: &Value, holds: impl Fn(&K) -> bool) -> bool {
    let is_of_kind = object["kind"] == *K::kind(&()) && object["apiVersion"] == *K::api_version(&());
    is_of_kind && <K as Deserialize>::deserialize(object).is_ok_and(|object| holds(&object))
}

fn pod_is_waiting(pod: &Pod) -> bool {
    let has_deadline = pod.spec.as_ref().is_some_and(|spec| spec.active_deadline_seconds.is_some());
    !pod.is_finished() && (!pod.is_ready() || has_deadline || pod.annotation(keys::RUN_FOR).is_some())
}

/// Whether a timer may be running for a Node. A MachineHealthCheck's timeout counts from the `lastTransitionTime` of an
/// abnormal condition, and a drain counts from the time in a cordoned Node's annotation `fauxmetal.test/drain-list`.
fn node_is_waiting(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    !node.is_ready() || node.is_cordoned() || conditions.any(|it| it.type_ != "Ready" && it.status == "True")
}

fn host_is_waiting(host: &BareMetalHost) -> bool {
    use HostState::{Available, ExternallyProvisioned, Provisioned, Unmanaged};
    let Chassis { instance, boot, .. } = Chassis::of(host);
    !matches!(host.state(), Available | ExternallyProvisioned | Provisioned | Unmanaged)
        || host.status.as_ref().is_some_and(|status| status.error_type.is_some())
        || (instance.is_some() && !boot.is_some_and(|boot| boot.registered))
        || BmcState::of(host).reset.is_some()
}

/// Returns how far a restore at `now` moves timestamps. The result is in whole seconds, since most timestamps have no
/// fraction.
pub fn shift_between(saved: Timestamp, now: Timestamp) -> SignedDuration {
    SignedDuration::from_secs(now.duration_since(saved).as_secs())
}

/// Moves an object's `deletionTimestamp`, and the timestamps in its status, its taints and our annotations.
///
/// The `creationTimestamp` stays as it is. A restore shifts only the objects that were waiting, so moving it would make
/// them look younger than other objects, and controllers choose among objects by their age.
pub fn shift(object: &mut Value, by: SignedDuration) {
    for path in ["/status", "/spec/taints", "/metadata/deletionTimestamp"] {
        object.pointer_mut(path).into_iter().for_each(|part| shift_all(part, by));
    }
    let annotations = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    for (key, value) in annotations.into_iter().flatten() {
        if key.starts_with(OWN_ANNOTATIONS) || key == keys::POWER_ON_DEADLINE {
            shift_all(value, by);
        }
    }
}

fn shift_all(value: &mut Value, by: SignedDuration) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| shift_all(item, by)),
        Value::Object(fields) => fields.values_mut().for_each(|field| shift_all(field, by)),
        // An annotation may itself be JSON, in which a timestamp stands between quotes.
        Value::String(text) => {
            *text = itertools::join(text.split('"').map(|part| shifted(part, by).unwrap_or_else(|| part.into())), "\"");
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// Moves a UTC timestamp, or returns `None` if the text is not one. The fraction of a second keeps its number of
/// digits, which some of Kubernetes' types are strict about.
fn shifted(text: &str, by: SignedDuration) -> Option<String> {
    let ending = text.get("2000-01-01T00:00:00".len()..).filter(|ending| ending.ends_with('Z'))?;
    // The Unix epoch is a placeholder for an unknown time, so it is not moved.
    let time = text.parse::<Timestamp>().ok().filter(|time| *time > Timestamp::UNIX_EPOCH)?;
    Some(format!("{}{ending}", time.checked_add(by).ok()?.strftime("%Y-%m-%dT%H:%M:%S")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_times_that_a_wait_counts_from_are_moved() {
        const THEN: &str = "2030-01-01T23:59:30Z";
        let object = |time: &str| {
            let list = format!(r#"{{"at":"{time}Z","pods":["a"]}}"#);
            let annotations = json!({"fauxmetal.test/drain-list": list, "example.com/built": THEN});
            json!({
                "metadata": {"creationTimestamp": THEN, "deletionTimestamp": format!("{time}Z"), "annotations": annotations},
                "spec": {"notBefore": THEN, "taints": [{"timeAdded": format!("{time}Z")}]},
                "status": {"since": format!("{time}.250000Z"), "startedAt": "1970-01-01T00:00:00Z", "message": "a \"b\""},
            })
        };
        let mut moved = object("2030-01-01T23:59:30");
        shift(&mut moved, shift_between(THEN.parse().unwrap(), "2030-01-02T00:00:30.9Z".parse().unwrap()));
        assert_eq!(moved, object("2030-01-02T00:00:30"));
    }

    #[test]
    fn an_object_at_rest_is_not_waiting() {
        let with = |kind: &str, metadata: Value, conditions: &[(&str, &str)]| {
            let conditions = conditions.iter().map(|(type_, status)| json!({"type": type_, "status": status}));
            let status = json!({"conditions": Vec::from_iter(conditions)});
            is_waiting(&json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "status": status}))
        };
        for kind in ["Node", "Pod"] {
            assert!(!with(kind, json!({}), &[("Ready", "True"), ("DiskPressure", "False")]));
            assert!(with(kind, json!({}), &[("Ready", "Unknown")]));
        }
        assert!(with("Node", json!({}), &[("Ready", "True"), ("DiskPressure", "True")]));
        assert!(with("Pod", json!({"annotations": {keys::RUN_FOR: "1m"}}), &[("Ready", "True")]));
        assert!(with("Widget", json!({"deletionTimestamp": "2030-01-01T00:00:00Z"}), &[]));
        assert!(!with("Widget", json!({}), &[("Ready", "Unknown")]));
    }
}
