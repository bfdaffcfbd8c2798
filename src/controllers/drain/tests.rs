//! Tests which pods a drain evicts, and which it waits for.

use jiff::Timestamp;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::engine::{Action, Snapshot};

const NOW: &str = "2030-01-01T00:00:10Z";

fn object<K: DeserializeOwned>(mut base: Value, change: Value) -> K {
    json_patch::merge(&mut base, &change);
    serde_json::from_value(base).unwrap()
}

fn node(ready: &str) -> Node {
    object(
        json!({"metadata": {"name": "n", "uid": "node"}}),
        json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}}),
    )
}

fn pod(name: &str, change: Value) -> Pod {
    let running = json!({
        "metadata": {"name": name, "uid": name, "namespace": "shop", "labels": {"app": "db"}},
        "spec": {"nodeName": "n", "containers": [], "terminationGracePeriodSeconds": 30},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    });
    object(running, change)
}

fn budget(name: &str, allowed: i32, change: Value) -> PodDisruptionBudget {
    let status =
        json!({"disruptionsAllowed": allowed, "currentHealthy": 2 + allowed, "desiredHealthy": 2, "expectedPods": 3});
    let spec = json!({"selector": {"matchLabels": {"app": "db"}}});
    object(json!({"metadata": {"name": name, "namespace": "shop"}, "spec": spec, "status": status}), change)
}

fn terminating(at: &str, grace: i64) -> Value {
    json!({"metadata": {"deletionTimestamp": at, "deletionGracePeriodSeconds": grace}})
}

fn plan_after(seconds: u64, world: &Snapshot, node: &Node) -> Plan<Holdout> {
    let now = NOW.parse::<Timestamp>().unwrap() + Duration::from_secs(seconds);
    evict(&world.view(now), node, &DrainPurpose::Deletion)
}

/// Returns the Node after the drain has stored its list of pods on it, or unchanged if the drain needs no list.
fn with_list(seconds: u64, world: &Snapshot, node: Node) -> Node {
    match &plan_after(seconds, world, &node).effects[..] {
        [write] if write.target.kind.is::<Node>() => write.applied_to(&node),
        _ => node,
    }
}

fn targets(plan: Plan<Holdout>) -> Vec<String> {
    plan.effects.into_iter().map(|effect| effect.target.key.name).collect()
}

/// The pods that are evicted, each with its grace period, and the cause of the wait.
fn drain(world: &Snapshot, ready: &str) -> (Vec<(String, Option<u32>)>, Option<Cause>) {
    let plan = plan_after(0, world, &with_list(0, world, node(ready)));
    let evicted = plan.effects.into_iter().map(|effect| match effect.action {
        Action::Evict { grace_seconds, .. } => (effect.target.key.name, grace_seconds),
        other => panic!("{other}"),
    });
    (evicted.collect(), plan.waiting.map(|holdout| holdout.cause))
}

#[test]
fn only_mirror_pods_and_the_running_pods_of_daemon_sets_stay() {
    let daemon = |set: &str, phase: &str| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": set, "uid": "u", "controller": true});
        json!({"metadata": {"ownerReferences": [owner]}, "status": {"phase": phase}})
    };
    let mut world = Snapshot::default();
    world
        .put::<DaemonSet>(object(json!({}), json!({"metadata": {"name": "agent", "namespace": "shop"}})))
        .put(pod("daemon", daemon("agent", "Running")))
        .put(pod("finished-daemon", daemon("agent", "Failed")))
        .put(pod("lost-daemon", daemon("gone", "Running")))
        .put(pod("mirror", json!({"metadata": {"annotations": {MIRROR_POD: "x"}}})))
        .put(pod("on-another-node", json!({"spec": {"nodeName": "other"}})))
        .put(pod("plain", json!({})));
    assert_eq!(drain(&world, "True").0, ["finished-daemon", "lost-daemon", "plain"].map(|name| (name.into(), None)));
}

#[test]
fn no_more_pods_are_evicted_than_their_budget_allows() {
    let mut world = Snapshot::default();
    world.put(pod("a", json!({}))).put(pod("b", json!({}))).put(budget("db", 1, json!({})));
    let hold = BudgetHold::Exhausted { budget: ObjectKey::new("shop", "db"), healthy: 2, required: 2 };
    assert_eq!(drain(&world, "True"), (vec![("a".into(), None)], Some(Cause::Budget(hold))));
}

#[test]
fn the_prediction_follows_the_eviction_api() {
    let unready = json!({"status": {"conditions": []}});
    let short = json!({"status": {"currentHealthy": 1}});
    let always = json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}, "status": {"currentHealthy": 1}});
    let cases = [
        (json!({}), budget("db", 0, json!({})), false),
        (json!({}), budget("db", 0, json!({"spec": {"selector": null}})), true),
        (json!({}), budget("db", 0, json!({"spec": {"selector": {"matchLabels": null}}})), false),
        (
            json!({}),
            budget("db", 1, json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 1}})),
            false,
        ),
        (json!({"status": {"phase": "Pending"}}), budget("db", 0, short.clone()), true),
        (unready.clone(), budget("db", 0, json!({})), true),
        (unready.clone(), budget("db", 0, short), false),
        (unready, budget("db", 0, always), true),
    ];
    for (change, budget, is_evicted) in cases {
        let mut world = Snapshot::default();
        world.put(pod("a", change.clone())).put(budget.clone());
        assert_eq!(!drain(&world, "True").0.is_empty(), is_evicted, "{change} under {budget:?}");
    }
}

