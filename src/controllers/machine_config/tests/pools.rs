//! Tests a pool's membership, counts and conditions, and the order of a rollout.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;

use super::*;
use crate::{
    api::{Machine, Pools},
    model::node::NodeExt,
};

fn counts(world: &World, pool: &str) -> [i32; 5] {
    let status = world.pool(pool).status.unwrap();
    [
        status.machine_count,
        status.updated_machine_count,
        status.ready_machine_count,
        status.unavailable_machine_count,
        status.degraded_machine_count,
    ]
    .map(Option::unwrap)
}

fn workers(count: usize, spec: Value) -> World {
    let mut world = World::new();
    (0..count).for_each(|number| world.node(&number.to_string(), &["worker"]));
    world.patch::<MachineConfigPool>("worker", json!({"spec": spec}));
    world.settle();
    world
}

/// Makes the pool render a new MachineConfig, and returns the Nodes that are assigned that config before any of them
/// has finished updating.
fn first_wave(world: &mut World) -> Vec<String> {
    world.config("50-new", "worker", file("/etc/new", ""));
    world.settle();
    let pool = world.pool("worker");
    let nodes = world.view().all::<Node>().into_iter();
    nodes.filter(|node| node.annotation(keys::DESIRED_CONFIG) == pool.target()).map(Node::name_any).collect()
}

fn tainted(world: &World) -> usize {
    world.view().all::<Node>().iter().filter(|node| !node.taints().is_empty()).count()
}

#[test]
fn a_node_belongs_to_one_pool_or_none() {
    let mut world = World::new();
    ["infra", "gpu", "all"].into_iter().for_each(|name| world.custom_pool(name));
    world.patch::<MachineConfigPool>("all", json!({"spec": {"nodeSelector": {"matchLabels": null}}}));
    let owner = |world: &World| Pools::new(world.view().all()).owner(&world.get("n")).map(ResourceExt::name_any);
    for (roles, expected) in [
        (&["master"][..], Some("master")),
        (&["master", "worker"], Some("master")),
        (&["infra"], Some("infra")),
        (&["infra", "worker"], Some("infra")),
        (&["infra", "master"], Some("master")),
        (&["infra", "gpu", "worker"], None),
        (&["infra", "gpu", "master"], None),
        (&[], None),
        (&["worker"], Some("worker")),
    ] {
        world.node("n", roles);
        assert_eq!(owner(&world).as_deref(), expected, "{roles:?}");
    }
    world.patch::<Node>("n", json!({"metadata": {"labels": {"kubernetes.io/os": "windows"}}}));
    assert_eq!(owner(&world), None);
    assert_eq!(pool::status::plan(&world.view(), &world.pool("all")).events[0].reason, "SelectingAll");
}

#[test]
fn each_state_of_a_node_is_counted_as_upstream_counts_it() {
    let annotated = |annotations| json!({"metadata": {"annotations": annotations}});
    let condition = |type_, status| json!({"status": {"conditions": [{"type": type_, "status": status}]}});
    for (change, expected) in [
        (json!({}), [1, 1, 1, 0, 0]),
        (json!({"spec": {"unschedulable": true}}), [1, 1, 0, 1, 0]),
        (condition("Ready", "Unknown"), [1, 1, 0, 1, 0]),
        (condition("DiskPressure", "True"), [1, 1, 0, 1, 0]),
        (condition("NetworkUnavailable", "True"), [1, 1, 0, 1, 0]),
        (condition("MemoryPressure", "True"), [1, 1, 1, 0, 0]),
        (annotated(json!(null)), [1, 0, 0, 1, 0]),
        (annotated(json!({keys::CONFIG_STATE: "Working"})), [1, 0, 0, 1, 0]),
        (annotated(json!({keys::CONFIG_STATE: "Degraded"})), [1, 0, 0, 1, 1]),
        (annotated(json!({keys::CONFIG_STATE: "Degraded", keys::CURRENT_CONFIG: "old"})), [1, 0, 0, 0, 1]),
    ] {
        let mut world = workers(1, json!({}));
        world.patch::<Node>("0", change.clone());
        world.settle();
        assert_eq!(counts(&world, "worker"), expected, "{change}");
        assert_eq!(world.says("worker", "Updated").is_some(), expected[2] == 1, "{change}");
        assert_eq!(world.says("worker", "Degraded").is_some(), expected[4] == 1, "{change}");
    }
}

#[test]
fn the_budget_is_a_number_or_a_percentage_rounded_down_and_at_least_one() {
    for (budget, wave) in [
        (json!(null), 1),
        (json!(3), 3),
        (json!(0), 1),
        (json!("49%"), 2),
        (json!("1%"), 1),
        (json!("3"), 0),
        (json!(-1), 0),
    ] {
        assert_eq!(first_wave(&mut workers(5, json!({"maxUnavailable": budget}))).len(), wave, "{budget}");
    }
}

