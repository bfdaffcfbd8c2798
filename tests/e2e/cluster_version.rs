//! Tests clusters of OpenShift 4.20 and 4.21, and the upgrade from one to the other.
//!
//! The API server restarts during an upgrade, so any request that a test makes at that time must be retried.

use std::{collections::BTreeSet, fs, os::unix::fs::PermissionsExt};

use anyhow::ensure;
use fauxmetal::api::{ClusterOperator, ClusterVersion, keys};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{ResourceExt, api::ListParams};
use serde_json::{Value, json};

use crate::{
    cert_manager::{EXAMPLE, until_the_webhook_answers},
    containers::can_run_containers,
    harness::{Recorder, Sandbox, State, TestCluster, eventually, patch, scenarios, until, until_it_prints},
    pools::{boot_id, fewest_ready, machine_config},
};

const OLD: &str = "1.33";
const NEW: &str = "1.34";
/// Flags of `up` with which each cluster operator takes a second to update, so that a test can act in mid-upgrade.
const UNHURRIED: &str = "--openshift 4.20 --spare-hosts 0 --delay operator-update=1s";

scenarios! {
    an_upgrade_keeps_the_workloads_running:
    {
        let flags = format!("{UNHURRIED} --masters 3 --workers 3 --storage --image 'controller={EXAMPLE}/manager.py'");
        let cluster = TestCluster::up(&flags).await;
        if !cluster.has_oc_for("upgrades") || !can_run_containers() {
            return;
        }
    }
    the_old_version_runs_its_own_kubernetes_and_is_offered_the_next(&cluster).await;
    scripts_find_what_an_installer_leaves(&cluster).await;
    { deploy_workloads(&cluster).await; }
    every_node_is_rebooted_once_within_the_budget(&cluster).await;
    the_new_version_is_the_last_and_outlasts_a_stop(&cluster).await;
}

scenarios! {
    an_upgrade_can_be_interrupted_and_undone:
    {
        let cluster = TestCluster::up(UNHURRIED).await;
        if !cluster.has_oc_for("upgrades") {
            return;
        }
        let saved = cluster.save("before").await;
    }
    it_survives_a_kill_at_each_step(&cluster).await;
    a_snapshot_from_before_brings_the_old_version_back(&cluster, &saved).await;
    a_restored_cluster_can_be_upgraded_again(&cluster).await;
}

scenarios! {
    an_upgrade_is_held_as_on_openshift:
    {
        let flags = format!("{UNHURRIED} --masters 3 --workers 1 --image 'controller={EXAMPLE}/manager.py'");
        let cluster = TestCluster::up(&flags).await;
        if !cluster.has_oc_for("upgrades") || !can_run_containers() {
            return;
        }
    }
    an_operator_that_is_not_upgradeable_holds_it(&cluster).await;
    a_bundles_highest_version_holds_it(&cluster).await;
    a_degraded_pool_holds_it(&cluster).await;
    a_paused_pool_of_masters_holds_it(&cluster).await;
    a_budget_holds_it_until_the_cure_is_applied(&cluster).await;
    a_paused_pool_of_workers_keeps_only_its_own_kubelets(&cluster).await;
    an_unlisted_image_is_installed_only_by_force(&cluster).await;
    masters_can_be_closed_to_pods_again(&cluster).await;
}

#[test]
fn programs_of_a_kubernetes_that_no_version_has_are_refused() {
    let sandbox = Sandbox::new();
    let folder = sandbox.file("programs");
    fs::create_dir(&folder).unwrap();
    for program in ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"] {
        fs::write(folder.join(program), "#!/bin/sh\necho Kubernetes v1.32.9\n").unwrap();
        fs::set_permissions(folder.join(program), fs::Permissions::from_mode(0o755)).unwrap();
    }
    sandbox.run(&format!("fauxmetal up --bin-dir '{}'", folder.display())).fails(2, "1.32");
}

