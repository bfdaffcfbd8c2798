//! Tests a host's way through its provisioning states.

use super::*;

#[test]
fn a_new_host_is_registered_inspected_and_prepared() {
    let mut world = World::new();
    assert_eq!(world.run(), [Registering, Inspecting, Preparing, Available]);
    assert_eq!(
        world.events,
        ["Registered", "ProfileSet", "BMCAccessValidated", "InspectionStarted", "InspectionComplete"]
    );
    let (status, hardware) = (world.status(), world.status().hardware.as_ref().unwrap());
    assert_eq!((hardware.hostname.as_str(), hardware.cpu.count, hardware.ram_mebibytes), ("h", 16, 65_536));
    assert!(status.operation_history.register.end.is_some() && status.operation_history.inspect.end.is_some());
    let true_ones = status.conditions.0.iter().filter(|it| it.is_true()).map(|it| it.type_.as_str()).collect_vec();
    assert_eq!(true_ones, ["AvailableForProvisioning", "Healthy", "Manageable"]);
    assert_eq!((status.conditions.0.len(), status.operational_status), (6, OperationalStatus::Ok));
}

#[test]
fn a_host_without_a_bmc_is_unmanaged_until_it_has_one() {
    let mut world = World::new();
    assert_eq!(world.edit(json!({"spec": {"bmc": null}})), [Unmanaged]);
    assert_eq!(world.status().operational_status, OperationalStatus::Discovered);
    assert_eq!(world.edit(json!({"spec": new_host("h").spec})), [Registering, Inspecting, Preparing, Available]);
}

#[test]
fn a_host_that_skips_inspection_has_an_address_all_the_same() {
    for (edit, states) in [
        (annotated(keys::INSPECT, "disabled"), vec![Registering, Preparing, Available]),
        (json!({"spec": {"inspectionMode": "disabled"}}), vec![Registering, Preparing, Available]),
        (json!({"spec": {"externallyProvisioned": true}}), vec![Registering, ExternallyProvisioned]),
    ] {
        let mut world = World::new();
        world.host.as_mut().unwrap().spec.boot_mac_address = Some("02:00:00:00:00:01".into());
        assert_eq!(world.edit(edit), states);
        assert!(world.status().hardware.as_ref().unwrap().nics[0].ip.starts_with("10.64."));
    }
}

#[test]
fn disabling_inspection_ends_one_that_is_under_way() {
    let mut world = World::new();
    assert_eq!(world.slow(&[Step::Inspect]).run(), [Registering, Inspecting]);
    assert_eq!(world.edit(annotated(keys::INSPECT, "disabled")), [Preparing, Available]);
    assert_eq!(world.events, ["InspectionSkipped"]);
}

#[test]
fn a_round_trip_is_four_writes_and_each_has_a_new_instance() {
    let mut world = World::available();
    let instances = [(); 2].map(|()| {
        world.edit(image("a"));
        assert_eq!(world.writes, [Provisioning, Provisioned]);
        let running = world.chassis();
        assert!(running.is_on() && world.status().powered_on);

        world.edit(withdrawn());
        assert_eq!(world.writes, [Deprovisioning, Available]);
        assert_eq!((world.chassis().instance, world.chassis().boot, world.status().powered_on), (None, None, false));
        assert_eq!(world.status().provisioning.image, None);
        running.instance.unwrap()
    });
    assert_ne!(instances[0], instances[1]);
}

#[test]
fn the_instance_runs_until_deprovisioning_has_taken_its_time() {
    let mut world = World::provisioned();
    let running = world.chassis();
    assert_eq!(world.slow(&[Step::Deprovision]).edit(withdrawn()), [Deprovisioning]);
    assert_eq!(world.after(SECOND * 9 / 10), []);
    assert_eq!((world.chassis(), &world.waiting), (running, &Some(Wait::Hardware(Command::Wipe))));
    assert_eq!(world.after(SECOND / 10), [Available]);
}

#[test]
fn an_image_withdrawn_during_provisioning_leaves_no_instance() {
    let mut world = World::available();
    assert_eq!(world.slow(&[Step::Provision, Step::Deprovision]).edit(image("a")), [Provisioning]);
    world.now += SECOND;
    assert_eq!(world.edit(withdrawn()), [Deprovisioning]);
    assert_eq!(world.chassis(), Chassis::default());
}

#[test]
fn only_an_online_host_is_provisioned() {
    let mut world = World::available();
    assert_eq!(world.edit(json!({"spec": {"customDeploy": {"method": "install_coreos"}}})), []);
    assert_eq!(world.edit(json!({"spec": {"online": true}})), [Provisioning, Provisioned]);
    assert_eq!(world.edit(json!({"spec": {"online": false}})), []);
    assert!(world.chassis().instance.is_some() && !world.chassis().is_on());
}

#[test]
fn a_new_url_reprovisions_and_a_new_checksum_does_not() {
    let mut world = World::provisioned();
    assert_eq!(world.edit(json!({"spec": {"image": {"checksum": "def"}}})), []);
    assert_eq!(world.edit(image("b")), [Deprovisioning, Available, Provisioning, Provisioned]);
}

