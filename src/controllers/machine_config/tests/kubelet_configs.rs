//! Tests how KubeletConfigs become MachineConfigs.

use super::*;
use crate::model::tuning::Tuning;

fn add(world: &mut World, name: &str, mut spec: Value) {
    spec["machineConfigPoolSelector"] =
        json!({"matchLabels": {"pools.operator.machineconfiguration.openshift.io/worker": ""}});
    world.add::<KubeletConfig>(json!({"metadata": {"name": name}, "spec": spec}));
    world.settle();
}

fn max_pods(world: &World) -> Option<u32> {
    Tuning::of(&world.rendered("worker")).kubelet.max_pods
}

#[test]
fn the_highest_suffix_replaces_the_others_and_ten_is_the_limit() {
    let mut world = World::new();
    let first = world.pool("worker").spec.configuration;
    (0..11)
        .for_each(|number| add(&mut world, &format!("k{number}"), json!({"kubeletConfig": {"maxPods": 100 + number}})));
    assert_eq!(world.get::<KubeletConfig>("k0").finalizers(), ["99-worker-generated-kubelet"]);
    assert_eq!(world.get::<KubeletConfig>("k9").finalizers(), ["99-worker-generated-kubelet-9"]);
    assert!(
        world
            .get::<KubeletConfig>("k10")
            .failure()
            .unwrap()
            .starts_with("could not get kubelet config key: max number")
    );
    assert_eq!(max_pods(&world), Some(109));

    (0..11).for_each(|number| world.delete::<KubeletConfig>(&format!("k{number}")));
    world.settle();
    assert_eq!((world.pool("worker").spec.configuration, world.view().all::<KubeletConfig>().len()), (first, 0));
}

#[test]
fn reservations_and_the_log_level_have_files_of_their_own() {
    let mut world = World::new();
    add(&mut world, "k", json!({"logLevel": 4, "kubeletConfig": {"maxPods": 0, "systemReserved": {"cpu": "2"}}}));
    let tuning = Tuning::of(&world.rendered("worker"));
    assert_eq!([&tuning.system_reserved["cpu"], &tuning.system_reserved["memory"]], ["2", "1Gi"]);
    assert_eq!((tuning.kubelet.system_reserved, tuning.kubelet.max_pods), (None, Some(250)));
    let logging = "/etc/systemd/system/kubelet.service.d/20-logging.conf";
    assert!(ignition::text(&ignition::of(&world.rendered("worker")), logging).unwrap().contains("KUBELET_LOG_LEVEL=4"));
}

#[test]
fn a_mistake_is_a_failure_that_freezes_the_pools_target_until_it_is_mended() {
    let forbidden =
        |field, value| format!("KubeletConfiguration: {field} is not allowed to be set, but contains: {value}");
    for (spec, error) in [
        (json!({"kubeletConfig": {"cgroupDriver": "x"}}), forbidden("cgroupDriver", "x")),
        (json!({"kubeletConfig": {"clusterDNS": ["a", "b"]}}), forbidden("clusterDNS", "[a b]")),
        (json!({"kubeletConfig": {"featureGates": {"A": true}}}), forbidden("featureGates", "map[A:true]")),
        (json!({"kubeletConfig": {"maxPods": "many"}}), "KubeletConfig could not be unmarshalled, err: maxPods".into()),
        (json!({"logLevel": 11}), "KubeletConfig's LogLevel is not valid [0,10]: 11".into()),
        (
            json!({"autoSizingReserved": true, "kubeletConfig": {"systemReserved": {"cpu": "1"}}}),
            "KubeletConfiguration: autoSizingReserved and systemdReserved cannot be set together".into(),
        ),
    ] {
        let mut world = World::new();
        let first = world.pool("worker").spec.configuration;
        add(&mut world, "k", spec);
        world.config("50-other", "worker", file("/a", ""));
        world.settle();
        let config = world.get::<KubeletConfig>("k");
        assert!(config.failure().unwrap().starts_with(&format!("Error: {error}")), "{:?}", config.failure());
        assert_eq!(world.pool("worker").spec.configuration, first);

        let mended = json!({"maxPods": 7, "cgroupDriver": null, "clusterDNS": null, "featureGates": null});
        world.patch::<KubeletConfig>(
            "k",
            json!({"spec": {"logLevel": null, "autoSizingReserved": null, "kubeletConfig": mended}}),
        );
        world.settle();
        let history = world.get::<KubeletConfig>("k").status.unwrap().conditions;
        assert_eq!([&history[0].type_, &history[1].type_], ["Failure", "Success"]);
        assert_eq!(max_pods(&world), Some(7));
    }
}

#[test]
fn labelling_a_pool_later_cures_a_config_that_selected_none() {
    let mut world = World::new();
    let spec = json!({"machineConfigPoolSelector": {"matchLabels": {"a": "b"}}, "kubeletConfig": {"maxPods": 7}});
    world.add::<KubeletConfig>(json!({"metadata": {"name": "k"}, "spec": spec}));
    world.settle();
    let failure = "Error: could not find any MachineConfigPool set for KubeletConfig";
    assert_eq!(world.get::<KubeletConfig>("k").failure(), Some(failure));
    world.patch::<MachineConfigPool>("worker", json!({"metadata": {"labels": {"a": "b"}}}));
    world.settle();
    assert_eq!(max_pods(&world), Some(7));
}
