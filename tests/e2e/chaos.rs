//! Random actions and crashes, after which `check` must find nothing.

use std::{env, time::Duration};

use fauxmetal::api::keys;
use itertools::Itertools;
use kube::ResourceExt;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::harness::{Recorder, TestCluster, machine_set, rounds, scenarios};

const SETTLE: &str = "--settle 2m";

scenarios! {
    random_actions_and_crashes_end_in_a_clean_check:
    { let cluster = TestCluster::up("--workers 0 --spare-hosts 20").await; }
    scaling_outlasts_repeated_kills_of_the_emulator(&cluster).await;
    a_scale_down_outlasts_a_crash_of_the_api_server(&cluster).await;
    a_scale_down_outlasts_a_crash_of_etcd(&cluster).await;
    {
        // Most hosts are deleted, so that the random actions of `fauxmetal chaos` in the next scenario sometimes leave
        // a Machine without a host.
        cluster.kubectl(&format!("delete bmh {}", (8..20).map(|number| format!("worker-{number}")).join(" ")));
        cluster.scale("worker", 4).await;
        cluster.fauxmetal("up --pace fast");
    }
    chaos_ends_in_a_clean_check(&cluster).await;
}

scenarios! {
    chaos_is_not_blamed_for_its_own_steps:
    {
        let cluster = TestCluster::up("--strict --storage --workers 3 --spare-hosts 2").await;
        give_each_rule_something_to_find(&cluster).await;
    }
    not_even_a_warning_is_found(&cluster).await;
    what_someone_else_does_is_still_found(&cluster).await;
}

/// Adds the objects that the rules of `check` look at: a master on a spare host, an autoscaled set, a local volume, and
/// pods on every worker.
async fn give_each_rule_something_to_find(cluster: &TestCluster) {
    let mut master = machine_set("master-1", 1)["spec"]["template"].take();
    let identity = json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine", "metadata": {"name": "master-1", "labels": {keys::MACHINE_ROLE: "master"}}});
    json_patch::merge(&mut master, &identity);
    cluster.apply(&master.to_string());
    cluster.kubectl("annotate machineset worker machine.openshift.io/cluster-api-autoscaler-node-group-max-size=9");
    let mut database: Value = serde_saphyr::from_str(include_str!("../../examples/database.yaml")).unwrap();
    database["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = json!("fauxmetal-local");
    cluster.apply(&database.to_string());
    cluster.oc("-n default create deployment web --image none --replicas 6");
    cluster.kubectl("rollout status statefulset db --timeout=90s");
    cluster.kubectl("-n default rollout status deployment web --timeout=90s");
    cluster.kubectl("wait machine master-1 --for=jsonpath={.status.phase}=Running --timeout=90s");
}

async fn not_even_a_warning_is_found(cluster: &TestCluster) {
    let masters_host = cluster.kubectl("get machine master-1 -o jsonpath={.status.nodeRef.name}");
    let mut script = String::new();
    // How many actions fit into a run depends on the computer's speed, so seeds are tried until each of the actions
    // below has occurred.
    for seed in 1.. {
        script += &cluster.fauxmetal(&format!("chaos --seed {seed} --duration 10s {SETTLE}"));
        assert_eq!(cluster.kubectl("get machineset worker -o jsonpath={.spec.replicas}"), "3", "{script}");
        if ["delete node", "annotate machine", "fault add"].iter().all(|action| script.contains(action)) {
            break;
        }
        assert!(seed < 10, "{script}");
    }
    assert!(!script.contains(&format!("{masters_host} ")), "{script}");
}

async fn what_someone_else_does_is_still_found(cluster: &TestCluster) {
    let host = cluster.lone_machine("bystander").await;
    cluster.ready_pod("unfenced", &host, json!({})).await;
    cluster.kubectl(&format!("delete node {host}"));
    cluster.run(&format!("fauxmetal chaos --seed 1 --duration 1s {SETTLE}")).fails(1, "FAIL unfenced-node-deletion");
}

/// `FAUXMETAL_TEST_CHAOS_SEEDS` sets how many runs of `chaos` are made, each with another seed.
async fn chaos_ends_in_a_clean_check(cluster: &TestCluster) {
    let seeds = env::var("FAUXMETAL_TEST_CHAOS_SEEDS").map_or(3, |count| count.parse().unwrap());
    cluster.oc("-n default create deployment web --image none --replicas 6");
    let master = cluster.machines().get("master-0").await.unwrap();

    let mut script = String::new();
    for seed in 0..seeds {
        script += &cluster.fauxmetal(&format!("chaos --seed {seed} --duration 8s {SETTLE}"));
        assert!(script.ends_with("fauxmetal fault clear --all\nfauxmetal check\n"), "{script}");
        assert_eq!(cluster.kubectl("get faults -o name"), "");
    }
    assert_eq!(cluster.machines().get("master-0").await.unwrap(), master);
    the_printed_commands_can_be_run(cluster, &script);
}

fn the_printed_commands_can_be_run(cluster: &TestCluster, script: &str) {
    let verbs = ["scale machineset", "annotate machine", "delete machine", "delete node", "fault add", "sleep"];
    let one_of_each = verbs.iter().filter_map(|verb| script.lines().find(|line| line.contains(verb))).collect_vec();
    assert!(one_of_each.len() >= 3, "{script}");
    for line in one_of_each {
        let run = cluster.run(&format!("sh -c {}", shlex::try_quote(line).unwrap()));
        // The Machine that the command names may be gone by now.
        assert!(run.code == Some(0) || run.stderr.contains("not found"), "{run:?}");
    }
}

async fn a_scale_down_outlasts_a_crash_of_the_api_server(cluster: &TestCluster) {
    a_scale_down_outlasts_the_crash_of(cluster, "kube-apiserver").await;
}

async fn a_scale_down_outlasts_a_crash_of_etcd(cluster: &TestCluster) {
    a_scale_down_outlasts_the_crash_of(cluster, "etcd").await;
}

async fn scaling_outlasts_repeated_kills_of_the_emulator(cluster: &TestCluster) {
    let mut random = fastrand::Rng::with_seed(4);
    for round in 0..rounds(50) {
        if round % 5 == 0 {
            cluster.kubectl(&format!("scale machineset worker --replicas={}", [20, 0][round / 5 % 2]));
        }
        // Not a wait for anything: this picks the moment of the crash.
        sleep(Duration::from_millis(random.u64(..500))).await;
        cluster.kill("emulator").await;
        cluster.restart();
    }
    assert_scaled_to_zero_and_check_passes(cluster).await;
}

async fn a_scale_down_outlasts_the_crash_of(cluster: &TestCluster, process: &str) {
    let first = cluster.scale("worker", 20).await[0].name_any();
    let (machines, pid) = (Recorder::start(cluster.machines()).await, cluster.pid(process).unwrap());
    cluster.kubectl("scale machineset worker --replicas=0");
    machines.until(&first, "is being deleted", |seen| seen.object.metadata.deletion_timestamp.is_some()).await;
    kill_process(pid, Signal::KILL).unwrap();
    cluster.restart();
    assert_scaled_to_zero_and_check_passes(cluster).await;
}

async fn assert_scaled_to_zero_and_check_passes(cluster: &TestCluster) {
    cluster.until_running("worker", 0).await;
    for number in 0..20 {
        cluster.until_free(&format!("worker-{number}")).await;
    }
    cluster.fauxmetal(&format!("check {SETTLE}"));
    assert_eq!(cluster.kubectl("get nodes -o name"), "node/master-0\n");
}