async fn the_old_version_runs_its_own_kubernetes_and_is_offered_the_next(cluster: &TestCluster) {
    assert_runs(cluster, OLD).await;
    assert_eq!(history(cluster).await, ["4.20.0 Completed"]);
    let offer = cluster.oc("adm upgrade");
    assert!(offer.starts_with("Cluster version is 4.20.0"), "{offer}");
    assert!(offer.split_once("Recommended updates:").is_some_and(|(_, list)| list.contains("4.21.0")), "{offer}");
    assert!(cluster.oc("adm upgrade status").contains("The cluster is not updating."));
}

async fn scripts_find_what_an_installer_leaves(cluster: &TestCluster) {
    let install_config = cluster.kubectl("-n kube-system get cm cluster-config-v1 -o jsonpath={.data.install-config}");
    let config: Value = serde_saphyr::from_str(&install_config).unwrap();
    assert_eq!([&config["controlPlane"]["replicas"], &config["compute"][0]["replicas"]], [3, 3], "{install_config}");
    cluster.kubectl("-n openshift-config get cm/admin-acks secret/pull-secret");
    cluster.kubectl("-n openshift-config-managed get cm admin-gates");

    cluster.oc("adm policy add-cluster-role-to-user cluster-reader reader");
    for resource in ["nodes", "pods", "clusterversions", "machineconfigpools"] {
        until_it_prints(cluster, &format!("kubectl auth can-i list {resource} -A --as reader"), "yes").await;
    }
    for request in ["list secrets", "delete nodes"] {
        assert_eq!(cluster.run(&format!("kubectl auth can-i {request} -A --as reader")).stdout, "no\n");
    }
}

async fn deploy_workloads(cluster: &TestCluster) {
    cluster.apply(include_str!("../../examples/database.yaml"));
    cluster.kubectl("scale statefulset db --replicas=3");
    cluster.kubectl("create pdb db --selector=app=db --min-available=2");
    cluster.kubectl(&format!("apply -k '{EXAMPLE}/config/default'"));
    cluster.kubectl("wait pdb db --for=jsonpath={.status.currentHealthy}=3 --timeout=90s");
    until_the_webhook_answers(cluster).await;
}

async fn every_node_is_rebooted_once_within_the_budget(cluster: &TestCluster) {
    let first_pods = cluster.api::<Pod>().list(&ListParams::default()).await.unwrap().items;
    let (pods, nodes) = (Recorder::start(cluster.api::<Pod>()).await, Recorder::start(cluster.nodes()).await);
    let operators = Recorder::start(cluster.all::<ClusterOperator>()).await;

    cluster.oc("adm upgrade --to-latest");
    let status = until_it_prints(cluster, "oc adm upgrade status", "4.21.0 (from 4.20.0)").await;
    assert!(status.contains("= Control Plane =") && status.contains("= Worker Upgrade ="), "{status}");
    until_upgraded(cluster, "4.21.0").await;

    assert_runs(cluster, NEW).await;
    assert_eq!(history(cluster).await, ["4.21.0 Completed", "4.20.0 Completed"]);
    assert_each_booted_once(cluster, &nodes).await;
    for old in &first_pods {
        pods.until(&old.name_any(), "is replaced", |seen| seen.object.uid() != old.uid()).await;
    }
    assert_eq!(fewest_ready(&pods, first_pods.len()), 2);

    operators.until("machine-config", "is updated", |seen| has_moved(&seen.object)).await;
    let moved = operators.seen().into_iter().filter(|seen| has_moved(&seen.object)).map(|seen| seen.object.name_any());
    let expected = ["kube-apiserver", "kube-scheduler", "machine-api", "baremetal", "node-tuning", "machine-config"];
    assert_eq!(moved.unique().filter(|name| expected.contains(&name.as_str())).collect_vec(), expected);

    cluster.kubectl("wait pdb db --for=jsonpath={.status.currentHealthy}=3 --timeout=90s");
    until_the_webhook_answers(cluster).await;
    cluster.fauxmetal("check");
}

