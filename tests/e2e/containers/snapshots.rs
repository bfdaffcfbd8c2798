//! What a restore does to pods that really run, and to their data.

use std::fs;

use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use serde_json::json;

use super::{IDLE, SHELL, can_run_containers, container_processes, inside, source_file, start, until_ready};
use crate::harness::{Recorder, TestCluster, scenarios, until_it_prints};

const OPERATOR: &str = "kubectl -n hold-operator-system";

scenarios! {
    bound_pods_start_anew:
    {
        if !can_run_containers() {
            return;
        }
        let cluster = TestCluster::up("--masters 0 --spare-hosts 0 --storage").await;
        fs::copy("/bin/bash", cluster.file("shell")).unwrap();
        cluster.fauxmetal(&format!("image bind example.com/shell '{}'", cluster.file("shell").display()));
        cluster.fauxmetal(&format!("image bind controller '{}'", source_file("examples/operator/manager.py")));
        cluster.kubectl(&format!("apply -k '{}'", source_file("examples/operator/config/default")));
        start_with_volumes(&cluster).await;
        until_it_prints(&cluster, &format!("{OPERATOR} logs -l control-plane"), "leading").await;
        cluster.fauxmetal(&format!("snapshot save clean --output '{}'", cluster.file("clean").display()));
    }
    files_come_back_and_processes_forget(&cluster).await;
    deleted_volumes_and_bindings_come_back(&cluster).await;
    the_operator_answers_at_once_and_its_lease_is_free(&cluster).await;
    a_file_needs_its_programs(&cluster).await;
}

/// The pod has `restartPolicy: Never`, so it would end as `Failed` if the kubelet took a restore for the loss of its
/// container.
async fn start_with_volumes(cluster: &TestCluster) {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    cluster.apply(
        &json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim})
            .to_string(),
    );
    let volumes =
        json!([{"name": "claim", "persistentVolumeClaim": {"claimName": "data"}}, {"name": "empty", "emptyDir": {}}]);
    let mounts = ["claim", "empty"].map(|name| json!({"name": name, "mountPath": format!("/data/{name}")}));
    let container = json!({"workingDir": "/data", "volumeMounts": mounts});
    start(cluster, "app", IDLE, container, json!({"restartPolicy": "Never", "volumes": volumes})).await;
    until_ready(cluster, "app").await;
    inside(cluster, "app", "echo saved | tee claim/file empty/file; touch /dev/shm/memory");
}

async fn assert_app_is_as_saved(cluster: &TestCluster) {
    assert_eq!(inside(cluster, "app", "grep . */*; ls /dev/shm"), "claim/file:saved\nempty/file:saved\n");
    let status = json!(cluster.api::<Pod>().get("app").await.unwrap().status)["containerStatuses"][0].take();
    assert_eq!([&status["ready"], &status["restartCount"]], [&json!(true), &json!(0)]);
    cluster.fauxmetal("check");
}

async fn files_come_back_and_processes_forget(cluster: &TestCluster) {
    let processes = container_processes(cluster).len();
    inside(cluster, "app", "echo later | tee claim/file claim/new; rm empty/file");
    cluster.restore("clean");
    assert_app_is_as_saved(cluster).await;
    assert_eq!(container_processes(cluster).len(), processes);
}

async fn deleted_volumes_and_bindings_come_back(cluster: &TestCluster) {
    cluster.kubectl("delete pod/app pvc/data");
    cluster.kubectl("delete pv --all");
    cluster.fauxmetal("image unbind example.com/shell");
    cluster.kill("emulator").await;
    cluster.restore("clean");
    assert_app_is_as_saved(cluster).await;
}

async fn the_operator_answers_at_once_and_its_lease_is_free(cluster: &TestCluster) {
    let leases = Recorder::start(cluster.all::<Lease>()).await;
    cluster.restore("clean");
    let hold = "{apiVersion: example.com/v1, kind: MachineHold, metadata: {name: a}, spec: {machine: a, reason: ''}}";
    cluster.try_apply(hold).fails(1, "a hold must give its reason");
    leases.until("hold-operator", "is free", |seen| json!(seen.object.spec)["holderIdentity"] == "").await;
}

async fn a_file_needs_its_programs(first: &TestCluster) {
    first.fauxmetal("down");
    fs::remove_file(first.file("shell")).unwrap();
    let refused = first.run(&format!("fauxmetal up --from-snapshot '{}'", first.file("clean").display()));
    refused.fails(2, "which is missing here; add --image example.com/shell=PATH");

    let second = TestCluster::from_snapshot(&first.file("clean"), SHELL).await;
    second.restore("clean");
    assert_app_is_as_saved(&second).await;
}
