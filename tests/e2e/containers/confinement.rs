//! A program that is bound to an image name runs within its container's resource limits and its user's permissions. The
//! cases in `tests/corpus/` check the same for real images.

use serde_json::{Value, json};

use super::{
    IDLE, SHELL, can_run_containers, inside, source_file, start, until_container, until_it_prints, until_ready,
};
use crate::harness::{Sandbox, TestCluster, scenarios};

const OPERATOR: &str = "-n hold-operator-system";

scenarios! {
    as_on_openshift:
    {
        if !can_run_containers() {
            return;
        }
        let manager = source_file("examples/operator/manager.py");
        let flags = format!("--masters 0 --workers 1 --spare-hosts 0 {SHELL} --image 'controller={manager}'");
        let cluster = TestCluster::up(&flags).await;
    }
    an_ordinary_user_is_refused_what_is_roots(&cluster).await;
    a_command_has_the_same_rights_and_reaches_the_log(&cluster).await;
    a_container_that_passes_its_memory_limit_is_killed(&cluster).await;
    a_pod_that_overfills_an_empty_dir_is_evicted_even_if_it_exits_at_once(&cluster).await;
    the_writable_layer_has_its_cap(&cluster).await;
    an_ignored_field_is_named(&cluster).await;
    why_names_what_the_example_operator_dies_of(&cluster).await;
}

/// A script that tries to write files, read files and bind ports, and prints each attempt that succeeds.
const ATTEMPTS: &str = r#"
    for file in /new /etc/new /etc/hosts /host/new /tmp/new /work/new; do echo 2>/dev/null >>$file && echo wrote $file; done
    for file in /etc/shadow /secret/key /etc/passwd; do cat $file &>/dev/null && echo read $file; done
    for port in 80 8080; do python3 -c "import socket; socket.socket().bind(('', $port))" 2>/dev/null && echo bound $port; done
    echo $(id -un) $(id -G)"#;
const ALLOWED: &str = "wrote /tmp/new\nwrote /work/new\nread /etc/passwd\nbound 8080\n1000660000 0 7\n";

async fn an_ordinary_user_is_refused_what_is_roots(cluster: &TestCluster) {
    cluster.kubectl("create secret generic private --from-literal=key=value");
    let mounts = ["work", "host", "secret"].map(|name| json!({"name": name, "mountPath": format!("/{name}")}));
    let volumes = json!([
        {"name": "work", "emptyDir": {}},
        {"name": "host", "hostPath": {"path": "/data"}},
        {"name": "secret", "secret": {"secretName": "private", "defaultMode": 0o600}},
    ]);
    let spec = json!({"securityContext": {"runAsUser": 1_000_660_000, "supplementalGroups": [7]}, "volumes": volumes});
    start(cluster, "user", &format!("{ATTEMPTS}; {IDLE}"), json!({"volumeMounts": mounts}), spec).await;
    assert_eq!(until_it_prints(cluster, "kubectl logs user", "1000660000").await, ALLOWED);
}

async fn a_command_has_the_same_rights_and_reaches_the_log(cluster: &TestCluster) {
    until_ready(cluster, "user").await;
    assert_eq!(cluster.pipe(ATTEMPTS, "kubectl exec -i user -- bash").success(), ALLOWED);
    inside(cluster, "user", "echo from a hook >/proc/1/fd/1");
    until_it_prints(cluster, "kubectl logs user", "from a hook").await;
}

async fn a_container_that_passes_its_memory_limit_is_killed(cluster: &TestCluster) {
    let limited = || json!({"resources": {"limits": {"memory": "32Mi"}}});
    for (name, mebibytes, reason, code) in [("greedy", 300, "OOMKilled", 137), ("modest", 4, "Completed", 0)] {
        let script = format!("python3 -c \"b'x' * ({mebibytes} << 20)\"");
        start(cluster, name, &script, limited(), json!({"restartPolicy": "Never"})).await;
        let status = until_container(cluster, name, "/state/terminated/reason", reason).await;
        assert_eq!(status["state"]["terminated"]["exitCode"], code);
    }
}

