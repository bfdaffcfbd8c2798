//! Tests pods that run real programs on stub hosts (hosts that are simulated, and are not VMs).

mod bundles;
mod confinement;
mod crashes;
mod explore;
mod fate;
mod fencing;
mod images;
mod inheritance;
mod kubelet;
mod network;
mod operator;
mod proxy;
mod red_job;
mod snapshots;
mod storage;
mod streams;

use std::{fs, process::Command};

use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::api::PostParams;
use serde_json::{Value, json};

use crate::harness::{Sandbox, TestCluster, has_tools, skip, until, until_it_prints};

/// The flag of `up` that makes the image that [`start`] uses run this machine's bash.
const SHELL: &str = "--image example.com/shell=/bin/bash";
/// The end of a script that runs until SIGTERM.
const IDLE: &str = "trap 'exit 0' TERM; sleep infinity & wait";

/// Whether this machine lets containers run. If not, the test is skipped.
pub fn can_run_containers() -> bool {
    let is_permitted = Command::new("unshare").args(["--user", "--map-root-user", "--net", "true"]).status();
    if !is_permitted.is_ok_and(|status| status.success()) {
        skip("pods that really run", "this machine forbids user namespaces");
        return false;
    }
    has_tools("pods that really run", &["ip", "curl", "python3"], &[])
}

fn source_file(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// Creates a pod, labelled `app=NAME`, whose container runs a script. `container` and `spec` are merged in first.
async fn start(cluster: &TestCluster, name: &str, script: &str, container: Value, spec: Value) {
    until(&cluster.api::<ServiceAccount>(), "default", "exists", |_| true).await;
    let mark = json!([{"name": "TEST_HOME", "value": cluster.home()}]);
    let mut main =
        json!({"name": "main", "image": "example.com/shell:1", "command": ["sh", "-c", script], "env": mark});
    json_patch::merge(&mut main, &container);
    let mut pod = json!({"metadata": {"name": name, "labels": {"app": name}}, "spec": {"containers": [main]}});
    json_patch::merge(&mut pod["spec"], &spec);
    cluster.api::<Pod>().create(&PostParams::default(), &serde_json::from_value(pod).unwrap()).await.unwrap();
}

/// Waits until the status of a pod's first container has this value at a JSON pointer, and gives that status.
async fn until_container(cluster: &TestCluster, pod: &str, pointer: &str, value: impl Into<Value>) -> Value {
    let (value, container) = (value.into(), |pod: &Pod| json!(pod.status)["containerStatuses"][0].clone());
    let what = format!("has {pointer} = {value}");
    container(&until(&cluster.api(), pod, &what, |pod| container(pod).pointer(pointer) == Some(&value)).await)
}

async fn until_ready(cluster: &TestCluster, pod: &str) {
    until_container(cluster, pod, "/ready", true).await;
}

/// Runs a script in a pod, and gives its stdout.
#[track_caller]
fn inside(cluster: &TestCluster, pod: &str, script: &str) -> String {
    cluster.run(&format!("kubectl exec {pod} -c main -- sh -c {}", shlex::try_quote(script).unwrap())).success()
}

/// The network namespace of each process that a pod from [`start`] has.
fn container_processes(sandbox: &Sandbox) -> Vec<String> {
    let mark = format!("TEST_HOME={}\0", sandbox.home().display());
    let all = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let ours = all.filter(|process| fs::read_to_string(process.join("environ")).is_ok_and(|it| it.contains(&mark)));
    ours.filter_map(|process| Some(process.join("ns/net").read_link().ok()?.display().to_string())).collect()
}
