//! Tests the errors that a host's spec can cause, and that each ends once the spec is corrected.

use super::*;

const MAC: &str = "02:00:00:00:00:0a";
const READY: [HostState; 3] = [Inspecting, Preparing, Available];

fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

fn secret_with(key: &str) -> Secret {
    object("config", json!({"data": {key: ""}}))
}

fn wait_of(world: &World) -> String {
    world.waiting.as_ref().unwrap().to_string()
}

#[test]
fn a_missing_secret_holds_provisioning_and_shows_no_error() {
    let missing = format!(r#"failed to fetch secret config in namespace {NAMESPACE}: secrets "config" not found"#);
    for (field, content) in [("userData", "user data"), ("networkData", "network data"), ("metaData", "metadata")] {
        let mut world = World::available();
        world.edit(spec(json!({field: {"name": "config"}})));
        assert_eq!(world.edit(image("a")), [Provisioning]);
        assert_eq!((wait_of(&world), world.error()), (format!("could not retrieve {content}: {missing}"), (None, 0)));
        world.cluster.put(secret_with(field));
        assert_eq!(world.run(), [Provisioned]);
    }
}

#[test]
fn only_network_data_may_lack_its_key() {
    let mut world = World::available();
    world.cluster.put(secret_with("other"));
    world.edit(spec(json!({"networkData": {"name": "config"}, "metaData": {"name": "config"}})));
    world.edit(image("a"));
    assert_eq!(wait_of(&world), "could not retrieve metadata: Secret config does not contain key metaData");
    world.cluster.put(secret_with("value"));
    assert_eq!(world.run(), [Provisioned]);
}

#[test]
fn a_live_image_needs_neither_user_data_nor_a_disk() {
    let mut world = World::available();
    world.edit(spec(json!({"userData": {"name": "config"}, "rootDeviceHints": {"deviceName": "/dev/sdz"}})));
    let live = json!({"online": true, "image": {"url": "http://images.example/a", "format": "live-iso"}});
    assert_eq!(world.edit(spec(live)), [Provisioning, Provisioned]);
}

#[test]
fn neither_a_missing_secret_nor_a_missing_disk_holds_up_a_teardown() {
    for mistake in [json!({"userData": {"name": "config"}}), json!({"rootDeviceHints": {"deviceName": "/dev/sdz"}})] {
        let mut world = World::available();
        world.edit(spec(mistake));
        assert_eq!(world.edit(image("a")), [Provisioning]);
        assert_eq!((world.edit(withdrawn()), world.error()), (vec![Deprovisioning, Available], (None, 0)));
    }
}

#[test]
fn hints_that_find_no_disk_fail_the_deploy_until_they_are_corrected() {
    let mut world = World::available();
    world.edit(spec(json!({"rootDeviceHints": {"deviceName": "/dev/sdb", "minSizeGigabytes": 100}})));
    assert_eq!(world.edit(image("a")), [Provisioning]);
    let expected = format!(
        "Image provisioning failed: Deploy step deploy.write_image failed on node {}. No suitable device was found for \
         deployment using these hints {{'name': 's== /dev/sdb', 'size': '>= 100'}}",
        world.status().provisioning.id
    );
    assert_eq!((&world.status().error_message, world.error()), (&expected, (Some(HostErrorType::Provisioning), 1)));

    let states = world.edit(spec(json!({"rootDeviceHints": {"deviceName": "/dev/sda"}})));
    assert_eq!(states, [Deprovisioning, Available, Preparing, Available, Provisioning, Provisioned]);
    assert_eq!(world.error(), (None, 0));
}

#[test]
fn one_disk_must_meet_all_hints() {
    let disks = json!({"storage": [
        {"name": "/dev/sda", "sizeBytes": 10_u64 << 30, "rotational": true, "hctl": "0:0:0:0", "vendor": "ATA"},
        {"name": "/dev/nvme0n1", "alternateNames": ["/dev/disk/by-path/a"], "model": "Fast Disk 2", "wwn": "0xAB"},
    ]});
    for (hints, finds_one) in [
        (json!({}), true),
        (json!({"deviceName": "/dev/disk/by-path/a", "model": "fast disk", "wwn": "0xab"}), true),
        (json!({"minSizeGigabytes": 10, "rotational": true, "hctl": "0:0:0:0", "vendor": "AT"}), true),
        (json!({"minSizeGigabytes": 11}), false),
        (json!({"deviceName": "/dev/sda", "rotational": false}), false),
        (json!({"wwn": "0xA"}), false),
        (json!({"serialNumber": "1"}), false),
    ] {
        let mut world = World::new();
        world.edit(annotated(keys::HARDWARE_DETAILS, disks.to_string()));
        world.edit(spec(json!({"rootDeviceHints": hints})));
        world.edit(image("a"));
        assert_eq!(world.host().state() == Provisioned, finds_one, "{hints}");
    }
}

#[test]
fn a_spec_that_the_backend_refuses_is_a_registration_error() {
    for (field, value, message) in [
        ("bootMode", "UEFISecureBoot", "BMC driver ipmi does not support secure boot"),
        ("inspectionMode", "disabled", "BMC driver ipmi requires a BootMACAddress value"),
        ("hardwareProfile", "default", r#"no hardware profile named "default""#),
        ("preprovisioningNetworkDataName", "config", "failed to read preprovisioningNetworkData: failed to fetch"),
    ] {
        let mut world = World::new();
        assert_eq!(world.edit(spec(json!({field: value}))), [Registering]);
        assert!(world.status().error_message.starts_with(message), "{}", world.status().error_message);
        assert_eq!(world.error(), (Some(HostErrorType::Registration), 1));
        assert_eq!(world.edit(spec(json!({field: null}))), READY);
        assert_eq!(world.error(), (None, 0));
    }
}

#[test]
fn a_profile_gives_the_default_hints() {
    let mut world = World::new();
    world.edit(spec(json!({"hardwareProfile": "dell"})));
    assert_eq!(json!(world.status().provisioning.root_device_hints), json!({"hctl": "0:0:0:0"}));
    assert_eq!(world.edit(image("a")), [Provisioning, Provisioned]);
}

#[test]
fn a_mac_address_belongs_to_the_enrolled_host_or_else_to_the_first() {
    let mut enrolled = World::available().host().clone();
    enrolled.metadata.name = Some("z".into());
    for mut other in [enrolled, new_host("a")] {
        other.add_finalizer(keys::HOST_FINALIZER);
        other.spec.boot_mac_address = Some(MAC.to_uppercase());
        let mut world = World::new();
        world.cluster.put(other.clone());
        assert_eq!(world.edit(spec(json!({"bootMACAddress": MAC}))), [Registering]);
        let expected = format!("MAC address {MAC} conflicts with existing node {NAMESPACE}~{}", other.short_name());
        assert_eq!(world.status().error_message, expected);

        other.annotate(keys::DETACHED, "");
        world.cluster.put(other);
        assert_eq!(world.run(), READY);
    }
}

#[test]
fn raid_that_cannot_be_built_is_a_preparation_error() {
    let (ipmi, redfish) = ("ipmi://192.0.2.1", "redfish://192.0.2.1");
    let named = json!({"level": "1", "name": "a"});
    for (address, raid, message) in [
        (ipmi, json!({"softwareRAIDVolumes": [{"level": "0"}]}), "the level in first volume of software raid"),
        (ipmi, json!({"hardwareRAIDVolumes": [named]}), "the node's driver no-raid does not support RAID"),
        (redfish, json!({"hardwareRAIDVolumes": [named, named]}), "names(a) of volume[1] and volume[0] are repeated"),
    ] {
        let mut world = World::new();
        let states = world.edit(spec(json!({"bmc": {"address": address}, "raid": raid})));
        assert_eq!(states, [Registering, Inspecting, Preparing]);
        assert!(world.status().error_message.contains(message), "{}", world.status().error_message);
        assert_eq!(world.error(), (Some(HostErrorType::Preparation), 1));
        assert_eq!((world.edit(spec(json!({"raid": null}))), world.error()), (vec![Available], (None, 0)));
    }
}
