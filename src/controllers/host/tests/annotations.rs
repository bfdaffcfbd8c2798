//! Tests what a host's annotations make its planner do.

use super::*;

const HOLD: &str = "reboot.metal3.io/hold";

#[test]
fn the_reboot_annotation_cycles_the_power_once() {
    let mut world = World::provisioned();
    let before = world.chassis();
    world.edit(annotated(keys::REBOOT, ""));
    assert_eq!(world.events, ["PowerOff", "PowerOn"]);
    assert_eq!((world.chassis().instance, world.host().annotation(keys::REBOOT)), (before.instance, None));
    assert_ne!(world.chassis().boot.unwrap(), before.boot.unwrap());
}

#[test]
fn suffixed_reboot_annotations_hold_the_host_off_until_all_are_gone() {
    let mut world = World::provisioned();
    world.edit(annotated(HOLD, r#"{"mode":"hard"}"#));
    world.edit(annotated("reboot.metal3.io/other", "not json"));
    assert_eq!(world.events, ["InvalidAnnotationValue"]);
    world.edit(annotated("reboot.metal3.io/other", Value::Null));
    assert_eq!((world.status().powered_on, &world.waiting), (false, &Some(Wait::HeldOff(HOLD.into()))));
    world.edit(annotated(HOLD, Value::Null));
    assert!(world.status().powered_on);
}

#[test]
fn an_available_host_is_rebooted_only_by_force() {
    let mut world = World::available();
    world.edit(json!({"spec": {"online": true}}));
    world.edit(annotated(HOLD, ""));
    assert!(world.status().powered_on);
    world.edit(annotated(HOLD, r#"{"force":true}"#));
    assert!(!world.status().powered_on);
}

#[test]
fn a_paused_host_is_not_touched() {
    let mut world = World::new();
    world.edit(annotated(keys::PAUSED, ""));
    assert_eq!((&world.writes[..], &world.waiting), (&[][..], &Some(Wait::Paused)));

    let mut world = World::provisioned();
    world.edit(annotated(keys::PAUSED, ""));
    world.edit(deleted());
    assert_eq!(world.writes, []);
}

#[test]
fn a_detached_host_keeps_its_state_and_power() {
    let mut world = World::provisioned();
    world.edit(annotated(keys::DETACHED, ""));
    assert_eq!(world.edit(withdrawn()), []);
    assert_eq!((world.status().operational_status, world.status().powered_on), (OperationalStatus::Detached, true));
    assert_eq!(world.edit(annotated(keys::DETACHED, Value::Null)), [Deprovisioning, Available]);
    assert_eq!(world.status().operational_status, OperationalStatus::Ok);
}

#[test]
fn a_host_at_work_is_detached_only_by_force() {
    for (value, expected) in [("", OperationalStatus::Ok), (r#"{"force":true}"#, OperationalStatus::Detached)] {
        let mut world = World::available();
        world.slow(&[Step::Provision]).edit(image("a"));
        world.edit(annotated(keys::DETACHED, value));
        assert_eq!(world.status().operational_status, expected);
    }
}

#[test]
fn a_detached_host_is_deleted_uncleaned_unless_that_is_delayed() {
    let mut world = World::provisioned();
    world.edit(annotated(keys::DETACHED, r#"{"deleteAction":"delay"}"#));
    assert_eq!(world.edit(deleted()), []);
    assert_eq!(world.edit(annotated(keys::DETACHED, "")), [Deleting]);
}

#[test]
fn another_inspection_finds_a_new_size_and_keeps_the_address() {
    let mut world = World::available();
    let before = world.status().hardware.clone().unwrap();
    world.edit(annotated(keys::HOST_CPUS, "many"));
    assert_eq!(world.edit(annotated(keys::INSPECT, "")), [Inspecting]);
    assert_eq!(world.error(), (Some(HostErrorType::Inspection), 1));
    assert_eq!(world.edit(annotated(keys::HOST_CPUS, "64")), [Preparing, Available]);
    let after = world.status().hardware.clone().unwrap();
    assert_eq!((after.cpu.count, after.nics, world.error()), (64, before.nics, (None, 0)));
}

#[test]
fn hardware_details_are_taken_once_they_can_be_read() {
    let mut world = World::new();
    assert_eq!(world.edit(annotated(keys::HARDWARE_DETAILS, r#"{"cpu":{"cores":4}}"#)), []);
    assert!(world.waiting.as_ref().unwrap().to_string().ends_with(r#"unknown field "cores""#));

    world.edit(annotated(keys::HARDWARE_DETAILS, r#"{"cpu":{"count":4},"nics":[{"ip":"192.0.2.7"}]}"#));
    world.edit(annotated(keys::HARDWARE_DETAILS, r#"{"cpu":{"count":8}}"#));
    let hardware = world.status().hardware.as_ref().unwrap();
    assert_eq!((hardware.cpu.count, hardware.nics[0].ip.as_str()), (4, "192.0.2.7"));
    assert_eq!((world.host().state(), world.host().annotation(keys::HARDWARE_DETAILS)), (Available, None));
}

#[test]
fn a_restored_status_is_taken_only_by_a_host_that_has_none() {
    let saved = serde_json::to_string(World::provisioned().status()).unwrap();
    let mut restored = image("a");
    json_patch::merge(&mut restored, &annotated(keys::HOST_STATUS, saved.as_str()));
    let mut world = World::new();
    assert_eq!(world.edit(restored), [Provisioned]);
    assert!(world.chassis().instance.is_some() && world.chassis().is_on());

    let mut world = World::available();
    assert_eq!(world.edit(annotated(keys::HOST_STATUS, saved)), []);
    assert_eq!(world.host().annotation(keys::HOST_STATUS), None);
}
