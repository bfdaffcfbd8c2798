//! Tests that a cluster has the kinds and objects, and supports the `oc` commands, that the tables of
//! `docs/reference/compatibility.md` list. Also tests the etcd guard pods and `up --apply`.

use std::fs;

use anyhow::ensure;
use itertools::Itertools;
use serde_json::json;

use crate::{
    harness::{Run, Sandbox, TestCluster, eventually, scenarios},
    manual::the_commands_of_the_glossary_and_of_troubleshooting_work,
};

const PAGE: &str = include_str!("../../docs/reference/compatibility.md");

/// The rows of the table under a heading, without the backticks.
fn table<const N: usize>(heading: &str) -> Vec<[&'static str; N]> {
    let section = PAGE.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let rows = section.lines().filter(|line| line.starts_with('|')).skip(2);
    let cells = |row: &'static str| row[1..row.len() - 1].split('|').map(|cell| cell.trim().trim_matches('`'));
    let rows = rows.map(|row| cells(row).collect_array().unwrap()).collect_vec();
    assert!(!rows.is_empty(), "{heading} has no table");
    rows
}

scenarios! {
    a_cluster_is_as_compatible_as_the_manual_says:
    { let cluster = TestCluster::up("--masters 3").await; }
    every_master_is_guarded_when_up_returns(&cluster);
    the_kinds_are_as_listed(&cluster);
    the_objects_are_as_listed(&cluster);
    a_drained_master_holds_the_next_until_it_is_uncordoned(&cluster);
    a_webhook_on_stubs_is_warned_of(&cluster).await;
    inspecting_the_machine_api_collects_machines_and_hosts(&cluster);
    the_commands_do_as_listed(&cluster);
    the_commands_of_the_glossary_and_of_troubleshooting_work(&cluster);
}

fn the_objects_are_as_listed(cluster: &TestCluster) {
    for [object, _] in table("Objects") {
        cluster.oc(&format!("get {object}"));
    }
    let features = "'jsonpath={.status.featureGates[0].version} {.status.featureGates[0].disabled[*].name}'";
    assert_eq!(cluster.oc(&format!("get featuregate cluster -o {features}")), "4.21.0 MachineAPIMigration");
}

fn the_commands_do_as_listed(cluster: &TestCluster) {
    if !cluster.has_oc_for("the table of oc's commands") {
        return;
    }
    let surprises = table("Commands").into_iter().filter_map(|[command, works, prints]| {
        let run = Run::of(cluster.command(command).current_dir(cluster.file("")));
        let worked = if run.code == Some(0) { "yes" } else { "no" };
        let printed = run.stdout.contains(prints) || run.stderr.contains(prints);
        (worked != works || !printed).then_some(run)
    });
    let surprises = surprises.collect_vec();
    assert!(surprises.is_empty(), "{surprises:#?}");
}

fn inspecting_the_machine_api_collects_machines_and_hosts(cluster: &TestCluster) {
    let folder = cluster.file("inspected");
    cluster.oc(&format!("adm inspect co/machine-api --dest-dir '{}'", folder.display()));
    for file in ["machine.openshift.io/machines/master-0.yaml", "metal3.io/baremetalhosts/worker-0.yaml"] {
        assert!(folder.join("namespaces/openshift-machine-api").join(file).is_file(), "{file}");
    }
}

fn the_kinds_are_as_listed(cluster: &TestCluster) {
    let served = cluster.oc("api-resources -o name");
    let rows = table("Kinds");
    for [kind, state, _] in &rows {
        assert_eq!(served.lines().contains(kind), *state != "absent", "{kind}");
    }
    for crd in cluster.oc("get crds -o jsonpath={.items[*].metadata.name}").split(' ') {
        assert!(rows.iter().any(|[kind, ..]| *kind == crd), "docs/reference/compatibility.md does not list {crd}");
    }
}

fn guarded_nodes(cluster: &TestCluster) -> String {
    let running = "get pods -n openshift-etcd --field-selector status.phase=Running";
    cluster.oc(&format!("{running} -o jsonpath={{..nodeName}}")).split(' ').sorted().join(" ")
}

fn every_master_is_guarded_when_up_returns(cluster: &TestCluster) {
    assert_eq!(guarded_nodes(cluster), "master-0 master-1 master-2");
    assert_eq!(cluster.oc("get pdb -n openshift-etcd -o jsonpath={..disruptionsAllowed}"), "1");
}

fn a_drained_master_holds_the_next_until_it_is_uncordoned(cluster: &TestCluster) {
    cluster.run("oc adm drain master-0").fails(1, "cannot delete Pods that declare no controller");
    cluster.oc("adm drain master-0 --force");
    assert_eq!(guarded_nodes(cluster), "master-1 master-2");
    cluster.run("oc adm drain master-1 --force --timeout=3s").fails(1, "would violate the pod's disruption budget");

    cluster.oc("adm uncordon master-0");
    cluster.oc("adm drain master-1 --force");
    assert_eq!(guarded_nodes(cluster), "master-0 master-2");
    cluster.oc("adm uncordon master-1");
}

async fn a_webhook_on_stubs_is_warned_of(cluster: &TestCluster) {
    let webhook = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "operator"},
        // The webhook has no `rules`, so the API server never calls it.
        "webhooks": [{
            "name": "check.example.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"service": {"namespace": "default", "name": "operator"}},
        }],
    });
    cluster.apply(&webhook.to_string());
    assert_eq!(cluster.status()["warnings"], json!([]));
    cluster.oc("-n default create deployment operator --image operator");
    cluster.oc("-n default create service clusterip operator --tcp 443");
    eventually("status warns", async || {
        let warnings = cluster.status()["warnings"].to_string();
        ensure!(warnings.contains("check.example.test cannot answer: the pods of Service default/operator"));
        Ok(())
    })
    .await;

    let mut eleven = webhook.clone();
    eleven["webhooks"] = (0..11).map(|_| webhook["webhooks"][0].clone()).collect();
    (1..11).for_each(|number| eleven["webhooks"][number]["name"] = format!("check{number}.example.test").into());
    cluster.apply(&eleven.to_string());
    let status = cluster.status();
    let [warning] = &status["warnings"].as_array().unwrap()[..] else { panic!("{status:#}") };
    assert!(warning.as_str().unwrap().starts_with("the webhooks check.example.test and 10 more cannot answer"));
}

const NEEDS_THE_OTHER_FILE: &str = "
apiVersion: example.test/v1
kind: Widget
metadata: {name: first, namespace: shop}
size: 1
---
---
apiVersion: v1
kind: Pod
metadata: {name: bare, namespace: shop}
spec: {containers: [{name: main, image: none}]}
";

#[tokio::test]
async fn up_applies_manifests() {
    let sandbox = Sandbox::new();
    let folder = sandbox.file("manifests");
    fs::create_dir(&folder).unwrap();
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"size": {"type": "integer"}}}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.test"},
        "spec": {
            "group": "example.test",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "uid": "old"}});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [definition, namespace]});
    fs::write(folder.join("a.YAML"), format!("\u{feff}{}", NEEDS_THE_OTHER_FILE.replace('\n', "\r\n"))).unwrap();
    fs::write(folder.join("b.json"), list.to_string()).unwrap();

    let broken = sandbox.file("broken.yaml");
    fs::write(&broken, "kind: [").unwrap();
    let apply_broken = format!("fauxmetal up --apply {}", broken.display());
    sandbox.run(&apply_broken).fails(2, "cannot read").fails(2, "broken.yaml");
    assert!(!sandbox.home().exists(), "nothing was started");

    let apply = format!("--apply {}", folder.display());
    let cluster = TestCluster::up_in(sandbox, &apply).await;
    let size = || cluster.oc("-n shop get widget first -o jsonpath={.size}");
    assert_eq!(size(), "1");
    cluster.oc("-n shop get pod bare");

    cluster.oc(r#"-n shop patch widget first --type merge -p '{"size": 2}'"#);
    cluster.restart();
    assert_eq!((size().as_str(), &cluster.status()["applied"]), ("2", &json!([folder])));
    cluster.fauxmetal(&format!("up {apply}"));
    assert_eq!(size(), "1");

    for (manifest, message) in [
        ("{apiVersion: example.test/v1, kind: Gadget, metadata: {name: x}}", "no kind Gadget in example.test/v1"),
        ("{apiVersion: example.test/v2, kind: Widget, metadata: {name: x}}", "no kind Widget in example.test/v2"),
        ("{apiVersion: example.test/v1, kind: Widget, metadata: {name: x}, sise: 1}", "sise"),
        ("{apiVersion: v1, kind: Secret, metadata: {name: x, namespace: nowhere}}", "\"nowhere\" not found"),
    ] {
        fs::write(&broken, manifest).unwrap();
        cluster.run(&apply_broken).fails(2, &format!("x from {}", broken.display())).fails(2, message);
    }
    assert_eq!(size(), "1", "the cluster is still there");

    let kinds = [("v1", "ConfigMap"), ("a.test/v1", "Gadget"), ("b.test/v1", "Gizmo")];
    let objects =
        kinds.map(|(version, kind)| format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: x}}}}"));
    fs::write(&broken, objects.join("\n---\n")).unwrap();
    cluster.run(&apply_broken).fails(2, "no kind Gadget").fails(2, "no kind Gizmo").fails(2, "--skip-missing-kinds");
    cluster.run("kubectl -n default get configmap x").fails(1, "NotFound");
    cluster.run(&format!("{apply_broken} --skip-missing-kinds")).fails(0, "no kind Gizmo");
    cluster.kubectl("-n default get configmap x");
}
