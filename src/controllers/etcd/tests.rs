//! Tests how masters join and leave etcd, what their preDrain hook waits for, and how their guard pods are managed.

use jiff::Timestamp;
use k8s_openapi::api::{
    core::v1::{ConfigMap, Node, Pod},
    policy::v1::PodDisruptionBudget,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    guards,
    hook::{self, Wait},
    members, report,
};
use crate::{
    api::{
        BareMetalHost, ClusterOperator, Fault, FaultSpec, FaultTarget, FaultType, Machine, NAMESPACE, TargetKind,
        identity::{Digest, InstanceId},
        keys,
        meta::ObjectKey,
    },
    engine::{Effect, Event, Part, Plan, Snapshot, patched},
    model::{
        etcd::{Member, Membership},
        power::{Boot, Chassis},
    },
};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const NO_CHANGES: [&str; 0] = [];

fn object<K: DeserializeOwned>(mut base: Value, change: Value) -> K {
    json_patch::merge(&mut base, &change);
    serde_json::from_value(base).unwrap()
}

fn deleting() -> Value {
    json!({"metadata": {"deletionTimestamp": "1970-01-01T00:00:00Z"}})
}

fn etcd_hook() -> Value {
    json!({"name": "EtcdQuorumOperator", "owner": "clusteroperator/etcd"})
}

fn with_hooks(hooks: Value) -> Value {
    json!({"spec": {"lifecycleHooks": {"preDrain": hooks}}})
}

fn name(number: u8) -> String {
    format!("m{number}")
}

fn instance(number: u8) -> InstanceId {
    InstanceId(Digest(u128::from(number)))
}

fn host(number: u8, is_on: bool) -> BareMetalHost {
    let metadata = json!({"namespace": NAMESPACE, "name": name(number)});
    let mut host: BareMetalHost = object(json!({"metadata": metadata}), json!({"spec": {"online": true}}));
    let boot = is_on.then_some(Boot::first_of(instance(number)));
    Chassis { instance: Some(instance(number)), is_new: false, boot, since: NOW }
        .write(host.status.get_or_insert_default());
    host
}

/// A master's Machine, which has etcd's hook.
fn machine(number: u8, change: Value) -> Machine {
    let mut machine = with_hooks(json!([etcd_hook()]));
    machine["metadata"] = json!({
        "namespace": NAMESPACE,
        "name": name(number),
        "labels": {(keys::MACHINE_ROLE): "master"},
        "annotations": {(keys::INSTANCE): instance(number).to_string()},
    });
    object(machine, change)
}

fn node(number: u8, change: Value) -> Node {
    let ready = json!({
        "metadata": {"name": name(number), "labels": {(keys::ROLE_MASTER): "", (keys::BACKEND): "stub"}},
        "spec": {"providerID": format!("baremetalhost:///{NAMESPACE}/m{number}")},
        "status": {
            "addresses": [{"type": "InternalIP", "address": format!("192.0.2.{number}")}],
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"machineID": instance(number).to_string()},
        },
    });
    object(ready, change)
}

fn member(number: u8, is_learner: bool) -> Member {
    Member {
        name: name(number),
        host: ObjectKey::new(NAMESPACE, name(number)),
        instance: instance(number).to_string(),
        address: format!("192.0.2.{number}"),
        is_learner,
    }
}

/// Builds the ConfigMap that records etcd's members, for a cluster that was installed with three masters.
fn membership(voters: &[u8], learners: &[u8]) -> ConfigMap {
    let mut membership = Membership::new(3);
    membership.members.extend(voters.iter().map(|number| member(*number, false)));
    membership.members.extend(learners.iter().map(|number| member(*number, true)));
    membership.to_config_map()
}

fn add_master(cluster: &mut Snapshot, number: u8) {
    cluster.put(host(number, true)).put(machine(number, json!({}))).put(node(number, json!({})));
}

/// Builds a cluster of healthy masters with these numbers, all of which are voting members.
fn cluster_of(voters: &[u8]) -> Snapshot {
    let mut cluster = Snapshot::default();
    cluster.put(membership(voters, &[]));
    for number in voters {
        add_master(&mut cluster, *number);
    }
    cluster
}