async fn the_new_version_is_the_last_and_outlasts_a_stop(cluster: &TestCluster) {
    assert!(cluster.oc("adm upgrade").contains("No updates available."));
    assert!(cluster.oc("adm upgrade status").contains("The cluster is not updating."));
    cluster.fauxmetal("stop");
    cluster.restart();
    assert_runs(cluster, NEW).await;
}

async fn it_survives_a_kill_at_each_step(cluster: &TestCluster) {
    let nodes = Recorder::start(cluster.nodes()).await;
    let crash = async |processes: &[&str]| {
        for process in processes {
            cluster.kill(process).await;
        }
        cluster.restart();
    };
    cluster.oc("adm upgrade --to-latest");
    until(&cluster.all(), "version", "has accepted the release", |it| entries(it).len() == 2).await;
    crash(&["emulator"]).await;

    eventually("the old API server has gone", async || {
        ensure!(!server_minor(cluster).await.is_ok_and(|minor| minor == OLD), "it answers");
        Ok(())
    })
    .await;
    crash(&["emulator"]).await;

    until(&cluster.all(), "machine-api", "is updated", has_moved).await;
    crash(&["emulator", "kube-apiserver", "etcd"]).await;

    until(&cluster.nodes(), "master-0", "has the new kubelet", |node| kubelet_minor(node) == NEW).await;
    crash(&["emulator"]).await;

    until_upgraded(cluster, "4.21.0").await;
    assert_runs(cluster, NEW).await;
    assert_eq!(history(cluster).await, ["4.21.0 Completed", "4.20.0 Completed"]);
    assert_each_booted_once(cluster, &nodes).await;
    cluster.fauxmetal("check");
}

async fn a_snapshot_from_before_brings_the_old_version_back(cluster: &TestCluster, saved: &State) {
    cluster.restore("before");
    assert_runs(cluster, OLD).await;
    assert_eq!(history(cluster).await, ["4.20.0 Completed"]);
    saved.assert_is_that_of(cluster).await;
}

async fn a_restored_cluster_can_be_upgraded_again(cluster: &TestCluster) {
    cluster.oc("adm upgrade --to 4.21.0");
    until_upgraded(cluster, "4.21.0").await;
    assert_runs(cluster, NEW).await;
    cluster.fauxmetal("check");
}

