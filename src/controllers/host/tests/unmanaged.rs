//! Tests an externally provisioned host that has no BMC details.

use super::*;

fn installed() -> World {
    let mut world = World::new();
    assert_eq!(world.edit(json!({"spec": {"bmc": null, "externallyProvisioned": true, "online": true}})), [Unmanaged]);
    world
}

#[test]
fn its_server_runs_and_its_status_does_not_show_it() {
    let mut world = installed();
    let running = world.chassis();
    assert!(running.is_on() && running.instance.is_some() && world.waiting.is_none());
    assert_eq!((world.status().powered_on, world.status().operational_status), (false, OperationalStatus::Discovered));

    world.edit(json!({"spec": {"online": false}}));
    world.edit(annotated(keys::REBOOT, ""));
    assert_eq!(world.chassis(), running);
}

#[test]
fn a_machine_starts_an_offline_one_unless_it_is_being_deleted() {
    let mut world = World::new();
    world.edit(json!({"spec": {"bmc": null, "externallyProvisioned": true}}));
    world.claim_by_departing_machine();
    assert_eq!((world.chassis(), &world.waiting), (Chassis::default(), &Some(Wait::Unmanaged)));

    world.cluster.put(object::<Machine>("m", json!({"spec": {}})));
    world.run();
    assert!(world.chassis().is_on());
}

#[test]
fn it_comes_back_after_a_power_loss() {
    let mut world = installed();
    let fault = world.inject(FaultType::PowerLoss);
    world.run();
    assert!(!world.chassis().is_on());
    world.clear(&fault);
    assert!(world.chassis().is_on());
    assert_eq!((world.error(), world.status().operational_status), ((None, 0), OperationalStatus::Discovered));
}

#[test]
fn bmc_details_that_are_added_later_do_not_disturb_it() {
    let mut world = installed();
    let running = world.chassis();
    assert_eq!(world.edit(json!({"spec": {"bmc": new_host("h").spec.bmc}})), [Registering, ExternallyProvisioned]);
    assert_eq!((world.chassis(), world.status().powered_on), (running, true));
}

#[test]
fn it_is_wiped_if_it_is_handed_over_for_provisioning() {
    let mut world = installed();
    assert_eq!(world.edit(json!({"spec": {"bmc": new_host("h").spec.bmc, "externallyProvisioned": false}})).len(), 4);
    assert_eq!((world.host().state(), world.chassis().instance), (Available, None));
}