/// Runs the members' planner until it is idle. Returns, for each write, its event's reason and the resulting members.
fn settle(cluster: &mut Snapshot) -> Vec<String> {
    let mut changes = Vec::new();
    loop {
        let plan = members::plan(&cluster.view(NOW));
        if plan.is_done() {
            return changes;
        }
        assert!(plan.effects.len() == 1 && changes.len() < 10, "{plan:?} after {changes:?}");
        let before = cluster.view(NOW).get::<ConfigMap>(&Membership::key()).unwrap().clone();
        let after = plan.effects[0].applied_to(&before);
        let listed = Membership::read(&after).unwrap().members;
        let names = listed.into_iter().map(|it| if it.is_learner { format!("learner {}", it.name) } else { it.name });
        changes.push(format!("{}: {}", plan.effects[0].events[0].reason, itertools::join(names, ", ")));
        cluster.put(after);
    }
}

fn plan_hook(cluster: &Snapshot, machine: &Machine) -> Plan<Wait> {
    hook::plan(&cluster.view(NOW), machine)
}

#[test]
fn masters_join_one_at_a_time_and_each_as_a_learner_first() {
    let mut cluster = cluster_of(&[]);
    add_master(&mut cluster, 0);
    add_master(&mut cluster, 1);
    assert_eq!(
        settle(&mut cluster),
        [
            "MemberAddAsLearner: learner m0",
            "MemberPromote: m0",
            "MemberAddAsLearner: m0, learner m1",
            "MemberPromote: m0, m1"
        ]
    );
    assert_eq!(cluster.view(NOW).get::<ConfigMap>(&Membership::key()), Some(&membership(&[0, 1], &[])));
}

#[test]
fn only_a_ready_master_with_the_hook_joins_and_only_a_healthy_etcd() {
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    for (of_machine, of_node, is_first_on) in [
        (with_hooks(json!([])), json!({}), true),
        (deleting(), json!({}), true),
        (json!({}), unready, true),
        (json!({}), json!({}), false),
    ] {
        let mut cluster = cluster_of(&[0, 1, 2]);
        cluster.put(host(3, true)).put(machine(3, of_machine)).put(node(3, of_node)).put(host(0, is_first_on));
        assert_eq!(settle(&mut cluster), NO_CHANGES);
    }
}

#[test]
fn a_healthy_master_is_held_until_its_successor_votes() {
    let (mut cluster, old) = (cluster_of(&[0, 1, 2]), machine(0, deleting()));
    cluster.put(old.clone());
    assert_eq!(settle(&mut cluster), NO_CHANGES);
    assert_eq!(plan_hook(&cluster, &old), Plan::wait(Wait::Needed { voters: 3, desired: 3 }));

    add_master(&mut cluster, 3);
    assert_eq!(
        settle(&mut cluster),
        ["MemberAddAsLearner: m0, m1, m2, learner m3", "MemberPromote: m0, m1, m2, m3", "ScaleDown: m1, m2, m3"]
    );
    let plan = plan_hook(&cluster, &old);
    let released = patched(&plan, &old, Part::Main, json!({"spec": {"lifecycleHooks": null}}));
    let message = "successfully removed the deletion hook from machine m0 as it doesn't have a member";
    assert_eq!(plan.effects[0].events, [Event::normal(&old, "MachineDeletionHook", message)]);
    assert_eq!(plan_hook(&cluster, &released), Plan::idle());
}

#[test]
fn a_dead_master_leaves_without_a_successor_and_before_a_healthy_one() {
    let (mut cluster, healthy) = (cluster_of(&[0, 1, 2]), machine(0, deleting()));
    cluster.put(healthy.clone()).put(host(2, false));
    assert_eq!(settle(&mut cluster), NO_CHANGES);
    assert_eq!(plan_hook(&cluster, &healthy), Plan::wait(Wait::OthersUnhealthy(vec![name(2)])));

    cluster.put(machine(2, deleting()));
    assert_eq!(settle(&mut cluster), ["ScaleDown: m0, m1"]);
    assert_eq!(plan_hook(&cluster, &healthy), Plan::wait(Wait::Needed { voters: 2, desired: 3 }));
}