#[test]
fn nodes_go_by_zone_and_then_by_age() {
    for (budget, wave) in [(1, &["3"][..]), (2, &["2", "3"]), (3, &["1", "2", "3"])] {
        let mut world = workers(4, json!({"maxUnavailable": budget}));
        for (node, zone) in [("2", "b"), ("3", "a")] {
            world.patch::<Node>(node, json!({"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}}));
        }
        world.patch::<Node>("0", json!({"metadata": {"creationTimestamp": NOW}}));
        assert_eq!(first_wave(&mut world), wave);
    }
}

#[test]
fn a_cordoned_node_takes_a_place_unless_its_machine_is_being_deleted() {
    let mut world = workers(3, json!({"maxUnavailable": 2}));
    world.patch::<Node>("0", json!({"spec": {"unschedulable": true}}));
    assert_eq!(first_wave(&mut world), ["1"]);
    let annotations = json!({keys::INSTANCE: world.get::<Node>("0").instance().unwrap().to_string()});
    world.add::<Machine>(
        json!({"metadata": {"name": "m", "deletionTimestamp": NOW, "annotations": annotations}, "spec": {}}),
    );
    assert_eq!(first_wave(&mut world), ["1", "2"]);
}

#[test]
fn a_paused_pool_is_rendered_and_touches_no_node() {
    let mut world = workers(2, json!({"paused": true}));
    let old = world.pool("worker").spec.configuration.name;
    assert_eq!((first_wave(&mut world).len(), tainted(&world)), (0, 0));
    let pool = world.pool("worker");
    let message = format!("Pool is paused; will not update to MachineConfig {}", pool.target().unwrap());
    assert_eq!(pool.condition("Updating").map(|it| (it.is_true(), it.message.clone())), Some((false, Some(message))));
    assert_eq!(pool.config_for_new_nodes(), Some(old.as_str()));
}

#[test]
fn nodes_that_wait_are_tainted_until_the_change_is_taken_back() {
    let mut world = workers(3, json!({}));
    first_wave(&mut world);
    assert_eq!(tainted(&world), 2);
    world.remove::<MachineConfig>("50-new");
    world.settle();
    assert!(["1", "2"].iter().all(|node| world.get::<Node>(node).taints().is_empty()));
}

#[test]
fn a_foreign_node_is_counted_and_never_written() {
    let mut world = workers(1, json!({}));
    world.patch::<Node>("0", json!({"metadata": {"labels": {keys::BACKEND: null}}}));
    let before = world.get::<Node>("0");
    first_wave(&mut world);
    world.settle_with_updates();
    assert_eq!((world.get::<Node>("0"), counts(&world, "worker")[0]), (before, 1));
}

#[test]
fn a_broken_node_selector_degrades_its_pool_and_moves_no_node() {
    let mut world = World::new();
    world.custom_pool("infra");
    world.settle();
    world.node("n", &["infra", "worker"]);
    let before = world.get::<Node>("n");
    let expressions = |list| json!({"spec": {"nodeSelector": {"matchExpressions": list}}});
    world.patch::<MachineConfigPool>("infra", expressions(json!([{"key": "a", "operator": "in"}])));
    world.settle_with_updates();
    assert!(world.says("infra", "RenderDegraded").unwrap().ends_with(r#""in" is not a valid label selector operator"#));
    assert_eq!(world.get::<Node>("n"), before);
    world.patch::<MachineConfigPool>("infra", expressions(json!(null)));
    world.settle();
    assert_eq!((world.says("infra", "Degraded"), counts(&world, "infra")), (None, [1, 1, 1, 0, 0]));
}

const ROLES: [&str; 4] = ["master", "worker", "infra", "gpu"];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn after_any_changes_the_counts_equal_a_count_from_scratch(
        changes in prop::collection::vec((0..8u8, 0..3u8, 0..ROLES.len()), 1..25),
    ) {
        let mut world = World::new();
        let mut nodes = BTreeMap::<String, BTreeSet<&str>>::new();
        let mut custom = BTreeSet::new();
        for (change, node, role) in changes {
            let (node, role) = (node.to_string(), ROLES[role]);
            match (change, nodes.get_mut(&node)) {
                (0..2, _) if !ROLES[..2].contains(&role) => {
                    if custom.remove(role) {
                        world.remove::<MachineConfigPool>(role);
                    } else {
                        custom.insert(role);
                        world.custom_pool(role);
                    }
                }
                (_, None) => {
                    nodes.insert(node.clone(), [role].into());
                    world.node(&node, &[role]);
                }
                (2, Some(_)) => {
                    nodes.remove(&node);
                    world.remove::<Node>(&node);
                }
                (_, Some(roles)) => world.set_role(&node, role, !roles.remove(role) && roles.insert(role)),
            }
            world.settle_with_updates();

            for pool in ROLES[..2].iter().chain(&custom) {
                let expected = nodes.values().filter(|roles| {
                    let customs = roles.intersection(&custom).count();
                    roles.contains(pool) && customs < 2 && match *pool {
                        "master" => true,
                        "worker" => customs == 0 && !roles.contains("master"),
                        _ => !roles.contains("master"),
                    }
                });
                let expected = expected.count() as i32;
                prop_assert_eq!(counts(&world, pool), [expected, expected, expected, 0, 0], "{}", pool);
            }
        }
    }
}
