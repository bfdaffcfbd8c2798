//! Tests how a health check judges and remediates Machines.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use serde_json::{Value, from_value, json};

use super::*;
use crate::{api::MachineHealthCheckStatus, engine::Snapshot, model::stored::NodeLink};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn check(change: Value) -> MachineHealthCheck {
    let conditions = json!([
        {"type": "Ready", "status": "Unknown", "timeout": "300s"},
        {"type": "Ready", "status": "Unknown", "timeout": "60s"},
    ]);
    let mut check =
        json!({"metadata": {"namespace": "ns", "name": "mhc"}, "spec": {"unhealthyConditions": conditions}});
    json_patch::merge(&mut check, &change);
    from_value(check).unwrap()
}

/// A Machine of a set, with a Node of its name, last updated at time 0.
fn machine(name: &str, change: Value) -> Machine {
    let owner = json!({"apiVersion": "v1", "kind": "MachineSet", "name": "set", "uid": "set", "controller": true});
    let mut machine = json!({
        "metadata": {"namespace": "ns", "name": name, "ownerReferences": [owner]},
        "spec": {},
        "status": {"phase": "Running", "nodeRef": {"name": name}, "lastUpdated": at(0)},
    });
    json_patch::merge(&mut machine, &change);
    from_value(machine).unwrap()
}

/// Machines `m0`, `m1` and so on, whose Nodes have had these values of Ready since time 0.
fn cluster(readiness: &[&str]) -> Snapshot {
    let mut cluster = Snapshot::default();
    for (number, status) in readiness.iter().enumerate() {
        let name = format!("m{number}");
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": at(0)});
        cluster
            .put::<Node>(from_value(json!({"metadata": {"name": name}, "status": {"conditions": [ready]}})).unwrap());
        cluster.put(machine(&name, json!({})));
    }
    cluster
}

fn status_after(plan: &Plan<Wait>, check: &MachineHealthCheck) -> MachineHealthCheckStatus {
    plan.effects[0].applied_to(check).status.unwrap()
}

/// Returns the reasons of the events that are attached to the plan's remediation requests.
fn remedies(plan: &Plan<Wait>) -> Vec<&str> {
    plan.effects.iter().flat_map(|effect| &effect.events).map(|event| event.reason).collect()
}

#[test]
fn each_kind_of_machine_gets_its_verdict() {
    use Verdict::*;
    let cluster = cluster(&["True", "Unknown"]);
    let (unlinked, usual) = (json!({"status": {"nodeRef": null}}), json!({}));
    let remediated = json!({"metadata": {"annotations": {keys::EXTERNAL_REMEDIATION: ""}}});
    let with_copy = |node_ref: Value| json!({"status": {"nodeRef": node_ref, "conditions": [NodeLink { name: "m0", uid: "" }.condition()]}});
    for (machine, startup_timeout, second, verdict) in [
        (machine("m0", usual.clone()), "10m", 9999, Healthy),
        (machine("m0", json!({"status": {"phase": "Failed"}})), "10m", 0, Unhealthy),
        (machine("m0", unlinked.clone()), "0", 9999, Excused),
        (machine("m0", unlinked.clone()), "10m", 599, Pending),
        (machine("m0", unlinked), "10m", 600, Unhealthy),
        (machine("m0", with_copy(Value::Null)), "10m", 600, Healthy),
        (machine("m0", with_copy(json!({"name": "renamed"}))), "10m", 600, Healthy),
        (machine("m0", json!({"status": null})), "10m", 9999, Pending),
        (machine("nodeless", usual.clone()), "10m", 0, Unhealthy),
        (machine("m1", usual.clone()), "10m", 59, Pending),
        (machine("m1", usual), "10m", 60, Unhealthy),
        (machine("m1", json!({"metadata": {"deletionTimestamp": at(0)}})), "10m", 60, Excused),
        (machine("m0", remediated), "10m", 0, Excused),
    ] {
        let check = check(json!({"spec": {"nodeStartupTimeout": startup_timeout}}));
        assert_eq!(Policy::of(&check).unwrap().judge(&cluster.view(at(second)), &machine), verdict, "{machine:?}");
    }
}

#[test]
fn all_are_remediated_up_to_the_limit_and_none_beyond_it() {
    let cluster = cluster(&["Unknown", "Unknown", "True"]);
    for (most, deletions, allowed) in
        [(json!(2), 2, 0), (json!("3"), 2, 1), (json!("67%"), 2, 0), (json!("66%"), 0, 0), (json!(-1), 0, 0)]
    {
        let check = check(json!({"spec": {"maxUnhealthy": most}}));
        let plan = plan(&cluster.view(at(60)), &check);
        let status = status_after(&plan, &check);
        assert_eq!(remedies(&plan), vec!["MachineDeleted"; deletions], "{most}");
        assert_eq!((status.expected_machines, status.current_healthy, status.remediations_allowed), (3, 1, allowed));
        assert_eq!(status.conditions.is_true(REMEDIATION_ALLOWED), deletions > 0);
    }
}

#[test]
fn a_failed_machine_is_deleted_and_not_power_cycled_and_one_without_an_owner_is_spared() {
    let mut cluster = cluster(&["Unknown"]);
    cluster.put(machine("m1", json!({"status": {"phase": "Failed"}})));
    cluster.put(machine("m2", json!({"status": {"phase": "Failed"}, "metadata": {"ownerReferences": null}})));
    let check = check(json!({"metadata": {"annotations": {keys::REMEDIATION_STRATEGY: "external-baremetal"}}}));
    let plan = plan(&cluster.view(at(60)), &check);
    assert_eq!(remedies(&plan), ["ExternalAnnotationAdded", "MachineDeleted"]);
    assert_eq!(plan.events[0].message, "Machine ns/mhc/m2/m2 has no controller owner, skipping remediation");
}

#[test]
fn a_check_is_silent_at_rest_and_while_it_is_paused() {
    let (healthy, new) = (cluster(&["True"]), check(json!({})));
    let counted = plan(&healthy.view(at(0)), &new).effects[0].applied_to(&new);
    assert_eq!(plan(&healthy.view(at(9999)), &counted), Plan::idle());

    let paused = check(json!({"metadata": {"annotations": {keys::HEALTH_CHECK_PAUSED: ""}}}));
    assert_eq!(plan(&cluster(&["Unknown"]).view(at(9999)), &paused), Plan::wait(Wait::Paused));
}

#[test]
fn a_bad_spec_names_its_field_and_remediates_nothing() {
    for (spec, field) in [
        (json!({"nodeStartupTimeout": "0 or so"}), "spec.nodeStartupTimeout"),
        (json!({"maxUnhealthy": "many"}), "spec.maxUnhealthy"),
        (json!({"unhealthyConditions": [{"timeout": "9999999999h"}]}), "spec.unhealthyConditions[0].timeout"),
        (json!({"selector": {"matchExpressions": [{"key": "a", "operator": "Near"}]}}), "spec.selector"),
        (
            json!({"remediationTemplate": {"apiVersion": "v1", "kind": "Secret", "name": "a"}}),
            "spec.remediationTemplate",
        ),
    ] {
        let check = check(json!({"spec": spec}));
        let plan = plan(&cluster(&["Unknown"]).view(at(9999)), &check);
        let complaint = status_after(&plan, &check).conditions.0.into_iter().find_map(|condition| condition.message);
        assert!(complaint.unwrap().starts_with(field) && plan.effects.len() == 1, "{plan:?}");
    }
}