#[test]
fn no_member_leaves_while_half_of_the_voters_are_dead() {
    let (mut cluster, dead) = (cluster_of(&[0, 1, 2, 3]), machine(0, deleting()));
    cluster.put(dead.clone()).put(host(0, false)).put(host(1, false));
    assert_eq!(settle(&mut cluster), NO_CHANGES);
    assert_eq!(plan_hook(&cluster, &dead), Plan::wait(Wait::NoQuorum(vec![name(0), name(1)])));

    cluster.put(host(1, true));
    assert_eq!(settle(&mut cluster), ["ScaleDown: m1, m2, m3"]);
}

#[test]
fn a_dead_learner_gets_no_vote_and_leaves_once_it_is_deleted() {
    let mut cluster = cluster_of(&[0, 1, 2, 3]);
    cluster.put(membership(&[0, 1, 2], &[3])).put(host(3, false));
    assert_eq!(settle(&mut cluster), NO_CHANGES);

    let learner = machine(3, deleting());
    cluster.put(learner.clone());
    assert_eq!(plan_hook(&cluster, &learner), Plan::idle());
    assert_eq!(settle(&mut cluster), ["ScaleDown: m0, m1, m2"]);
}

#[test]
fn a_dead_member_without_a_machine_leaves_once_its_node_is_gone_too() {
    let mut cluster = cluster_of(&[0, 1, 2]);
    cluster.put(host(1, false)).remove(&machine(1, json!({})));
    assert_eq!(settle(&mut cluster), NO_CHANGES);
    cluster.remove(&node(1, json!({})));
    assert_eq!(settle(&mut cluster), ["ScaleDown: m0, m2"]);
}

#[test]
fn a_member_needs_power_and_a_network_but_no_kubelet() {
    for (type_, wait) in [
        (FaultType::PowerLoss, Wait::OthersUnhealthy(vec![name(1)])),
        (FaultType::NetworkPartition, Wait::OthersUnhealthy(vec![name(1)])),
        (FaultType::KubeletDown, Wait::Needed { voters: 3, desired: 3 }),
    ] {
        let (mut cluster, old) = (cluster_of(&[0, 1, 2]), machine(0, deleting()));
        let fault = Fault::new("trouble", FaultSpec::new(type_, FaultTarget::new(TargetKind::Host, "m1")));
        cluster.put(old.clone()).put(fault);
        assert_eq!(plan_hook(&cluster, &old), Plan::wait(wait), "{type_}");
    }
}

#[test]
fn a_masters_hook_is_put_back_and_repaired_and_other_hooks_stay() {
    let (cluster, other) = (cluster_of(&[0, 1, 2]), json!({"name": "Backup", "owner": "someone"}));
    for hooks in [json!([other]), json!([other, {"name": "EtcdQuorumOperator", "owner": "someone"}])] {
        let master = machine(0, with_hooks(hooks));
        let expected = with_hooks(json!([other, etcd_hook()]));
        let repaired = patched(&plan_hook(&cluster, &master), &master, Part::Main, expected);
        assert_eq!(plan_hook(&cluster, &repaired), Plan::idle());
    }

    let mut worker = with_hooks(json!([]));
    worker["metadata"] = json!({"labels": {(keys::MACHINE_ROLE): "worker"}});
    assert_eq!(plan_hook(&cluster, &machine(3, worker)), Plan::idle());
    assert_eq!(plan_hook(&Snapshot::default(), &machine(0, with_hooks(json!([])))), Plan::idle());
}

