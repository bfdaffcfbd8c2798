//! Tests the commands `fauxmetal check` and `fauxmetal timeline`.

use std::fs;

use anyhow::ensure;
use fauxmetal::api::{Machine, Phase, keys};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    harness::{Sandbox, TestCluster, eventually, gone, scenarios, until, until_it_prints},
    text::users_text_stays_text_in_every_output,
};

const HOOK: &str = r#"{"spec":{"lifecycleHooks":{"preDrain":[{"name":"backup","owner":"<a & b>"}]}}}"#;

/// Runs `check`, whose exit code must agree with its report.
fn check(cluster: &TestCluster, flags: &str) -> Value {
    let run = cluster.run(&format!("fauxmetal check -o json {flags}"));
    let report: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"));
    assert_eq!(run.code, Some(if report["passed"] == true { 0 } else { 1 }), "{run:?}");
    report
}

#[track_caller]
fn assert_fired(report: &Value, rules: &[&str]) {
    let fired = report["findings"].as_array().unwrap().iter().map(|finding| finding["rule"].as_str().unwrap());
    assert_eq!(fired.sorted().dedup().collect_vec(), rules, "{report:#}");
}

async fn run_pod(cluster: &TestCluster, name: &str, node: &str) {
    let spec = json!({"nodeName": node, "containers": [{"name": "main", "image": "none"}]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}).to_string();
    eventually("the pod is accepted", async || {
        let run = cluster.try_apply(&pod);
        ensure!(run.code == Some(0), "{}", run.stderr);
        Ok(())
    })
    .await;
    let is_running = |pod: &Pod| pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running"));
    until(&cluster.api(), name, "runs", is_running).await;
}

scenarios! {
    an_orderly_history_passes_and_violations_are_found:
    { let cluster = TestCluster::up("--spare-hosts 3").await; }
    a_scale_down_passes_and_has_a_timeline(&cluster).await;
    bad_arguments_are_refused(&cluster);
    users_text_stays_text_in_every_output(&cluster).await;
    crashes_during_scaling_leave_no_finding(&cluster).await;
    a_journal_of_a_later_release_is_refused(&cluster).await;
    {
        cluster.restart();
        cluster.scale("worker", 4).await;
    }
    warnings_do_not_fail_the_check(&cluster).await;
    a_held_machine_is_stuck_and_then_forced(&cluster).await;
    a_false_report_of_a_drain_is_detected(&cluster).await;
    a_deletion_by_hand_during_a_scale_down_is_no_wrong_victim(&cluster).await;
    a_controller_that_takes_the_wrong_machine_is_detected(&cluster).await;
}

async fn a_scale_down_passes_and_has_a_timeline(cluster: &TestCluster) {
    let machine = cluster.machine_on("worker-1").await;
    run_pod(cluster, "web", "worker-1").await;
    cluster.kubectl(&format!("annotate machine {machine} machine.openshift.io/delete-machine=yes"));
    cluster.kubectl("scale machineset worker --replicas=1");
    let report = check(cluster, "--settle 90s");
    assert_fired(&report, &[]);
    assert_eq!((&report["journal"]["current"], &report["inFlight"]), (&json!(true), &json!([])));
    assert!(cluster.machines().get_opt(&machine).await.unwrap().is_none());

    // The next Machine on the same host must not appear in this Machine's timeline.
    cluster.kubectl("scale machineset worker --replicas=2");
    assert_fired(&check(cluster, "--settle 90s"), &[]);
    let successor = cluster.machine_on("worker-1").await;
    let text = cluster.fauxmetal(&format!("timeline {machine}"));
    let mut rest = text.as_str();
    for step in ["Provisioning", "Running", "to go first", "Deleting", "cordoned", "terminating", "drain over"]
        .into_iter()
        .chain(["deprovisioning", "released", "node/worker-1", "gone", "Deleting)"])
    {
        rest = rest.split_once(step).unwrap_or_else(|| panic!("no {step:?} in its place in\n{text}")).1;
    }
    assert!(!text.contains(&successor) && !text.contains("worker-0"), "{text}");
    for name in [format!("machines/{machine}"), format!("Machine/{}", machine.to_uppercase())] {
        assert_eq!(cluster.fauxmetal(&format!("timeline {name}")), text);
    }

    let timeline: Value = cluster.run("fauxmetal timeline host/worker-1 -o json").json();
    let events = timeline["events"].as_array().unwrap();
    assert!(events.iter().all(|event| event["kind"] == "BareMetalHost" && event["name"] == "worker-1"));
    assert!(events.iter().map(|event| event["resourceVersion"].as_u64().unwrap()).is_sorted());
    assert!(events.iter().any(|event| event["ended"]["state"] == "deprovisioning" && event["state"] == "available"));
}

