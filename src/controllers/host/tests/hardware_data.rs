//! Tests the HardwareData that goes with a host.

use super::*;
use crate::{
    api::HardwareData,
    controllers::host::hardware_data::{publish, release},
};

/// Makes the write that is due for the host's HardwareData, and returns the object, or `None` if no write is due.
fn published(world: &mut World, before: &HardwareData) -> Option<HardwareData> {
    let plan = publish(&world.cluster.view(world.now), world.host());
    let data = plan.effects.first()?.applied_to(before);
    world.cluster.put(data.clone());
    Some(data)
}

#[test]
fn it_follows_each_inspection_and_nothing_else() {
    let mut world = World::available();
    let data = published(&mut world, &HardwareData::default()).unwrap();
    assert_eq!((data.key(), &data.spec.hardware), (world.host().key(), &world.status().hardware));
    assert_eq!(data.controller().unwrap().uid, world.host().id());

    for edit in [image("a"), withdrawn()] {
        world.edit(edit);
        assert_eq!(published(&mut world, &data), None);
    }
    world.edit(annotated(keys::HOST_CPUS, "64"));
    world.edit(annotated(keys::INSPECT, ""));
    assert_eq!(published(&mut world, &data).unwrap().spec.hardware.unwrap().cpu.count, 64);
}

#[test]
fn a_host_that_was_not_inspected_has_none() {
    assert_eq!(published(&mut World::externally_provisioned(), &HardwareData::default()), None);
}

#[test]
fn its_finalizer_stays_until_the_host_is_deleted() {
    let mut world = World::available();
    let data = published(&mut world, &HardwareData::default()).unwrap();
    assert!(data.has_finalizer(HardwareData::FINALIZER) && release(&world.cluster.view(world.now), &data).is_done());
    world.edit(deleted());
    let released = release(&world.cluster.view(world.now), &data).effects[0].applied_to(&data);
    assert!(!released.has_finalizer(HardwareData::FINALIZER));
}

#[test]
fn a_new_host_takes_a_users_details_and_not_an_earlier_hosts() {
    let earlier = json!({"apiVersion": "v", "kind": "BareMetalHost", "name": "h", "uid": "old", "controller": true});
    for (owners, cpus) in [(json!([]), 4), (json!([earlier]), 16)] {
        let mut world = World::new();
        let data = json!({"metadata": {"ownerReferences": owners}, "spec": {"hardware": {"cpu": {"count": 4}}}});
        world.cluster.put(object::<HardwareData>("h", data));
        world.run();
        assert_eq!(world.status().hardware.as_ref().unwrap().cpu.count, cpus);
    }
}
