//! Tests the operator in `examples/operator`, deployed as it is shipped.

use std::fs;

use anyhow::{Context, ensure};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::Api;

use super::{can_run_containers, source_file, until_it_prints};
use crate::harness::{Sandbox, TestCluster, eventually, has_tools, scenarios};

const NAMESPACE: &str = "hold-operator-system";

#[test]
fn the_example_passes_under_exec_without_root() {
    if !can_run_containers() {
        return;
    }
    // If the tests run as root, a user namespace maps root to an ordinary user. That user has no capabilities, but can
    // still read this checkout.
    let as_user = if rustix::process::geteuid().is_root() { "unshare --map-user 1000 --map-group 1000" } else { "" };
    let example = source_file("examples/operator");
    let flags = format!("--masters 0 --spare-hosts 0 --image 'controller={example}/manager.py'");
    let mut script = format!("'{example}/test.sh'");
    if has_tools("the example's NetworkPolicies", &["nft"], &[]) {
        let isolate =
            format!("kubectl create namespace {NAMESPACE} && kubectl apply -k '{example}/config/network-policy'");
        script = format!("{isolate} && {script}");
    }
    let output = Sandbox::new().run(&format!(r#"{as_user} fauxmetal exec {flags} -- sh -c "{script}""#)).success();
    assert!(output.contains("preDrain hook MachineHold"), "{output}");
}

scenarios! {
    its_hosts_fail:
    {
        if !can_run_containers() {
            return;
        }
        let manager = source_file("examples/operator/manager.py");
        let cluster = TestCluster::up(&format!("--masters 0 --spare-hosts 0 --image 'controller={manager}'")).await;
    }
    the_example_fails_without_one_verb(&cluster);
    a_partitioned_leader_is_alive_and_cut_off(&cluster).await;
    cutting_the_leaders_power_hands_over(&cluster).await;
    draining_the_leader_hands_over(&cluster).await;
    the_example_fails_under_default_deny_and_why_names_the_policy(&cluster).await;
}

fn the_example_fails_without_one_verb(cluster: &TestCluster) {
    let copy = cluster.file("examples");
    cluster.run(&format!("cp -r '{}' '{}'", source_file("examples"), copy.display())).success();
    let role = copy.join("operator/config/rbac/role.yaml");
    fs::write(&role, fs::read_to_string(&role).unwrap().replace("[list, patch]", "[list]")).unwrap();
    cluster.run(&format!("'{}/operator/test.sh'", copy.display())).fails(1, r#"cannot patch resource \"machines\""#);
}

/// Waits for a leader other than `old`, and gives its pod and its Node.
async fn until_leader(cluster: &TestCluster, old: &str) -> (String, String) {
    eventually("another replica leads", async || {
        let lease = Api::<Lease>::namespaced(cluster.client.clone(), NAMESPACE).get("hold-operator").await?;
        let leader = lease.spec.and_then(|spec| spec.holder_identity).context("nobody does")?;
        ensure!(leader != old, "{old} does");
        let pod = Api::<Pod>::namespaced(cluster.client.clone(), NAMESPACE).get(&leader).await?;
        Ok((leader, pod.spec.and_then(|spec| spec.node_name).context("it has no Node")?))
    })
    .await
}

async fn a_partitioned_leader_is_alive_and_cut_off(cluster: &TestCluster) {
    let (leader, node) = until_leader(cluster, "").await;
    cluster.fauxmetal(&format!("fault add network-partition node/{node}"));
    until_leader(cluster, &leader).await;
    cluster.run(&format!("kubectl wait node {node} --for=condition=Ready=Unknown --timeout=90s")).success();
    until_it_prints(cluster, &format!("fauxmetal why node/{node}"), "cut off from the network").await;
    let logs = format!("kubectl -n {NAMESPACE} logs {leader}");
    let log = until_it_prints(cluster, &format!("{logs} --tail 1"), "cannot reach the API server").await;
    assert!(!log.contains("standing by"));

    cluster.fauxmetal("fault clear --all");
    let log = until_it_prints(cluster, &logs, "standing by").await;
    let user = cluster.kubectl(&format!("-n {NAMESPACE} get pod {leader} -o jsonpath={{..runAsUser}}"));
    assert!(user.len() == 10 && log.starts_with(&format!("starting as user {user}\nleading\n")), "{user}: {log}");
}

async fn cutting_the_leaders_power_hands_over(cluster: &TestCluster) {
    let (leader, node) = until_leader(cluster, "").await;
    cluster.fauxmetal(&format!("fault add power-loss host/{node}"));
    until_leader(cluster, &leader).await;
    cluster.fauxmetal("fault clear --all");
    until_it_prints(
        cluster,
        &format!("kubectl -n {NAMESPACE} get pod {leader} -o jsonpath={{..restartCount}}{{..ready}}"),
        "1true",
    )
    .await;
}

async fn draining_the_leader_hands_over(cluster: &TestCluster) {
    let (leader, node) = until_leader(cluster, "").await;
    cluster
        .run(&format!(
            r#"kubectl -n {NAMESPACE} patch pod {leader} -p '{{"metadata":{{"finalizers":["example.com/look"]}}}}'"#
        ))
        .success();
    cluster.oc(&format!("adm drain {node} --skip-wait-for-delete-timeout 1"));
    // `Succeeded` shows that the operator received SIGTERM, since only its handler for that signal exits with 0.
    until_it_prints(
        cluster,
        &format!("kubectl -n {NAMESPACE} get pod {leader} -o jsonpath={{.status.phase}}"),
        "Succeeded",
    )
    .await;
    until_leader(cluster, &leader).await;
}

async fn the_example_fails_under_default_deny_and_why_names_the_policy(cluster: &TestCluster) {
    if !has_tools("NetworkPolicies", &["nft"], &[]) {
        return;
    }
    let policies = source_file("examples/operator/config/network-policy");
    let (leader, _) = until_leader(cluster, "").await;
    cluster.kubectl(&format!("-n {NAMESPACE} apply -f '{policies}/default-deny.yaml'"));
    until_it_prints(cluster, &format!("kubectl -n {NAMESPACE} logs {leader} --tail 1"), "cannot reach the API server")
        .await;
    let hold = "---\n{apiVersion: example.com/v1, kind: MachineHold, metadata: {name: cut}, spec: {machine: any}}";
    let denial = format!("NetworkPolicy {NAMESPACE}/default-deny allows no");
    cluster.try_apply(hold).fails(1, &format!("{denial} ingress"));

    let losses = ["egress to the API server", "egress to DNS", "ingress from the API server to webhook vmachinehold"];
    for command in [&format!("why pod/{NAMESPACE}/{leader}"), "why", "status"] {
        let output = cluster.fauxmetal(command);
        assert!(losses.iter().all(|loss| output.contains(&format!("{denial} {loss}"))), "{command}: {output}");
    }

    cluster.kubectl(&format!("apply -k '{policies}'"));
    eventually("the webhook answers", async || {
        let said = cluster.try_apply(hold).stderr;
        ensure!(said.contains("a hold must give its reason"), said);
        Ok(())
    })
    .await;
    assert!(!cluster.fauxmetal("why").contains("NetworkPolicy"));
}