#[test]
fn a_guard_stays_until_its_master_is_released_and_cordoned() {
    let guard: Pod = object(
        json!({"metadata": {"namespace": "openshift-etcd", "name": "etcd-guard-m0", "labels": {"app": "guard"}}}),
        json!({"spec": {
            "nodeName": "m0",
            "containers": [{"name": "guard", "image": "fauxmetal.test/guard"}],
            "tolerations": [{"operator": "Exists"}],
            "priorityClassName": "system-cluster-critical",
            "terminationGracePeriodSeconds": 3,
        }}),
    );
    let (open, cordoned) = (node(0, json!({})), node(0, json!({"spec": {"unschedulable": true}})));
    let mut cluster = cluster_of(&[0, 1, 2]);
    assert_eq!(guards::plan_pod(&cluster.view(NOW), &cordoned), Plan::idle());
    assert_eq!(guards::plan_pod(&cluster.view(NOW), &open).effects, [Effect::create(&guard).on_behalf_of(&open)]);

    cluster.put(guard.clone()).put(machine(0, deleting()));
    assert_eq!(guards::plan_pod(&cluster.view(NOW), &open), Plan::idle());
    assert_eq!(guards::plan_pod(&cluster.view(NOW), &cordoned), Plan::idle());

    let mut released = machine(0, deleting());
    released.spec.lifecycle_hooks.pre_drain.clear();
    cluster.put(released);
    assert_eq!(guards::plan_pod(&cluster.view(NOW), &open), Plan::idle());
    let message = "successfully removed the guard pod etcd-guard-m0 of a master that is being deleted";
    let removal = Effect::delete(&guard).announcing(Event::normal(&cordoned, "QuorumGuardRemoved", message));
    assert_eq!(guards::plan_pod(&cluster.view(NOW), &cordoned).effects, [removal]);
    cluster.remove(&guard);
    assert_eq!(guards::plan_pod(&cluster.view(NOW), &cordoned), Plan::idle());
}

#[test]
fn the_guards_budget_needs_all_masters_but_one() {
    let budget: PodDisruptionBudget = object(
        json!({"metadata": {"namespace": "openshift-etcd", "name": "etcd-guard-pdb"}}),
        json!({"spec": {"minAvailable": 2, "unhealthyPodEvictionPolicy": "AlwaysAllow"}}),
    );
    let mut cluster = cluster_of(&[0, 1, 2]);
    cluster.put(budget.clone());
    add_master(&mut cluster, 3);
    let expected = json!({"spec": {"minAvailable": 3, "unhealthyPodEvictionPolicy": null}});
    let budget = patched(&guards::plan_budget(&cluster.view(NOW)), &budget, Part::Main, expected);
    cluster.put(budget);
    assert_eq!(guards::plan_budget(&cluster.view(NOW)), Plan::idle());
}

#[test]
fn the_endpoints_are_the_addresses_of_the_voters() {
    let endpoints: ConfigMap = object(
        json!({"metadata": {"namespace": "openshift-etcd", "name": "etcd-endpoints"}}),
        json!({"data": {(instance(0).to_string()): "192.0.2.0"}}),
    );
    let mut cluster = cluster_of(&[0, 1]);
    cluster.put(membership(&[0], &[1]));
    assert_eq!(report::plan_endpoints(&cluster.view(NOW)).effects, [Effect::create(&endpoints)]);

    cluster.put(endpoints.clone()).put(membership(&[0, 1], &[]));
    let expected = json!({"data": {(instance(1).to_string()): "192.0.2.1"}});
    let endpoints = patched(&report::plan_endpoints(&cluster.view(NOW)), &endpoints, Part::Main, expected);
    cluster.put(endpoints);
    assert_eq!(report::plan_endpoints(&cluster.view(NOW)), Plan::idle());
}

#[test]
fn the_operator_is_degraded_by_one_dead_member_and_unavailable_without_a_quorum() {
    for (dead, is_available, is_degraded) in [(0, true, false), (1, true, true), (2, false, true)] {
        let operator: ClusterOperator = object(json!({"metadata": {"name": "etcd"}}), json!({"spec": {}}));
        let mut cluster = cluster_of(&[0, 1, 2]);
        cluster.put(operator.clone());
        for number in 0..dead {
            cluster.put(host(number, false));
        }
        let plan = report::plan_operator(&cluster.view(NOW));
        assert_eq!(plan.effects.len(), 1);
        let reported = plan.effects[0].applied_to(&operator);
        let conditions = &reported.status.as_ref().unwrap().conditions;
        assert_eq!((conditions.is_true("Available"), conditions.is_true("Degraded")), (is_available, is_degraded));
        cluster.put(reported);
        assert_eq!(report::plan_operator(&cluster.view(NOW)), Plan::idle());
    }
}
