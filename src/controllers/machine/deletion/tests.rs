//! Tests the planner that deletes a Machine.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::{from_value, json};

use crate::{
    api::{
        BareMetalHost, Machine, MachineSet, NAMESPACE,
        identity::{Digest, InstanceId},
        keys,
        meta::Meta,
    },
    controllers::provider,
    engine::Snapshot,
    model::{power::Chassis, reason::Code, stored::Blocked},
};

#[test]
fn a_machine_whose_instance_cannot_be_recorded_says_that_it_is_held() {
    let now = Timestamp::UNIX_EPOCH;
    let metadata = json!({"namespace": NAMESPACE, "name": "a", "deletionTimestamp": now});
    let machine: Machine =
        from_value(json!({"metadata": metadata, "spec": {}, "status": {"phase": "Deleting"}})).unwrap();
    let mut host = BareMetalHost::default();
    host.spec.consumer_ref = Some(BareMetalHost::consumer_ref_to(&machine.key()));
    Chassis { instance: Some(InstanceId(Digest(1))), ..Chassis::default() }.write(host.status.get_or_insert_default());
    let effects = |cluster: &Snapshot| super::plan(&cluster.view(now), &*provider::actuator(), &machine).effects;

    let mut cluster = Snapshot::default();
    let [record] = &effects(cluster.put(host))[..] else { panic!("expected one write") };
    let [retry, report] = &effects(cluster.refuse(record, &machine, "no"))[..] else { panic!("expected two writes") };
    assert_eq!(retry, record);
    assert_eq!(Blocked::of(&report.applied_to(&machine)).map(|blocked| blocked.code), Some(Code::WriteRefused));
}

#[test]
fn a_drain_begins_once_its_set_has_deleted_the_other_machines() {
    let now = Timestamp::UNIX_EPOCH;
    let owner = json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "name": "set", "uid": "", "controller": true});
    let instance = InstanceId(Digest(1)).to_string();
    let machine = json!({
        "metadata": {
            "namespace": NAMESPACE,
            "name": "a",
            "deletionTimestamp": now,
            "ownerReferences": [owner],
            "annotations": {keys::INSTANCE: instance},
        },
        "spec": {},
        "status": {"phase": "Deleting"},
    });
    let machine: Machine = from_value(machine).unwrap();
    let node = json!({
        "metadata": {"name": "n", "labels": {keys::BACKEND: "stub"}},
        "spec": {"unschedulable": true},
        "status": {"nodeInfo": {"machineID": instance}},
    });
    let pod = json!({"metadata": {"namespace": "shop", "name": "p"}, "spec": {"nodeName": "n", "containers": []}});
    let mut cluster = Snapshot::default();
    cluster.put::<Node>(from_value(node).unwrap()).put::<Pod>(from_value(pod).unwrap());

    let begins_with_surplus = |surplus: i32| {
        let metadata = json!({"namespace": NAMESPACE, "name": "set"});
        let set = json!({"metadata": metadata, "spec": {"replicas": 0}, "status": {"replicas": surplus}});
        cluster.put::<MachineSet>(from_value(set).unwrap());
        let plan = super::plan(&cluster.view(now), &*provider::actuator(), &machine);
        plan.effects.iter().any(|effect| effect.target.kind.is::<Node>())
    };
    // The drain waits while the set still has other Machines to delete, which it tells from `status.replicas` exceeding
    // `spec.replicas`. An excess of one is ignored: the status may lag, and still count the very Machine that is being
    // deleted.
    assert_eq!([5, 1, 0].map(begins_with_surplus), [false, true, true]);
}
