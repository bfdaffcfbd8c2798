use jiff::Timestamp;
use serde_json::{from_value, json};

use crate::{
    api::{
        BareMetalHost, Machine, NAMESPACE,
        identity::{Digest, InstanceId},
        meta::Meta,
        power::Chassis,
        reason::Code,
        stored::Blocked,
    },
    engine::Snapshot,
    provider,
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
