//! Machine config pools, and the updates of their Nodes.

use std::collections::BTreeMap;

use anyhow::ensure;
use fauxmetal::api::{MachineConfigPool, keys};
use k8s_openapi::api::{
    core::v1::{Node, Pod},
    policy::v1::PodDisruptionBudget,
};
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::{Value, json};

use crate::{
    drain::{evicted, tolerant_workload},
    harness::{Recorder, TestCluster, eventually, gone, scenarios, until},
};

pub fn machine_config(name: &str, role: &str, spec: Value) -> String {
    let metadata = json!({"name": name, "labels": {keys::CONFIG_ROLE: role}});
    json!({"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfig", "metadata": metadata, "spec": spec})
        .to_string()
}

/// Makes a change, waits until the pool targets another rendered config, and returns the name of that config.
pub async fn retarget(cluster: &TestCluster, pool: &str, change: impl FnOnce()) -> String {
    let pools = cluster.all::<MachineConfigPool>();
    let old = pools.get(pool).await.unwrap();
    change();
    let is_new = |new: &MachineConfigPool| {
        new.target() != old.target() && new.status.as_ref().unwrap().observed_generation == new.metadata.generation
    };
    until(&pools, pool, "has a new target", is_new).await.target().unwrap().to_owned()
}

pub fn wait_for_update(cluster: &TestCluster, pool: &str) {
    cluster.kubectl(&format!("wait mcp/{pool} --for=condition=Updated --timeout=3m"));
}

pub fn boot_id(node: &Node) -> String {
    node.status.as_ref().unwrap().node_info.as_ref().unwrap().boot_id.clone()
}

async fn add_argument(cluster: &TestCluster, pool: &str, argument: &str) -> String {
    let config = machine_config(&format!("50-{argument}"), pool, json!({"kernelArguments": [argument]}));
    retarget(cluster, pool, || cluster.apply(&config)).await
}

fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().unwrap().unschedulable == Some(true)
}

fn annotation<'a>(node: &'a Node, key: &str) -> &'a str {
    node.annotations().get(key).map_or("", String::as_str)
}

/// The most objects that were in some state at one time.
fn most_at_once<K>(recorder: &Recorder<K>, holds: impl Fn(&K) -> bool) -> usize
where
    K: kube::Resource + Clone + std::fmt::Debug + serde::de::DeserializeOwned + Send + 'static,
{
    let mut present = BTreeMap::new();
    let counts = recorder.seen().into_iter().map(|seen| {
        present.insert(seen.object.name_any(), !seen.deleted && holds(&seen.object));
        present.values().filter(|holds| **holds).count()
    });
    counts.max().unwrap()
}

fn is_unavailable(node: &Node) -> bool {
    is_cordoned(node)
        || annotation(node, keys::CONFIG_STATE) != "Done"
        || annotation(node, keys::CURRENT_CONFIG) != annotation(node, keys::DESIRED_CONFIG)
}

/// Waits until the watch has shown every Node of a role with this config, and asserts that each was cordoned and
/// rebooted once. Returns the number of those Nodes.
async fn each_rebooted_once(cluster: &TestCluster, nodes: &Recorder<Node>, role: &str, config: &str) -> usize {
    let of_role = cluster.nodes().list(&ListParams::default().labels(role)).await.unwrap().items;
    for name in of_role.iter().map(Node::name_any) {
        nodes.until(&name, "is updated", |seen| annotation(&seen.object, keys::CURRENT_CONFIG) == config).await;
        assert_eq!(nodes.history(&name, boot_id).len(), 2, "the boots of {name}");
        assert_eq!(nodes.history(&name, is_cordoned), [false, true, false], "the cordons of {name}");
    }
    of_role.len()
}