#[test]
fn new_settings_are_prepared_once() {
    let mut world = World::available();
    let mut host = world.host().clone();
    host.spec.raid = Some(json!({"hardwareRAIDVolumes": null, "softwareRAIDVolumes": []}));
    world.store(host);
    assert_eq!(world.run(), [Preparing, Available]);
    assert_eq!(world.edit(json!({"spec": {"rootDeviceHints": {"deviceName": "/dev/sdb"}}})), [Preparing, Available]);
    world.edit(image("a"));
    assert_eq!(world.edit(withdrawn()), [Deprovisioning, Available]);
}

#[test]
fn a_host_can_be_taken_over_and_given_back() {
    let mut world = World::available();
    assert_eq!(world.edit(json!({"spec": {"externallyProvisioned": true, "online": true}})), [ExternallyProvisioned]);
    assert!(world.chassis().instance.is_some() && world.status().powered_on);
    assert_eq!(world.edit(json!({"spec": {"externallyProvisioned": false}})), [Provisioned, Deprovisioning, Available]);

    let mut world = World::externally_provisioned();
    let running = world.chassis();
    world.edit(image("a"));
    assert_eq!(world.edit(json!({"spec": {"externallyProvisioned": false}})), [Provisioned]);
    assert_eq!(world.chassis(), running);
}

#[test]
fn deletion_takes_each_state_its_own_way() {
    let held_in = |steps, edit| {
        let mut world = World::new();
        world.slow(steps).edit(edit);
        world
    };
    let off = [PoweringOffBeforeDelete, Deleting];
    let wiped = [Deprovisioning, PoweringOffBeforeDelete, Deleting];
    for (mut world, from, states) in [
        (held_in(&[], json!({"spec": {"bmc": null}})), Unmanaged, &[Deleting][..]),
        (held_in(&[], json!({"spec": {"bmc": {"address": "idrac://a"}}})), Registering, &[Deleting]),
        (held_in(&[Step::Inspect], json!({})), Inspecting, &off),
        (World::available(), Available, &off),
        (World::externally_provisioned(), ExternallyProvisioned, &off),
        (held_in(&[Step::Provision], image("a")), Provisioning, &wiped),
        (World::provisioned(), Provisioned, &wiped),
    ] {
        assert_eq!(world.host().state(), from);
        assert_eq!(world.edit(deleted()), states, "from {from}");
        assert_eq!(world.host, None, "from {from}");
    }
}

#[test]
fn a_bad_image_is_tried_five_times_and_then_no_more() {
    let mut world = World::available();
    world.edit(json!({"spec": {"online": true, "image": {"url": "http://images.example/a"}}}));
    for attempt in 1..5 {
        assert_eq!(world.error(), (Some(HostErrorType::Provisioning), attempt));
        assert_eq!(world.after(8 * SECOND), [Deprovisioning, Available, Provisioning]);
    }
    assert_eq!(world.after(8 * SECOND), [Deprovisioning, Available]);
    assert_eq!(world.status().provisioning_fail_count, 5);
    assert!(world.status().error_message.ends_with("checksum is required for normal images"));
    world.after(1000 * SECOND);
    assert_eq!(world.writes, []);

    assert_eq!(world.edit(image("a")), [Provisioning, Provisioned]);
    assert_eq!((world.error(), world.status().provisioning_fail_count), ((None, 0), 0));
}

#[test]
fn a_power_cut_reaches_a_paused_host_and_outlasts_its_cleaning() {
    let mut world = World::provisioned();
    world.edit(annotated(keys::PAUSED, ""));
    world.edit(withdrawn());
    let cut = |world: &World| hardware::cut_power(&world.cluster.view(world.now), world.host());
    let Progress::UnderWay(writes) = cut(&world) else { panic!("the host is on") };
    world.apply(&writes[0]);
    assert_eq!((world.chassis().boot, cut(&world)), (None, Progress::Done));
    assert_eq!(world.edit(annotated(keys::PAUSED, Value::Null)), [Deprovisioning, Available]);
    assert!(!world.chassis().is_on());
}

#[test]
fn an_address_that_is_taken_is_passed_over() {
    let address = |host: &BareMetalHost| host.status.clone().unwrap().hardware.unwrap().nics[0].ip.clone();
    let mut first = World::available().host().clone();
    first.metadata.name = Some("first".into());
    let mut world = World::new();
    world.cluster.put(first.clone());
    world.run();
    assert_ne!(address(world.host()), address(&first));
}

#[test]
fn a_host_past_the_limit_is_refused_until_there_is_room() {
    let mut world = World::new();
    let mut other = World::available().host().clone();
    for number in 0..MAX_MACHINES {
        other.metadata.name = Some(number.to_string());
        world.cluster.put(other.clone());
    }
    assert_eq!(world.run(), []);
    assert!(world.status().error_message.contains("10000 hosts"));
    assert_eq!(world.waiting, Some(Wait::OverLimit));

    world.cluster.remove(&other);
    assert_eq!(world.run(), [Registering, Inspecting, Preparing, Available]);
    assert_eq!(world.error(), (None, 0));
}