async fn a_pod_that_overfills_an_empty_dir_is_evicted_even_if_it_exits_at_once(cluster: &TestCluster) {
    let spec = json!({"restartPolicy": "Never", "volumes": [{"name": "work", "emptyDir": {"sizeLimit": "1Mi"}}]});
    let container = json!({"volumeMounts": [{"name": "work", "mountPath": "/work"}]});
    start(cluster, "full", "head -c 2M /dev/zero >/work/file", container, spec).await;
    let ending = "kubectl get pod full -o 'jsonpath={.status.phase} {.status.reason}: {.status.message}'";
    until_it_prints(cluster, ending, r#"Failed Evicted: Usage of EmptyDir volume "work" exceeds the limit "1Mi"."#)
        .await;
}

async fn the_writable_layer_has_its_cap(cluster: &TestCluster) {
    start(cluster, "root", IDLE, json!({"resources": {"limits": {"cpu": "100m"}}}), json!({})).await;
    until_ready(cluster, "root").await;
    cluster.run("kubectl exec root -- fallocate -l 1025M /large").fails(1, "No space left on device");
    assert_eq!(inside(cluster, "root", "echo $(($(stat -fc '%b * %S' /) >> 20))"), "1024\n");
}

async fn an_ignored_field_is_named(cluster: &TestCluster) {
    let (field, instead) = ("resources.limits.cpu", "the container is not throttled");
    assert_eq!(
        cluster.until_event("root", "FieldIgnored").await,
        [format!("{field} is not honoured on a stub Node: {instead}")]
    );
    let pods = ["openshift-machine-api/root"];
    assert_eq!(cluster.status()["ignored"], json!([{"field": field, "instead": instead, "pods": pods}]));
    until_it_prints(cluster, "fauxmetal status", &format!("{field} of pod {}: {instead}", pods[0])).await;
    cluster.kubectl("delete pods --all");
}

async fn why_names_what_the_example_operator_dies_of(cluster: &TestCluster) {
    let deploy = format!("apply --kustomize '{}'", source_file("examples/operator/config/default"));
    let writable_root = json!({"readOnlyRootFilesystem": false});
    for (flaw, code, said) in [
        (
            json!({"resources": {"limits": {"memory": "6Mi"}}}),
            "MemoryLimit",
            "was killed for memory, and its limit is 6Mi",
        ),
        (
            json!({"args": ["--pid-file=/manager.pid"], "securityContext": writable_root}),
            "OrdinaryUser",
            "Permission denied: '/manager.pid'",
        ),
        (
            json!({"args": ["--webhook-port=443"], "ports": [{"containerPort": 443}]}),
            "OrdinaryUser",
            "may not listen on its port 443",
        ),
    ] {
        cluster.kubectl(&deploy);
        let mut container = json!({"name": "manager"});
        json_patch::merge(&mut container, &flaw);
        let spec = json!({"replicas": 1, "strategy": {"type": "Recreate", "rollingUpdate": null}, "template": {"spec": {"containers": [container]}}});
        cluster.kubectl(&format!(
            "{OPERATOR} patch deployment hold-operator-controller-manager -p '{}'",
            json!({"spec": spec})
        ));
        let answer = until_it_prints(cluster, "fauxmetal why -o json", said).await;
        assert_eq!(serde_json::from_str::<Value>(&answer).unwrap()["causes"][0]["code"], code, "{answer}");
        cluster.run("fauxmetal check --settle 20s").fails(1, "");
        cluster.kubectl(&format!("{OPERATOR} delete deployment --all --cascade=foreground"));
    }
}

#[test]
fn a_failed_exec_names_the_images_that_ran_nothing() {
    let pod =
        "kubectl run gone --image busybox:1 && kubectl wait pod gone --for=condition=Ready && kubectl delete pod gone";
    let script = format!("kubectl wait serviceaccount default --for=create && {pod} && exit 3");
    let run =
        Sandbox::new().run(&format!("fauxmetal exec --pace instant --workers 1 --spare-hosts 0 -- sh -c '{script}'"));
    run.fails(
        3,
        "These images ran nothing: busybox:1. If the command relies on what one of them does, bind it with --image.",
    );
}
