//! `check` and `status` see containers that crash.

use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::{IDLE, SHELL, can_run_containers, inside, start, until_container, until_ready};
use crate::harness::{TestCluster, scenarios, until, until_it_prints};

scenarios! {
    a_crashing_container_fails_the_check:
    {
        if !can_run_containers() {
            return;
        }
        let cluster = TestCluster::up(&format!("--masters 0 --workers 1 --spare-hosts 0 {SHELL}")).await;
    }
    both_pods_of_a_dead_operator_are_found_with_their_last_lines(&cluster).await;
    a_loop_is_found_while_its_container_runs(&cluster).await;
    a_pod_that_has_recovered_is_no_finding(&cluster).await;
    ends_that_were_injected_are_no_crashes(&cluster).await;
    a_kill_for_memory_is_remembered(&cluster).await;
}

/// The findings of a check, whose exit code must agree with them.
#[track_caller]
fn findings(cluster: &TestCluster, settle: &str) -> Vec<Value> {
    // A pool's status is updated shortly after a reboot, and `--settle 0` does not wait for that. So the rule
    // `stale-pool-count` is allowed to fire.
    let run = cluster.run(&format!("fauxmetal check -o json --settle {settle} --allow stale-pool-count"));
    let report: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"));
    let mut findings = report["findings"].as_array().unwrap().clone();
    findings.retain(|finding| finding["allowed"] == false);
    assert_eq!(run.code, Some((!findings.is_empty()).into()), "{run:?}");
    assert!(findings.iter().all(|finding| finding["rule"] == "crashing-container"), "{run:?}");
    findings
}

/// Starts a pod whose container crashes at once in its first `crashes` runs. Later runs execute the script `then`.
async fn start_with_crashes(cluster: &TestCluster, name: &str, crashes: u8, then: &str) {
    let script = format!("echo >>/work/runs; [ $(wc -l </work/runs) -gt {crashes} ] || exit 1; {then}");
    let container = json!({"volumeMounts": [{"name": "work", "mountPath": "/work"}]});
    start(cluster, name, &script, container, json!({"volumes": [{"name": "work", "emptyDir": {}}]})).await;
    until_container(cluster, name, "/restartCount", crashes).await;
    until_ready(cluster, name).await;
}

async fn both_pods_of_a_dead_operator_are_found_with_their_last_lines(cluster: &TestCluster) {
    for name in ["operator-a", "operator-b"] {
        start(cluster, name, r"echo starting; printf 'panic: \033[2J\377\n'; exit 2", json!({}), json!({})).await;
    }
    // The pods may not have crashed yet, so `check` itself has to wait for that during its settling time.
    let found = findings(cluster, "20s");
    let pods = found.iter().map(|finding| finding["objects"][0]["name"].as_str().unwrap());
    assert_eq!(pods.sorted().collect_vec(), ["operator-a", "operator-b"]);
    let last_lines = json!(["starting", "panic: \u{1b}[2J\u{fffd}"]);
    assert!(found.iter().all(|it| it["container"] == "main" && it["lastLines"] == last_lines), "{found:#?}");

    assert_eq!(cluster.status()["crashing"][1]["lastLines"], last_lines);
    for command in ["status", "check --settle 0"] {
        let text = cluster.run(&format!("fauxmetal {command}")).stdout;
        assert!(text.contains("in a row, last with exit code 2") && text.contains(r"| panic: \u{1b}[2J"), "{text}");
    }
    cluster.kubectl("delete pods --all");
    assert_eq!(findings(cluster, "0"), [Value::Null; 0]);
}

async fn a_loop_is_found_while_its_container_runs(cluster: &TestCluster) {
    start_with_crashes(cluster, "slow", 2, "echo no cache; sleep 8; exit 1").await;
    until_container(cluster, "slow", "/restartCount", 3).await;
    let found = findings(cluster, "0");
    assert!(matches!(&found[..], [it] if it["lastLines"] == json!(["no cache"])), "{found:#?}");
    cluster.kubectl("delete pod slow --grace-period 1");
}

async fn a_pod_that_has_recovered_is_no_finding(cluster: &TestCluster) {
    start_with_crashes(cluster, "twice", 2, IDLE).await;
    assert_eq!((findings(cluster, "0"), &cluster.status()["crashing"]), (Vec::new(), &json!([])));
    start_with_crashes(cluster, "often", 4, IDLE).await;
    assert_eq!(findings(cluster, "90s"), [Value::Null; 0]);
    cluster.kubectl("delete pods --all");
}

async fn ends_that_were_injected_are_no_crashes(cluster: &TestCluster) {
    let script = json!({"fauxmetal.test/run-for": "0s", "fauxmetal.test/exit-code": "1"});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "scripted", "annotations": script}, "spec": {"containers": [{"name": "main", "image": "none"}]}});
    cluster.apply(&pod.to_string());
    let container = json!({"volumeMounts": [{"name": "work", "mountPath": "/work"}]});
    let script = "trap 'exit 0' TERM; until rm /work/crash 2>/dev/null; do sleep 0.1; done; exit 1";
    start(cluster, "app", script, container, json!({"volumes": [{"name": "work", "emptyDir": {}}]})).await;
    until_ready(cluster, "app").await;
    let assert_passes_after = async |restarts: u8| {
        until_container(cluster, "app", "/restartCount", restarts).await;
        until_ready(cluster, "app").await;
        assert_eq!(findings(cluster, "0"), [Value::Null; 0], "after {restarts} restarts");
    };

    for restarts in 1..=3 {
        cluster.fauxmetal("image bind example.com/shell /bin/bash");
        assert_passes_after(restarts).await;
    }
    cluster.kill("emulator").await;
    cluster.restart();
    assert_passes_after(4).await;
    cluster.fauxmetal("fault add power-loss host/worker-0");
    cluster.fauxmetal("fault clear --all");
    assert_passes_after(5).await;
    // The container exits during a network partition, as an operator does when it loses its leader lease. `check` must
    // not count that as a crash.
    for restarts in 6..=8 {
        cluster.fauxmetal("fault add network-partition machineset/worker");
        inside(cluster, "app", "touch /work/crash");
        cluster.fauxmetal("fault clear --all");
        assert_passes_after(restarts).await;
    }
    let has_looped = |pod: &Pod| json!(pod.status)["containerStatuses"][0]["restartCount"].as_u64() >= Some(3);
    until(&cluster.api(), "scripted", "is in a loop", has_looped).await;
}

async fn a_kill_for_memory_is_remembered(cluster: &TestCluster) {
    let container = json!({"resources": {"limits": {"memory": "16Mi"}}});
    start(cluster, "greedy", "tail /dev/zero", container, json!({"restartPolicy": "Never"})).await;
    until_it_prints(cluster, "fauxmetal status", "was killed for memory").await;
    cluster.kubectl("delete pods --all");
    let found = findings(cluster, "0");
    assert!(matches!(&found[..], [it] if it["objects"][0]["name"] == "greedy"), "{found:#?}");
}