fn bad_arguments_are_refused(cluster: &TestCluster) {
    cluster.run("fauxmetal check --allow everything").fails(2, "stuck-deleting");
    cluster.run("fauxmetal check --settle soon").fails(2, "not a duration");
    cluster.run("fauxmetal timeline machine/nobody").fails(2, "nothing about machine/nobody");
    cluster.run("fauxmetal timeline secret/x").fails(2, "is not machine, machineset, host, node, pool, pod or pvc");
    cluster.fauxmetal("check --allow leaked-vm --allow Stale-Pool-Count,unselected-machine-config");
}

async fn crashes_during_scaling_leave_no_finding(cluster: &TestCluster) {
    for (replicas, process) in [(4, "emulator"), (0, "emulator"), (3, "etcd"), (1, "kube-apiserver"), (2, "emulator")] {
        cluster.kubectl(&format!("scale machineset worker --replicas={replicas}"));
        cluster.kill(process).await;
        cluster.restart();
    }
    let report = check(cluster, "--settle 90s");
    assert_fired(&report, &[]);
    assert!(report["journal"]["gaps"].as_u64().unwrap() >= 3, "{report:#}");
    assert!(cluster.fauxmetal("timeline").contains("gap: the emulator was down"));
}

async fn a_journal_of_a_later_release_is_refused(cluster: &TestCluster) {
    cluster.kill("emulator").await;
    assert_fired(&check(cluster, ""), &[]);
    let journal = std::path::Path::new(cluster.fauxmetal("kubeconfig").trim_end()).with_file_name("journal.jsonl");
    fs::write(&journal, "{\"version\":2}\n").unwrap();
    cluster.run("fauxmetal check").fails(2, "has format version 2");
    cluster.run("fauxmetal timeline").fails(2, "has format version 2");
    fs::remove_file(journal).unwrap();
    assert!(cluster.fauxmetal("check").contains("There is no journal"));
}

async fn warnings_do_not_fail_the_check(cluster: &TestCluster) {
    cluster.kubectl("annotate machineset worker machine.openshift.io/cluster-api-autoscaler-node-group-max-size=9");
    let (machine, node) = workers(cluster).await.remove(0);
    run_pod(cluster, "unfenced", &node).await;
    cluster.kubectl(&format!("delete node {node}"));
    cluster.kubectl(&format!("delete machine {machine}"));
    assert_fired(&check(cluster, "--settle 90s"), &["unfenced-node-deletion"]);

    cluster.kubectl("scale machineset worker --replicas=3");
    let report = check(cluster, "--settle 90s");
    assert_fired(&report, &["unfenced-node-deletion", "unmarked-victim"]);
    assert_eq!(report["passed"], true);
    assert_eq!(check(cluster, "--strict")["passed"], false);
}

/// The running workers, each with its Node.
async fn workers(cluster: &TestCluster) -> Vec<(String, String)> {
    let machines = cluster.machines().list(&Default::default()).await.unwrap().items;
    let is_worker = |machine: &&Machine| machine.phase() == Some(Phase::Running) && machine.name_any() != "master-0";
    machines.iter().filter(is_worker).map(|it| (it.name_any(), it.node_ref().unwrap().name.clone())).collect()
}