async fn until_why_says(cluster: &TestCluster, subject: &str, text: &str) -> String {
    eventually(&format!("why {subject} says {text:?}"), async || {
        let answer = cluster.fauxmetal(&format!("why {subject}"));
        ensure!(answer.contains(text), "{answer}");
        Ok(answer)
    })
    .await
}

/// Creates a Deployment whose pods are labelled `app=NAME`, and a disruption budget for them. Returns once the budget
/// counts all the pods as healthy.
async fn workload(cluster: &TestCluster, name: &str, replicas: i32, required: i32) {
    cluster.oc(&format!("-n default create deployment {name} --image=none --replicas={replicas}"));
    cluster.oc(&format!("-n default create pdb {name} --selector=app={name} --min-available={required}"));
    let budgets = Api::<PodDisruptionBudget>::namespaced(cluster.client.clone(), "default");
    until(&budgets, name, "has its pods", |it| it.status.as_ref().is_some_and(|it| it.current_healthy == replicas))
        .await;
}

scenarios! {
    a_change_rolls_over_a_pool_within_every_budget:
    { let cluster = TestCluster::up("--masters 3 --workers 10 --spare-hosts 0").await; }
    ten_workers_go_three_at_a_time_and_back(&cluster).await;
    masters_go_one_at_a_time(&cluster).await;
    an_update_evicts_the_pods_that_tolerate_its_cordon_once(&cluster).await;
    check_finds_nothing_afterwards(&cluster);
}

fn check_finds_nothing_afterwards(cluster: &TestCluster) {
    cluster.fauxmetal("check");
}