/// This scenario and the next ones each block the upgrade in a different way. Each adds its obstacle before it removes
/// the previous one, so the requested upgrade never gets to start between them.
async fn an_operator_that_is_not_upgradeable_holds_it(cluster: &TestCluster) {
    cluster
        .apply("---\n{apiVersion: config.openshift.io/v1, kind: ClusterOperator, metadata: {name: backup}, spec: {}}");
    let condition = json!({
        "type": "Upgradeable",
        "status": "False",
        "reason": "BackupRunning",
        "message": "a backup is running",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let change = json!({"status": {"conditions": [condition]}});
    cluster.kubectl(&format!("patch co backup --subresource=status --type=merge -p '{change}'"));
    until_it_prints(cluster, "oc adm upgrade", "Reason: BackupRunning").await;

    cluster.oc("adm upgrade --to-latest");
    until_refused(cluster, "backup should not be upgraded between minor versions: a backup is running").await;
}

async fn a_bundles_highest_version_holds_it(cluster: &TestCluster) {
    let bundle = cluster.file("bundle");
    cluster.run(&format!("cp -r '{EXAMPLE}/bundle' '{}'", bundle.display())).success();
    let properties = "properties:\n  - {type: olm.maxOpenShiftVersion, value: '4.20'}\n";
    fs::write(bundle.join("metadata/properties.yaml"), properties).unwrap();
    cluster.fauxmetal(&format!("install '{}'", bundle.display()));
    until_it_prints(cluster, "oc adm upgrade", "Reason: ClusterOperatorsNotUpgradeable").await;

    cluster.kubectl("delete co backup");
    until_it_prints(cluster, "oc adm upgrade", "Reason: IncompatibleOperatorsInstalled").await;
    until_refused(cluster, "maximum supported OCP version for hold-operator-system/hold-operator.v0.1.0 is 4.20").await;
}

async fn a_degraded_pool_holds_it(cluster: &TestCluster) {
    let config = json!({"ignition": {"version": "3.2.0"}, "storage": {"files": [{"path": "relative"}]}});
    cluster.apply(&machine_config("50-broken", "worker", json!({"config": config})));
    until_it_prints(cluster, "oc adm upgrade", "Reason: ClusterOperatorsNotUpgradeable").await;

    cluster.fauxmetal("uninstall hold-operator");
    until_it_prints(cluster, "oc adm upgrade", "Reason: DegradedPool").await;
    until_refused(cluster, "path not absolute").await;
}

async fn a_paused_pool_of_masters_holds_it(cluster: &TestCluster) {
    for pool in ["master", "worker"] {
        cluster.kubectl(&format!(r#"patch mcp {pool} --type=merge -p '{{"spec":{{"paused":true}}}}'"#));
    }
    cluster.kubectl("delete mc 50-broken");
    cluster.until_caused_by("clusterversion", "PoolPaused").await;
    assert_eq!(history(cluster).await, ["4.21.0 Partial", "4.20.0 Completed"]);
    assert_eq!(server_minor(cluster).await.unwrap(), NEW);
    assert_eq!(kubelet_minors(cluster, "").await, [OLD]);
    until_it_prints(cluster, "oc get clusterversion", "waiting on machine-config").await;
}

/// An upgrade waits only for the masters to be updated, so the pod that blocks a drain has to run on a master.
async fn a_budget_holds_it_until_the_cure_is_applied(cluster: &TestCluster) {
    set_masters_schedulable(cluster, true);
    let container = json!({"name": "main", "image": "app"});
    let pod = json!({"nodeSelector": {keys::ROLE_MASTER: ""}, "containers": [container]});
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec});
    cluster.apply(&deployment.to_string());
    cluster.budget("web", "web").await;
    let pods = Recorder::start(cluster.api::<Pod>()).await;
    apply_the_cure(cluster, &cluster.why("clusterversion"));

    until_it_prints(cluster, "fauxmetal why clusterversion", "openshift-machine-api/web allows 0 disruptions").await;
    let answer = cluster.why("clusterversion");
    assert_eq!(history(cluster).await[0], "4.21.0 Partial");
    let status = cluster.oc("adm upgrade status");
    assert!(status.contains("Draining"), "{status}");

    assert_eq!(answer["release"], "kubectl -n openshift-machine-api scale deployments.apps web --replicas 2");
    apply_the_cure(cluster, &answer);
    until_completed(cluster, "4.21.0").await;
    assert_eq!(kubelet_minors(cluster, keys::ROLE_MASTER).await, [NEW]);
    assert_eq!(fewest_ready(&pods, 1), 1);
}

async fn a_paused_pool_of_workers_keeps_only_its_own_kubelets(cluster: &TestCluster) {
    assert_eq!(kubelet_minors(cluster, &format!("!{}", keys::ROLE_MASTER)).await, [OLD]);
    apply_the_cure(cluster, &cluster.until_caused_by("clusterversion", "PoolPaused").await);
    until_upgraded(cluster, "4.21.0").await;
    assert_runs(cluster, NEW).await;
}

async fn an_unlisted_image_is_installed_only_by_force(cluster: &TestCluster) {
    const IMAGE: &str = "registry.example/release:4.21.5-x86_64";
    let request = json!({"spec": {"desiredUpdate": {"version": "", "image": IMAGE}}});
    patch(&cluster.all::<ClusterVersion>(), "version", request).await;
    until_it_prints(cluster, "oc adm upgrade", "The update cannot be verified").await;

    let nodes = Recorder::start(cluster.nodes()).await;
    cluster.oc(&format!("adm upgrade --to-image {IMAGE} --allow-explicit-upgrade --force"));
    until_upgraded(cluster, "4.21.5").await;
    assert_eq!(history(cluster).await, ["4.21.5 Completed", "4.21.0 Completed", "4.20.0 Completed"]);
    assert_each_booted_once(cluster, &nodes).await;
    cluster.fauxmetal("check");
}

async fn masters_can_be_closed_to_pods_again(cluster: &TestCluster) {
    assert!(cluster.nodes().get("master-0").await.unwrap().labels().contains_key(keys::ROLE_WORKER));
    set_masters_schedulable(cluster, false);
    let is_closed = |node: &Node| {
        let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        taints.any(|taint| taint.key == keys::ROLE_MASTER) && !node.labels().contains_key(keys::ROLE_WORKER)
    };
    until(&cluster.nodes(), "master-0", "is tainted, and no worker", is_closed).await;
}

fn set_masters_schedulable(cluster: &TestCluster, is_schedulable: bool) {
    let change = json!({"spec": {"mastersSchedulable": is_schedulable}});
    cluster.kubectl(&format!("patch schedulers.config.openshift.io cluster --type=merge -p '{change}'"));
}

#[track_caller]
fn apply_the_cure(cluster: &TestCluster, answer: &Value) {
    cluster.run(answer["release"].as_str().unwrap_or_else(|| panic!("there is no cure: {answer:#}"))).success();
}

/// Waits until the requested release is refused and `why` gives this cause, and asserts that no upgrade has begun.
async fn until_refused(cluster: &TestCluster, cause: &str) {
    until_it_prints(cluster, "oc adm upgrade", "ReleaseAccepted=False").await;
    until_it_prints(cluster, "fauxmetal why clusterversion", cause).await;
    assert_eq!(history(cluster).await, ["4.20.0 Completed"]);
}

async fn until_completed(cluster: &TestCluster, release: &str) {
    let is_complete = |version: &ClusterVersion| entries(version)[0] == format!("{release} Completed");
    until(&cluster.all(), "version", &format!("has completed {release}"), is_complete).await;
}

/// Waits for the workers too, which may still be rebooting when the upgrade is complete.
async fn until_upgraded(cluster: &TestCluster, release: &str) {
    until_completed(cluster, release).await;
    cluster.kubectl("wait mcp --all --for=condition=Updated --timeout=3m");
}

/// Asserts that the API server and every kubelet have this minor version of Kubernetes.
async fn assert_runs(cluster: &TestCluster, minor: &str) {
    assert_eq!(server_minor(cluster).await.unwrap(), minor);
    assert_eq!(kubelet_minors(cluster, "").await, [minor]);
}

async fn assert_each_booted_once(cluster: &TestCluster, recorder: &Recorder<Node>) {
    for node in cluster.nodes().list(&ListParams::default()).await.unwrap() {
        let name = node.name_any();
        recorder.until(&name, "is in its present boot", |seen| boot_id(&seen.object) == boot_id(&node)).await;
        assert_eq!(recorder.history(&name, boot_id).len(), 2, "the boots of {name}");
    }
}

async fn server_minor(cluster: &TestCluster) -> kube::Result<String> {
    let version = cluster.client.apiserver_version().await?;
    Ok(format!("{}.{}", version.major, version.minor))
}

/// Lists the different minor versions among the Nodes that a label selector matches.
async fn kubelet_minors(cluster: &TestCluster, selector: &str) -> Vec<String> {
    let nodes = cluster.nodes().list(&ListParams::default().labels(selector)).await.unwrap();
    nodes.iter().map(kubelet_minor).collect::<BTreeSet<_>>().into_iter().collect()
}

fn kubelet_minor(node: &Node) -> String {
    let version = &node.status.as_ref().unwrap().node_info.as_ref().unwrap().kubelet_version;
    version.trim_start_matches('v').split('.').take(2).join(".")
}

fn has_moved(operator: &ClusterOperator) -> bool {
    operator.status.iter().flat_map(|status| &status.versions).any(|it| it.name == "operator" && it.version == "4.21.0")
}

async fn history(cluster: &TestCluster) -> Vec<String> {
    entries(&cluster.all().get("version").await.unwrap())
}

fn entries(version: &ClusterVersion) -> Vec<String> {
    let history = version.status.iter().flat_map(|status| &status.history);
    history.map(|entry| format!("{} {}", entry.version, entry.state)).collect()
}