#[test]
fn only_an_unreachable_node_cuts_the_wait_short() {
    let mut world = Snapshot::default();
    world.put(pod("overdue", terminating("2030-01-01T00:00:08Z", 1)));
    assert_eq!(drain(&world, "False"), (vec![], Some(Cause::Stopping { grace_seconds: 1 })));
    assert_eq!(drain(&world, "Unknown"), (vec![], None));
    world.put(pod("slow", terminating("2030-01-01T01:00:00Z", 3600)));
    assert_eq!(drain(&world, "Unknown").0, [("slow".into(), Some(1))]);
}

#[test]
fn a_pod_that_cannot_be_evicted_leaves_its_budgets_allowance_to_the_others() {
    let mut world = Snapshot::default();
    let refused = pod("a", json!({}));
    world.put(budget("db", 1, json!({}))).put(refused.clone()).put(pod("b", json!({})));
    world.refuse(&Effect::evict(&refused, None), &node("True"), "no");
    let (evicted, cause) = drain(&world, "True");
    assert_eq!(evicted.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>(), ["a", "b"]);
    assert!(matches!(cause, Some(Cause::Refused(refused)) if refused.message == "no"));
}

fn tolerant(name: &str) -> Pod {
    pod(name, json!({"spec": {"tolerations": [{"operator": "Exists"}]}}))
}

#[test]
fn the_list_is_stored_before_the_first_eviction_and_only_if_there_is_one() {
    let mut world = Snapshot::default();
    world.put(pod("mirror", json!({"metadata": {"annotations": {MIRROR_POD: "x"}}})));
    assert!(plan_after(0, &world, &node("True")).is_done());

    let first = plan_after(0, world.put(tolerant("a")), &node("True"));
    assert_eq!(first.waiting.as_ref().map(|holdout| holdout.pod.name.as_str()), Some("a"));
    assert_eq!(targets(first), ["n"]);
    assert_eq!(targets(plan_after(0, &world, &with_list(0, &world, node("True")))), ["a"]);
}

#[test]
fn a_drain_is_over_once_the_pods_that_it_listed_are_gone() {
    let mut world = Snapshot::default();
    let node = with_list(0, world.put(tolerant("a")).put(pod("db-0", json!({}))), node("True"));
    // Both pods are replaced on the cordoned Node. The new `db-0` reuses its name, and is bound without the scheduler.
    world.put(tolerant("b")).put(pod("db-0", json!({"metadata": {"uid": "successor"}})));
    assert_eq!(targets(plan_after(0, &world, &node)), ["a"]);
    world.remove(&tolerant("a")).put(budget("db", 0, json!({})));
    for seconds in [0, 3600] {
        assert!(plan_after(seconds, &world, &node).is_done());
    }
    assert_eq!(holdouts(&world.view(Timestamp::MAX), &node), []);
}

#[test]
fn a_held_drain_takes_in_the_latecomers_that_the_cordon_should_have_kept_away() {
    let mut world = Snapshot::default();
    let node = with_list(0, world.put(pod("slow", terminating("2030-01-01T01:00:00Z", 3600))), node("True"));
    assert_eq!(plan_after(3600, world.put(tolerant("replacement")), &node).effects, []);
    assert_eq!(plan_after(19, world.put(pod("late", json!({}))), &node).effects, []);
    assert_eq!(targets(plan_after(20, &world, &with_list(20, &world, node))), ["late"]);
}

#[test]
fn a_new_cordon_and_a_new_purpose_each_make_a_new_list() {
    let mut world = Snapshot::default();
    let open = with_list(0, world.put(tolerant("a")), node("True"));
    world.remove(&tolerant("a")).put(tolerant("b"));
    let cordoned = cordon(&open).unwrap().applied_to(&open);
    assert_eq!(targets(plan_after(0, &world, &with_list(0, &world, cordoned))), ["b"]);
    assert_eq!(targets(evict(&world.view(Timestamp::MAX), &open, &DrainPurpose::Update("new".into()))), ["n"]);
}

#[test]
fn a_pod_that_was_given_up_is_awaited_again_when_its_node_comes_back() {
    let mut world = Snapshot::default();
    world.put(pod("overdue", terminating("2030-01-01T00:00:08Z", 1))).put(tolerant("a"));
    let back = Node { status: node("True").status, ..with_list(0, &world, node("Unknown")) };
    assert_eq!(plan_after(0, world.remove(&tolerant("a")), &back).waiting.unwrap().pod.name, "overdue");
}