async fn ten_workers_go_three_at_a_time_and_back(cluster: &TestCluster) {
    let first = cluster.all::<MachineConfigPool>().get("worker").await.unwrap();
    assert!(first.is_updated(), "up returned before the pool was updated");
    cluster.kubectl(r#"patch mcp worker --type=merge -p '{"spec":{"maxUnavailable":3}}'"#);
    workload(cluster, "web", 4, 3).await;
    let nodes = Recorder::start(cluster.nodes()).await;
    let pods = Recorder::start(Api::<Pod>::namespaced(cluster.client.clone(), "default")).await;

    let target = add_argument(cluster, "worker", "nosmt").await;
    wait_for_update(cluster, "worker");
    assert_eq!(each_rebooted_once(cluster, &nodes, keys::ROLE_WORKER, &target).await, 10);
    assert_eq!(most_at_once(&nodes, is_unavailable), 3);
    assert_eq!(fewest_ready(&pods, 4), 3);

    let back = retarget(cluster, "worker", || drop(cluster.kubectl("delete mc 50-nosmt"))).await;
    wait_for_update(cluster, "worker");
    assert_eq!(Some(back.as_str()), first.target());
    assert_eq!(cluster.kubectl("get mcp worker -o jsonpath={.status.configuration.name}"), back);
}

/// Returns the smallest number of pods that were ready at one time. Counting starts once the watch has delivered its
/// initial list, which has `listed` pods.
pub fn fewest_ready(pods: &Recorder<Pod>, listed: usize) -> usize {
    let mut present = BTreeMap::new();
    let counts = pods.seen().into_iter().map(|seen| {
        let mut conditions = seen.object.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let is_ready = conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True");
        present.insert(seen.object.name_any(), is_ready && seen.object.metadata.deletion_timestamp.is_none());
        present.values().filter(|is_ready| **is_ready).count()
    });
    counts.skip(listed - 1).min().unwrap()
}

async fn masters_go_one_at_a_time(cluster: &TestCluster) {
    let nodes = Recorder::start(cluster.nodes()).await;
    let guards = Recorder::start(Api::<Pod>::namespaced(cluster.client.clone(), "openshift-etcd")).await;
    let target = add_argument(cluster, "master", "quiet").await;
    wait_for_update(cluster, "master");
    assert_eq!(each_rebooted_once(cluster, &nodes, keys::ROLE_MASTER, &target).await, 3);
    assert_eq!((most_at_once(&nodes, is_cordoned), fewest_ready(&guards, 3)), (1, 2));
}

async fn an_update_evicts_the_pods_that_tolerate_its_cordon_once(cluster: &TestCluster) {
    let listed = tolerant_workload(cluster, "worker-0").await;
    let pods = Recorder::start(cluster.api::<Pod>()).await;
    add_argument(cluster, "worker", "tolerant").await;
    wait_for_update(cluster, "worker");
    for pod in &listed {
        pods.until_deleted(pod).await;
    }
    assert_eq!(evicted(&pods), listed);
    cluster.kubectl("rollout status deployment tolerant --timeout=90s");
    assert_eq!(annotation(&cluster.nodes().get("worker-0").await.unwrap(), "fauxmetal.test/drain-list"), "");
}

scenarios! {
    pools_follow_labels_and_recover_from_failures:
    { let cluster = TestCluster::up("").await; }
    the_cordoned_node_example_names_its_release(&cluster);
    the_pool_counts_example_passes(&cluster);
    a_custom_pool_must_inherit_from_the_workers(&cluster);
    a_broken_config_touches_no_node_and_clears_once_fixed(&cluster).await;
    a_fault_holds_the_reboot_and_a_crash_repeats_none(&cluster).await;
    a_machine_goes_in_the_middle_of_its_nodes_update(&cluster).await;
    a_new_node_is_created_on_the_pools_config(&cluster).await;
    check_finds_a_stale_count_and_an_unselected_config(&cluster).await;
}

fn the_cordoned_node_example_names_its_release(cluster: &TestCluster) {
    assert!(cluster.example("cordoned-node.sh").contains("To release it: kubectl uncordon worker-0"));
    cluster.kubectl(r#"patch mcp worker --type=merge -p '{"spec":{"maxUnavailable":1}}'"#);
}

fn the_pool_counts_example_passes(cluster: &TestCluster) {
    cluster.example("pool-counts.sh");
}

fn a_custom_pool_must_inherit_from_the_workers(cluster: &TestCluster) {
    let patch = json!({"spec": {"machineConfigSelector": {"matchExpressions": null, "matchLabels": {keys::CONFIG_ROLE: "infra"}}}});
    let refused = cluster.run(&format!("kubectl patch mcp infra --type=merge -p '{patch}'"));
    refused.fails(1, "All custom MachineConfigPools must inherit from the worker pool");
}

async fn a_broken_config_touches_no_node_and_clears_once_fixed(cluster: &TestCluster) {
    let nodes = Recorder::start(cluster.nodes()).await;
    let with_path = |path| {
        let config = json!({"ignition": {"version": "3.2.0"}, "storage": {"files": [{"path": path}]}});
        machine_config("50-file", "worker", json!({"config": config}))
    };
    cluster.apply(&with_path("var/lib/kubelet/config.json"));
    cluster.kubectl("wait mcp/worker --for=condition=RenderDegraded --timeout=1m");
    cluster.kubectl("wait co/machine-config --for=condition=Upgradeable=false --timeout=1m");
    let answer = until_why_says(cluster, "mcp/worker", "path not absolute").await;
    assert!(answer.contains("kubectl edit machineconfigs.machineconfiguration.openshift.io 50-file"), "{answer}");

    let target = retarget(cluster, "worker", || cluster.apply(&with_path("/var/lib/kubelet/config.json"))).await;
    wait_for_update(cluster, "worker");
    cluster.kubectl("wait mcp/worker --for=condition=Degraded=false --timeout=1m");
    cluster.kubectl("wait co/machine-config --for=condition=Upgradeable --timeout=1m");
    nodes.until("worker-0", "is updated", |seen| annotation(&seen.object, keys::CURRENT_CONFIG) == target).await;
    assert_eq!(
        nodes.history("worker-0", |node| annotation(node, keys::CONFIG_STATE).to_owned()),
        ["Done", "Working", "Done"]
    );
    assert_eq!(
        nodes.history("worker-0", |node| (boot_id(node), is_cordoned(node))).len(),
        1,
        "this file needs no reboot"
    );
}

async fn a_fault_holds_the_reboot_and_a_crash_repeats_none(cluster: &TestCluster) {
    let nodes = Recorder::start(cluster.nodes()).await;
    cluster.fauxmetal("fault add power-off-ignored machineset/worker");
    let target = add_argument(cluster, "worker", "crash").await;
    until_why_says(cluster, "pool/worker", "its reboot is held up by Fault").await;
    cluster.kill("emulator").await;
    cluster.restart();
    cluster.fauxmetal("fault clear --all");
    wait_for_update(cluster, "worker");
    assert_eq!(each_rebooted_once(cluster, &nodes, keys::ROLE_WORKER, &target).await, 3);
}

async fn a_machine_goes_in_the_middle_of_its_nodes_update(cluster: &TestCluster) {
    workload(cluster, "db", 1, 1).await;
    let node = cluster.kubectl("-n default get pods -l app=db -o jsonpath={.items[0].spec.nodeName}");
    let machine = cluster.machine_on(&node).await;
    let hook = json!({"spec": {"lifecycleHooks": {"preTerminate": [{"name": "hold", "owner": "test"}]}}});
    cluster.kubectl(&format!("patch machine {machine} --type=merge -p '{hook}'"));
    let nodes = Recorder::start(cluster.nodes()).await;
    add_argument(cluster, "worker", "leaving").await;
    let answer = until_why_says(cluster, "pool/worker", "PodDisruptionBudget default/db allows 0 disruptions").await;
    assert!(answer.contains("To release it: kubectl -n default scale deployments.apps db --replicas 2"), "{answer}");

    cluster.kubectl(&format!("annotate machine {machine} {}=yes", keys::DELETE_MACHINE[0]));
    cluster.kubectl("scale machineset worker --replicas=2");
    until_why_says(cluster, &format!("node/{node}"), "its update is given up").await;
    cluster.kubectl("-n default delete pdb db");
    // The hook blocks the deletion, and the other Nodes are updated meanwhile.
    cluster.kubectl("wait mcp/worker --for=jsonpath={.status.readyMachineCount}=2 --timeout=2m");
    cluster.kubectl(&format!(r#"patch machine {machine} --type=merge -p '{{"spec":{{"lifecycleHooks":null}}}}'"#));
    gone(&cluster.machines(), &machine).await;
    wait_for_update(cluster, "worker");
    nodes.until_deleted(&node).await;
    assert_eq!(nodes.history(&node, is_cordoned), [false, true]);
}

async fn a_new_node_is_created_on_the_pools_config(cluster: &TestCluster) {
    let config = cluster.kubectl("get mcp worker -o jsonpath={.status.configuration.name}");
    let nodes = Recorder::start(cluster.nodes()).await;
    let name = cluster.lone_machine("newcomer").await;
    let first = nodes.until(&name, "exists", |_| true).await;
    assert_eq!((annotation(&first, keys::CURRENT_CONFIG), is_unavailable(&first)), (config.as_str(), false));
}

async fn check_finds_a_stale_count_and_an_unselected_config(cluster: &TestCluster) {
    cluster.fauxmetal("check");
    cluster.kill("emulator").await;
    cluster.kubectl("label node -l node-role.kubernetes.io/worker node-role.kubernetes.io/infra=");
    cluster.apply(&machine_config("50-lost", "role", json!({})));
    let report = cluster.run("fauxmetal check --settle 0s");
    assert_eq!(report.code, Some(1));
    for finding in
        ["MachineConfigPool infra has machineCount 0 where its Nodes give 3", "no pool selects MachineConfig 50-lost"]
    {
        assert!(report.stdout.contains(finding), "{}", report.stdout);
    }
}
