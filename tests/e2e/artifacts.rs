//! The artifacts that `exec` saves: a dump of the cluster's objects, together with the journal of their history.

use std::{fs, path::Path};

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::{
    harness::{Run, Sandbox, zip_folder},
    lifecycle::{EMPTY, until_nothing_is_left},
};

/// A script that leaves four problems in the cluster: a forced deletion that only the journal still records, a Machine
/// that a hook blocks, a Service whose certificate Secret's name is taken, and a webhook that cannot answer.
const LEAVE_TROUBLE: &str = r#"
    kubectl config set-context --current --namespace openshift-machine-api
    set -- $(kubectl get machines -o name)
    for machine in $1 $2; do
        kubectl patch $machine --type merge -p '{"spec": {"lifecycleHooks": {"preDrain": [{"name": "backup", "owner": "storage"}]}}}'
    done
    kubectl annotate $1 fauxmetal.test/deletion-deadline=1s
    kubectl delete $1
    kubectl delete $2 --wait=false
    echo $1 $2 >machines

    kubectl create secret generic taken -n default --from-literal=key=swordfish
    kubectl create service clusterip operator -n default --tcp 443
    kubectl annotate service operator -n default service.beta.openshift.io/serving-cert-secret-name=taken
    kubectl create deployment operator -n default --image operator
    kubectl create -f - <<END
{"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "operator"},
 "webhooks": [{"name": "a.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None",
               "clientConfig": {"service": {"namespace": "default", "name": "operator"}}}]}
END
    kubectl wait deployment operator -n default --for condition=Available --timeout 2m
"#;

/// Runs a command that reports in JSON, whatever its verdict.
fn report(sandbox: &Sandbox, command: &str) -> Value {
    let run = Run::of(sandbox.command(&format!("fauxmetal {command} -o json")).current_dir(sandbox.file("")));
    assert_eq!(run.stderr, "", "{run:?}");
    serde_json::from_str(&run.stdout).unwrap()
}

/// Returns what `why`, `status`, `check` and `timeline` report, without the fields that depend on when they were run or
/// on whether they read a live cluster or artifacts.
fn reports(sandbox: &Sandbox, machine: &str, source: &str) -> Value {
    let [survey, why, status, mut check, timeline] =
        ["why", &format!("why {machine}"), "status", "check --settle 0", "timeline"]
            .map(|command| report(sandbox, &format!("{command} {source}")));
    for finding in check["findings"].as_array_mut().unwrap() {
        *finding = json!([finding["rule"], finding["objects"], finding["severity"], finding["why"].is_string()]);
    }
    let status = ["machines", "hosts", "nodes", "faults", "waiting", "crashing", "warnings"].map(|part| &status[part]);
    json!({"survey": survey, "steps": why["steps"], "status": status, "check": check, "timeline": timeline})
}

fn assert_holds_no_secret(artifacts: &Path) {
    for file in WalkDir::new(artifacts).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let text = String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned();
        let leak = ["swordfish", "c3dvcmRmaXNo", "PRIVATE KEY"].into_iter().find(|secret| text.contains(secret));
        assert_eq!(leak, None, "{}", file.path().display());
    }
}

#[test]
fn the_folder_and_its_zip_tell_what_the_cluster_tells() {
    let sandbox = Sandbox::new();
    let flags = "--masters 0 --workers 2 --spare-hosts 2 --pace instant --strict --settle 3s --keep --name fauxmetal";
    let mut exec = sandbox.command(&format!("fauxmetal exec {flags} --artifacts out -- bash -euc"));
    let run = Run::of(exec.arg(LEAVE_TROUBLE).current_dir(sandbox.file("")));
    run.fails(1, "\nWaiting\n  Cause: ")
        .fails(1, "These images ran nothing: operator.")
        .fails(1, "\nThe check failed.\n");
    let machines = fs::read_to_string(sandbox.file("machines")).unwrap();
    let [gone, held] = [0, 1].map(|it| machines.split_whitespace().nth(it).unwrap().split_once('/').unwrap().1);

    let live = reports(&sandbox, held, "");
    for told in ["forced-deletion", "placed by kubectl-patch", "was not made for this Service", "cannot answer"] {
        assert!(live.to_string().contains(told), "{told} is not in {live:#}");
    }
    sandbox.run("fauxmetal down").success();

    zip_folder(&sandbox.file("out"), "", &sandbox.file("flat.zip"));
    zip_folder(&sandbox.file("out"), "fauxmetal/out/", &sandbox.file("deep.ZIP"));
    for dump in ["out", "flat.zip", "deep.ZIP"] {
        assert_eq!(reports(&sandbox, held, &format!("--from {dump}")), live, "{dump}");
    }
    let hint = format!("`fauxmetal timeline machine/{gone} --from flat.zip` tells how");
    Run::of(sandbox.command(&format!("fauxmetal why {gone} --from flat.zip")).current_dir(sandbox.file("")))
        .fails(2, &hint);
    assert_holds_no_secret(&sandbox.file("out"));
}

