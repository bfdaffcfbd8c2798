//! Tests how a host behaves under faults.

use super::*;
use crate::controllers::hardware::faults;

fn is_on_host(world: &World, type_: FaultType) -> bool {
    faults::active(&world.cluster.view(world.now), world.host(), type_).is_some()
}

#[test]
fn retries_double_up_to_eight_times_and_the_cure_is_noticed_at_once() {
    let mut world = World::new();
    let fault = world.inject(FaultType::InspectionError);
    world.run();
    for (count, seconds) in (1..).zip([1, 2, 4, 8, 8]) {
        world.after(seconds * SECOND - SECOND / 10);
        assert_eq!(world.error(), (Some(HostErrorType::Inspection), count));
        world.after(SECOND / 10);
        assert_eq!(world.events, ["InspectionError"]);
    }
    assert_eq!(world.clear(&fault), [Preparing, Available]);
    assert_eq!(world.error(), (None, 0));
}

#[test]
fn a_host_that_gave_up_on_its_image_tries_again_when_the_fault_ends() {
    let mut world = World::available();
    let fault = world.inject(FaultType::ProvisionError);
    world.edit(image("a"));
    for _ in 0..5 {
        world.after(8 * SECOND);
    }
    assert_eq!((world.host().state(), world.status().error_type), (Available, Some(HostErrorType::Provisioning)));
    assert_eq!(world.clear(&fault), [Provisioning, Provisioned]);
}

#[test]
fn a_deletion_gives_up_on_a_step_after_four_failures() {
    let mut world = World::provisioned();
    world.inject(FaultType::BmcUnreachable);
    assert_eq!(world.edit(deleted()), [Deprovisioning]);
    for state in [PoweringOffBeforeDelete, Deleting] {
        assert_eq!([(); 3].map(|()| world.after(8 * SECOND)), [vec![], vec![], vec![state]]);
    }
}

#[test]
fn faults_that_hold_deprovisioning_leave_the_host_running() {
    for (type_, error) in [
        (FaultType::DeprovisionHang, None),
        (FaultType::PowerOffIgnored, None),
        (FaultType::DeprovisionError, Some(HostErrorType::Provisioning)),
        (FaultType::BmcUnreachable, Some(HostErrorType::PowerManagement)),
    ] {
        let mut world = World::provisioned();
        let (running, fault) = (world.chassis(), world.inject(type_));
        assert_eq!(world.edit(withdrawn()), [Deprovisioning]);
        assert_eq!((world.chassis(), world.status().error_type), (running, error));
        assert!(world.waiting.as_ref().unwrap().to_string().contains("Fault f"));
        assert_eq!((world.clear(&fault), world.error()), (vec![Available], (None, 0)));
    }
}

#[test]
fn a_power_loss_lasts_until_it_ends_and_holds_up_no_cleaning() {
    let mut world = World::provisioned();
    let fault = world.inject(FaultType::PowerLoss);
    world.run();
    assert_eq!((world.status().powered_on, world.error()), (false, (Some(HostErrorType::PowerManagement), 1)));
    world.clear(&fault);
    assert_eq!((world.status().powered_on, world.error()), (true, (None, 0)));

    world.inject(FaultType::PowerLoss);
    assert_eq!(world.edit(withdrawn()), [Deprovisioning, Available]);
}

#[test]
fn every_kind_of_target_finds_its_host_and_no_other() {
    use TargetKind::*;
    for (kind, name) in [(Host, "h"), (Node, "h"), (Machine, "m"), (MachineSet, "s")] {
        let mut world = World::provisioned();
        world.claim_by_departing_machine();
        world.inject_on(FaultType::NeverJoins, kind, "other");
        assert!(!is_on_host(&world, FaultType::NeverJoins));
        world.inject_on(FaultType::NeverJoins, kind, name);
        assert!(is_on_host(&world, FaultType::NeverJoins) && !is_on_host(&world, FaultType::PowerLoss));
    }
}

#[test]
fn a_boot_ends_a_kubelet_fault_unless_it_is_persistent() {
    for persistent in [false, true] {
        let mut world = World::provisioned();
        let mut fault = world.inject(FaultType::KubeletDown);
        fault.spec.persistent = persistent;
        world.cluster.put(fault);
        assert!(is_on_host(&world, FaultType::KubeletDown));
        world.edit(annotated(keys::REBOOT, ""));
        assert_eq!(is_on_host(&world, FaultType::KubeletDown), persistent);
    }
}

#[test]
fn a_sets_kubelet_fault_meets_a_future_machine_in_its_first_boot_only() {
    let mut world = World::available();
    world.inject_on(FaultType::KubeletUnhealthy, TargetKind::MachineSet, "s");
    world.claim_by_departing_machine();
    world.edit(image("a"));
    assert!(is_on_host(&world, FaultType::KubeletUnhealthy));
    world.edit(annotated(keys::REBOOT, ""));
    assert!(!is_on_host(&world, FaultType::KubeletUnhealthy));
}

#[test]
fn a_fault_that_holds_a_power_change_is_named_from_the_start() {
    for type_ in [FaultType::PowerOffIgnored, FaultType::BmcUnreachable] {
        let mut world = World::provisioned();
        world.slow(&[Step::Power]).inject(type_);
        world.edit(json!({"spec": {"online": false}}));
        assert!(world.waiting.unwrap().to_string().contains("Fault f"), "{type_}");
    }
}