fn findings_of<'a>(report: &'a Value, rule: &str) -> Vec<&'a Value> {
    report["findings"].as_array().unwrap().iter().filter(|finding| finding["rule"] == rule).collect()
}

async fn a_held_machine_is_stuck_and_then_forced(cluster: &TestCluster) {
    let (machine, _) = workers(cluster).await.remove(0);
    cluster.kubectl(&format!("patch machine {machine} --type merge -p '{HOOK}'"));
    cluster.kubectl(&format!("delete machine {machine} --wait=false"));
    until(&cluster.machines(), &machine, "is blocked", |it| it.condition("DeletionBlocked").is_some()).await;
    // `check` also fails while the Machine's replacement is still being provisioned, so wait until that has joined.
    until_it_prints(cluster, "fauxmetal check --settle 0 --allow stuck-deleting", "Passed").await;

    let junit = cluster.file("reports/check.xml");
    let report = check(cluster, &format!("--settle 0 --junit {}", junit.display()));
    let stuck = findings_of(&report, "stuck-deleting")[0];
    assert_eq!((&report["passed"], &stuck["objects"][0]["name"]), (&json!(false), &json!(machine)));
    assert!(stuck["why"].as_str().unwrap().contains("preDrain hook backup"), "{stuck:#}");
    let xml = fs::read_to_string(&junit).unwrap();
    assert!(xml.contains(r#"failures="1""#) && xml.contains("&lt;a &amp; b&gt;"), "{xml}");
    assert!(cluster.fauxmetal("check --settle 0 --allow stuck-deleting").contains("allowed stuck-deleting"));
    assert_eq!(check(cluster, "--settle 0 --allow forced-deletion")["passed"], false);

    cluster.kubectl(&format!("annotate machine {machine} fauxmetal.test/deletion-deadline=1s"));
    let report = check(cluster, "--settle 90s");
    assert_fired(&report, &["forced-deletion", "unfenced-node-deletion", "unmarked-victim"]);
    assert_eq!(report["passed"], false);
}

async fn a_false_report_of_a_drain_is_detected(cluster: &TestCluster) {
    let (machine, node) = workers(cluster).await.remove(0);
    run_pod(cluster, "undrained", &node).await;
    let drained = json!({"type": "Drained", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let patch = json!([{"op": "add", "path": "/status/conditions/-", "value": drained}]);
    cluster.kubectl(&format!("patch machine {machine} --type merge -p '{HOOK}'"));
    cluster.kubectl(&format!("delete machine {machine} --wait=false"));
    cluster.kubectl(&format!("patch machine {machine} --subresource status --type json -p '{patch}'"));
    let report = check(cluster, "--settle 90s");
    let found = findings_of(&report, "undrained-teardown");
    assert!(matches!(found[..], [it] if it["objects"][2]["name"] == "undrained"), "{report:#}");
}

async fn a_deletion_by_hand_during_a_scale_down_is_no_wrong_victim(cluster: &TestCluster) {
    let [(annotated, _), (victim, _), _] = &workers(cluster).await[..] else { panic!("there are not three workers") };
    // The policy keeps the set from deleting the annotated Machine, so the test's deletion of another one comes first.
    let rule = json!({"apiGroups": ["machine.openshift.io"], "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["machines"], "resourceNames": [annotated]});
    cluster.add_policy("keep", rule, json!({"expression": "false"}));
    eventually("the policy is in force", async || {
        ensure!(cluster.run(&format!("kubectl delete machine {annotated} --dry-run=server")).stderr.contains("denied"));
        Ok(())
    })
    .await;
    cluster.kubectl(&format!("annotate machine {annotated} machine.openshift.io/delete-machine=yes"));
    cluster.kubectl("scale machineset worker --replicas=2");
    cluster.kubectl(&format!("delete machine {victim} --wait=false"));
    gone(&cluster.machines(), victim).await;
    assert_eq!(findings_of(&check(cluster, "--settle 90s"), "wrong-victim"), [&Value::Null; 0]);
}

/// The MachineSet controller is disabled, and the test deletes a Machine in its place.
async fn a_controller_that_takes_the_wrong_machine_is_detected(cluster: &TestCluster) {
    cluster.fauxmetal("up --disable machineset");
    let (marked, unmarked): (Vec<_>, _) = cluster
        .members("worker")
        .await
        .into_iter()
        .partition(|it| it.annotations().contains_key(keys::DELETE_MACHINE[0]));
    let (annotated, victim) = (&marked[0].name_any(), unmarked[0].name_any());
    cluster.kubectl("scale machineset worker --replicas=1");
    cluster.kubectl(&format!("delete machine {victim}"));
    let report = check(cluster, "--settle 0");
    let found = findings_of(&report, "wrong-victim");
    assert!(matches!(found[..], [it] if it["objects"][1]["name"] == **annotated), "{report:#}");
}

#[tokio::test]
async fn violations_are_found_with_the_emulator_stopped() {
    let cluster = TestCluster::up("--workers 4 --spare-hosts 0").await;
    let without_journal = format!("--settle 0 --kubeconfig {}", cluster.file("kubeconfig").display());
    assert_fired(&check(&cluster, "--settle 90s"), &[]);
    cluster.kill("emulator").await;
    let report = check(&cluster, &without_journal);
    assert_fired(&report, &[]);
    assert!(report["journal"].is_null() && report["notes"][0].as_str().unwrap().contains("no journal"));

    let [(stripped, _), (relabelled, host), (second_claimant, _), (unlinked, _)] = &workers(&cluster).await[..] else {
        panic!("there are not four workers")
    };
    cluster.kubectl(&format!(r#"patch machine {stripped} --type merge -p '{{"metadata":{{"finalizers":null}}}}'"#));
    cluster.kubectl(&format!("delete machine {stripped}"));
    cluster.kubectl(&format!("label machine {relabelled} machine.openshift.io/cluster-api-machineset-"));
    cluster.kubectl(&format!(
        "annotate --overwrite machine {second_claimant} metal3.io/BareMetalHost=openshift-machine-api/{host}"
    ));
    // Our CRD has a validation rule that forbids clearing a nodeRef. Upstream's CRD has no such rule, so the test
    // removes ours in order to clear one.
    let no_rule = json!([{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/x-kubernetes-validations"}]);
    cluster.kubectl(&format!("patch crd machines.machine.openshift.io --type json -p '{no_rule}'"));
    let unlink = format!(
        r#"oc patch machine {unlinked} --subresource status --type merge -p '{{"status":{{"nodeRef":null}}}}'"#
    );
    eventually("the nodeRef is cleared", async || {
        ensure!(cluster.run(&unlink).code == Some(0));
        Ok(())
    })
    .await;
    let report = check(&cluster, "--settle 0");
    // The rule `unsettled` fires because the stopped emulator does not replace the deleted Machine, so the set never
    // reaches its replica count.
    assert_fired(
        &report,
        &["leaked-host", "leaked-node", "node-ref-lost", "orphaned-machine", "shared-host", "unsettled"],
    );
    assert_eq!(report["journal"]["current"], false);

    // Without our annotations and labels, the objects look like those of a real cluster.
    cluster.kubectl("annotate machines,bmh --all fauxmetal.test/claimed-by- fauxmetal.test/instance-");
    cluster.kubectl("label nodes --all fauxmetal.test/backend-");
    assert_fired(
        &check(&cluster, &without_journal),
        &["leaked-host", "leaked-node", "orphaned-machine", "shared-host", "unsettled"],
    );

    cluster.fauxmetal("stop");
    assert!(cluster.fauxmetal("timeline machineset/worker").contains(stripped));
    cluster.run("fauxmetal check").fails(2, "is not running");
}

#[test]
fn check_and_timeline_fail_without_a_cluster() {
    let sandbox = Sandbox::new();
    sandbox.run("fauxmetal check").fails(2, "there is no cluster");
    sandbox.run("fauxmetal timeline").fails(2, "there is no cluster");
}