/// Manifests whose last object the API server refuses. The kind `Widget` can be read only in its storage version, since
/// its conversion webhook has no Service.
const MANIFESTS: &str = r#"
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  scope: Cluster
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: gone}}}}
  versions:
    - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
    - {name: v1, served: true, storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: v1
kind: Secret
metadata: {name: token, namespace: default, annotations: {kubectl.kubernetes.io/last-applied-configuration: swordfish}}
stringData: {key: swordfish}
---
apiVersion: example.com/v1alpha1
kind: Widget
metadata: {name: mine, annotations: {kubectl.kubernetes.io/last-applied-configuration: swordfish}}
spec: {colour: green, template: {kind: Secret, stringData: {key: swordfish}}}
---
apiVersion: v1
kind: Service
metadata: {name: refused, namespace: default}
spec: {prots: []}
"#;

#[tokio::test]
async fn a_failed_set_up_leaves_its_evidence_even_if_nobody_has_asked() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.file("mine.yaml"), MANIFESTS).unwrap();
    let apply = format!("--apply '{}'", sandbox.file("mine.yaml").display());
    let run = sandbox.run(&format!("fauxmetal exec --name fauxmetal {EMPTY} {apply} -- true"));
    let artifacts = sandbox.home().join("failed/fauxmetal");
    run.fails(2, "prots").fails(2, &format!("`fauxmetal why --from {}`", artifacts.display()));
    assert!(!run.stderr.contains("warning"), "{run:?}");
    until_nothing_is_left(&sandbox).await;

    let read = |file| fs::read_to_string(artifacts.join(file)).unwrap();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&read("objects.yaml")).unwrap();
    assert_eq!(objects.iter().find(|object| object["kind"] == "Widget").unwrap()["spec"]["colour"], "green");
    assert!(read("summary.txt").contains("prots"));
    assert_holds_no_secret(&artifacts);

    let kept = sandbox.run(&format!("fauxmetal exec --keep --name fauxmetal {EMPTY} {apply} -- true"));
    kept.fails(2, "prots").fails(2, "Cluster fauxmetal is kept");
    assert!(sandbox.run("fauxmetal kubectl -- get crds -o name").success().contains("widgets.example.com"));
    sandbox.run("fauxmetal down").success();

    // A control plane that does not start leaves its logs.
    let broken = "--apiserver-arg=--audit-policy-file=/nonexistent";
    sandbox.run(&format!("fauxmetal exec --name fauxmetal {broken} -- true")).fails(2, "Not running\n  kube-apiserver");
    assert!(read("logs/kube-apiserver.log").contains("/nonexistent") && !artifacts.join("journal.jsonl").exists());
    sandbox.run(&format!("fauxmetal why --from '{}'", artifacts.display())).fails(2, "API server gave no objects");
    until_nothing_is_left(&sandbox).await;
}

/// The fixture holds the artifacts that the release at commit 70d6aac saved, without their logs. In that cluster, a
/// fault blocked the deletion of the only Machine.
#[test]
fn the_artifacts_of_70d6aac_are_read() {
    let sandbox = Sandbox::new();
    let from = format!("--from '{}/tests/fixtures/artifacts-70d6aac.zip'", env!("CARGO_MANIFEST_DIR"));
    let run = |command: &str| sandbox.run(&format!("fauxmetal {command} {from}"));
    assert!(run("why").success().contains("deprovision-hang"));
    assert_eq!(run("status -o json").json::<Value>()["machines"]["Deleting"], 1);
    assert!(run("timeline").success().contains("Deleting"));
    let check = run("check");
    check.fails(1, "it does not say when it was made");
    assert!(check.stdout.contains("stuck-deleting") && !check.stdout.contains("no journal"), "{check:?}");
}
