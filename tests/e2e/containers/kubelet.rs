//! Tests the environment, volumes and isolation that a real container gets, and what the emulated kubelet does for it,
//! such as probes, restarts, hooks and `exec`.

use std::fs;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::{IDLE, SHELL, can_run_containers, inside, start, until_container, until_it_prints, until_ready};
use crate::harness::{Running, Sandbox, TestCluster, eventually, gone, http_client, scenarios};

scenarios! {
    one_pod_at_a_time:
    {
        if !can_run_containers() {
            return;
        }
        let cluster = TestCluster::up(&format!("--masters 0 --workers 1 --spare-hosts 0 {SHELL}")).await;
    }
    a_missing_source_holds_the_pod_until_it_exists(&cluster).await;
    the_container_has_its_settings_and_nothing_else_of_this_machine(&cluster);
    a_link_on_a_stubs_disk_does_not_lead_to_this_machine(&cluster).await;
    volumes_follow_their_sources(&cluster).await;
    exec_and_cp_work_with_input_exit_codes_and_a_terminal(&cluster);
    a_crash_is_backed_off_explained_and_in_the_timeline(&cluster).await;
    a_program_that_cannot_start_says_why(&cluster).await;
    a_bound_image_with_an_invalid_tag_does_not_start(&cluster).await;
    a_job_waits_for_its_sidecar_and_then_stops_it(&cluster).await;
    a_pod_that_is_bound_late_runs_its_init_container(&cluster).await;
    a_rebinding_starts_unfinished_work_anew(&cluster).await;
    probes_decide_readiness_and_restarts(&cluster).await;
    grpc_probes_and_port_forward_reach_the_container(&cluster).await;
    a_deleted_pod_gets_its_hook_sigterm_and_no_more_than_its_grace(&cluster).await;
    binding_again_restarts_and_unbinding_ends_the_process(&cluster).await;
}

async fn a_missing_source_holds_the_pod_until_it_exists(cluster: &TestCluster) {
    let mount = |name: &str, path: &str| json!({"name": name, "mountPath": path});
    let container = json!({
        "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "envFrom": [{"configMapRef": {"name": "settings"}}],
        "args": ["$(COLOUR)"],
        "securityContext": {"runAsUser": 1234, "readOnlyRootFilesystem": true},
        "volumeMounts": [mount("secret", "/etc/secret"), mount("work", "/work"), mount("host", "/host"), mount("own", "/own")],
    });
    let labels = json!([{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]);
    let init = json!({"name": "init", "image": "example.com/shell", "command": ["sh", "-c", "echo prepared >/work/init"], "volumeMounts": [mount("work", "/work")]});
    let volumes = json!([
        {"name": "secret", "secret": {"secretName": "password"}},
        {"name": "work", "emptyDir": {}},
        {"name": "host", "hostPath": {"path": "/"}},
        {"name": "own", "downwardAPI": {"items": labels}},
    ]);
    let script = format!("echo argument $0; {IDLE}");
    start(cluster, "app", &script, container, json!({"initContainers": [init], "volumes": volumes})).await;

    let message = r#"MountVolume.SetUp failed for volume "secret" : secret "password" not found"#;
    assert_eq!(cluster.until_event("app", "FailedMount").await, [message]);
    until_it_prints(cluster, "fauxmetal why pod/openshift-machine-api/app", message).await;
    cluster.run("kubectl create secret generic password --from-literal=key=first").success();
    let held = until_container(cluster, "app", "/state/waiting/reason", "CreateContainerConfigError").await;
    assert_eq!(held["state"]["waiting"]["message"], r#"configmap "settings" not found"#);
    cluster.run("kubectl create configmap settings --from-literal=COLOUR=green").success();
    until_ready(cluster, "app").await;
    until_it_prints(cluster, "oc logs app -c main", "argument green\n").await;
}

fn the_container_has_its_settings_and_nothing_else_of_this_machine(cluster: &TestCluster) {
    let script = format!(
        "echo $(id -u) $(uname -n) $COLOUR $NODE $(cat /work/init /etc/secret/key /proc/1/comm) $(ls /host)
         for file in /new /usr/new /etc/secret/new /host/new /work/new; do touch $file 2>/dev/null && echo wrote $file; done
         test ! -e '{}'",
        cluster.home().display()
    );
    assert_eq!(inside(cluster, "app", &script), "1234 app green worker-0 prepared firstbash\nwrote /work/new\n");
    assert!(!fs::exists("/new").unwrap());
}

async fn a_link_on_a_stubs_disk_does_not_lead_to_this_machine(cluster: &TestCluster) {
    let mounts = || json!({"volumeMounts": [{"name": "host", "mountPath": "/host"}]});
    let on = |path: &str| json!({"restartPolicy": "Never", "volumes": [{"name": "host", "hostPath": {"path": path}}]});
    start(cluster, "linking", "ln -s /tmp /host/link", mounts(), on("/")).await;
    until_container(cluster, "linking", "/state/terminated/exitCode", 0).await;
    start(cluster, "linked", "", mounts(), on("/link")).await;
    let message = r#"MountVolume.SetUp failed for volume "host" : its path leads out of the volume"#;
    until_container(cluster, "linked", "/state/waiting/message", message).await;
}

async fn volumes_follow_their_sources(cluster: &TestCluster) {
    cluster.run(r#"kubectl patch secret password -p '{"stringData":{"key":"second"}}'"#).success();
    cluster.run("kubectl label pod app tier=gold").success();
    until_it_prints(cluster, "kubectl exec app -- cat /own/labels /etc/secret/key", "tier=\"gold\"second").await;
}

fn exec_and_cp_work_with_input_exit_codes_and_a_terminal(cluster: &TestCluster) {
    let exec =
        Running::with_input(&mut cluster.command("oc exec -i app -- sh -c 'rev; echo bad >&2; exit 7'"), "abc\n");
    assert_eq!(exec.finish().fails(7, "bad").stdout, "cba\n");
    assert!(
        cluster
            .run("script -qec 'kubectl exec -it app -c main -- sh -c \"test -t 0 && echo terminal\"' /dev/null")
            .success()
            .contains("terminal")
    );

    let (sent, returned) = (cluster.file("sent"), cluster.file("returned"));
    fs::write(&sent, Vec::from_iter((0..300_000_u32).flat_map(u32::to_le_bytes))).unwrap();
    cluster.oc(&format!("cp '{}' app:/work/file", sent.display()));
    cluster.oc(&format!("cp app:/work/file '{}'", returned.display()));
    assert!(fs::read(sent).unwrap() == fs::read(returned).unwrap());
}

async fn a_crash_is_backed_off_explained_and_in_the_timeline(cluster: &TestCluster) {
    let script =
        "if mkdir /work/once; then echo first run; echo no database >/dev/termination-log; exit 3; fi; echo second run";
    let container = json!({"volumeMounts": [{"name": "work", "mountPath": "/work"}], "readinessProbe": {"exec": {"command": ["false"]}}});
    start(
        cluster,
        "crash",
        &format!("{script}; {IDLE}"),
        container,
        json!({"volumes": [{"name": "work", "emptyDir": {}}]}),
    )
    .await;
    let end = &until_container(cluster, "crash", "/restartCount", 1).await["lastState"]["terminated"];
    assert_eq!((&end["exitCode"], &end["message"]), (&json!(3), &json!("no database\n")));

    until_it_prints(cluster, "kubectl logs crash --tail 1", "second run").await;
    assert_eq!(cluster.oc("logs crash --previous"), "first run\n");
    let why: Value = cluster.run("fauxmetal why pod/openshift-machine-api/crash -o json").json();
    assert_eq!(why["steps"][0]["code"], "ContainerCrashing", "{why}");
    assert!(why["steps"][0]["message"].as_str().unwrap().ends_with("exit code 3 (Error): no database"), "{why}");
    until_it_prints(cluster, "fauxmetal timeline", "restart 1 on Node worker-0").await;
    cluster.run("kubectl delete pod crash").success();
}

async fn a_program_that_cannot_start_says_why(cluster: &TestCluster) {
    let program = cluster.file("broken");
    fs::copy("/bin/true", &program).unwrap();
    fs::write(&program, "#!/no/such/interpreter\n").unwrap();
    cluster.fauxmetal(&format!("image bind broken '{}'", program.display()));
    start(cluster, "broken", "", json!({"image": "broken"}), json!({"restartPolicy": "Never"})).await;
    let status = until_container(cluster, "broken", "/state/terminated/reason", "StartError").await;
    assert!(status["state"]["terminated"]["message"].as_str().unwrap().contains("No such file"), "{status}");
}

async fn a_bound_image_with_an_invalid_tag_does_not_start(cluster: &TestCluster) {
    start(cluster, "misnamed", IDLE, json!({"image": "example.com/shell:-1"}), json!({})).await;
    until_container(cluster, "misnamed", "/state/waiting/reason", "InvalidImageName").await;
    assert!(cluster.until_event("misnamed", "InspectFailed").await[0].ends_with("invalid reference format"));
    cluster.kubectl("delete pod misnamed");
}

async fn a_job_waits_for_its_sidecar_and_then_stops_it(cluster: &TestCluster) {
    let mounts = json!([{"name": "work", "mountPath": "/lib/work"}]);
    let script = "mkdir crashed 2>&- && exit 1; trap 'echo flushed; exit' TERM; touch started; sleep infinity & wait";
    let probe = json!({"exec": {"command": ["test", "-e", "started"]}, "periodSeconds": 1, "failureThreshold": 90, "timeoutSeconds": 60});
    let sidecar = json!({
        "name": "sidecar", "image": "example.com/shell", "restartPolicy": "Always", "command": ["sh", "-c", script],
        "workingDir": "/lib/work", "volumeMounts": mounts, "startupProbe": probe,
    });
    let main = json!({"command": ["/bin/manager", "-c", "test -e /lib/work/started"], "workingDir": "/usr/src/app", "volumeMounts": mounts});
    let spec =
        json!({"restartPolicy": "Never", "initContainers": [sidecar], "volumes": [{"name": "work", "emptyDir": {}}]});
    start(cluster, "job", "", main, spec).await;
    until_it_prints(cluster, "kubectl get pod job -o jsonpath={.status.phase}", "Succeeded").await;
    assert_eq!(cluster.oc("logs job -c sidecar"), "flushed\n");
}

async fn a_pod_that_is_bound_late_runs_its_init_container(cluster: &TestCluster) {
    let mounts = json!([{"name": "work", "mountPath": "/work"}]);
    let init =
        json!({"name": "init", "image": "late", "args": ["-c", "echo prepared >/work/init"], "volumeMounts": mounts});
    let spec = json!({"initContainers": [init], "volumes": [{"name": "work", "emptyDir": {}}]});
    start(cluster, "late", &format!("cat /work/init; {IDLE}"), json!({"image": "late", "volumeMounts": mounts}), spec)
        .await;
    until_ready(cluster, "late").await;
    cluster.fauxmetal("image bind late /bin/bash");
    until_it_prints(cluster, "kubectl logs late -c main", "prepared").await;
}

async fn a_rebinding_starts_unfinished_work_anew(cluster: &TestCluster) {
    start(
        cluster,
        "once",
        IDLE,
        json!({"image": "late"}),
        json!({"restartPolicy": "Never", "terminationGracePeriodSeconds": 2}),
    )
    .await;
    until_ready(cluster, "once").await;
    cluster.fauxmetal("image bind late /bin/bash");
    until_container(cluster, "once", "/restartCount", 1).await;
    until_ready(cluster, "once").await;
}

async fn probes_decide_readiness_and_restarts(cluster: &TestCluster) {
    let container = json!({
        "startupProbe": {"tcpSocket": {"host": "localhost", "port": 80}, "periodSeconds": 1, "failureThreshold": 90},
        "readinessProbe": {"httpGet": {"port": 80, "path": "/ready"}, "periodSeconds": 1, "failureThreshold": 1},
        "livenessProbe": {"exec": {"command": ["test", "!", "-e", "/tmp/dead"]}, "periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 60},
        "lifecycle": {"postStart": {"exec": {"command": ["touch", "/tmp/ready"]}}},
    });
    start(cluster, "web", &format!("python3 -m http.server -d /tmp 80 & {IDLE}"), container, json!({})).await;
    until_ready(cluster, "web").await;
    inside(cluster, "web", "rm /tmp/ready");
    until_it_prints(cluster, "kubectl events --for pod/web", "HTTP probe failed with statuscode: 404").await;
    until_container(cluster, "web", "/ready", false).await;
    inside(cluster, "web", "touch /tmp/dead");
    until_container(cluster, "web", "/restartCount", 1).await;
    until_ready(cluster, "web").await;
    cluster.run("kubectl delete pod web").success();
}

/// The container runs etcd, because that program is already installed and serves gRPC's health protocol.
async fn grpc_probes_and_port_forward_reach_the_container(cluster: &TestCluster) {
    cluster.fauxmetal(&format!("image bind etcd '{}'", Sandbox::control_plane().join("etcd").display()));
    let urls = ["listen", "advertise"].map(|flag| format!("--{flag}-client-urls=http://0.0.0.0:2379"));
    let env = json!([{"name": "ETCD_UNSUPPORTED_ARCH", "value": "arm64"}]);
    let container =
        json!({"image": "etcd", "command": null, "args": urls, "env": env, "readinessProbe": {"grpc": {"port": 2379}}});
    start(cluster, "etcd", "", container, json!({})).await;
    until_ready(cluster, "etcd").await;

    let forward = Running::start(&mut cluster.command("oc port-forward etcd :2379"));
    eventually("the forwarded port answers", async || {
        let said = forward.stdout();
        let address = said.split_whitespace().nth(2).context("it does not listen yet")?;
        ensure!(
            http_client().get(format!("http://{address}/version")).send().await?.text().await?.contains("etcdserver")
        );
        Ok(())
    })
    .await;
    cluster.run("kubectl delete pod etcd").success();
}

async fn a_deleted_pod_gets_its_hook_sigterm_and_no_more_than_its_grace(cluster: &TestCluster) {
    let script =
        "trap 'cat /tmp/hook; echo ignoring SIGTERM' TERM; echo up; while true; do sleep infinity & wait; done";
    let container = json!({"lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", "echo preStop >/tmp/hook"]}}}});
    start(cluster, "stubborn", script, container, json!({"terminationGracePeriodSeconds": 4})).await;
    until_ready(cluster, "stubborn").await;
    let follower = Running::start(&mut cluster.command("oc logs --follow stubborn"));
    eventually("the log is followed", async || follower.stdout().find("up").context("it is empty")).await;

    cluster.run(r#"kubectl patch pod stubborn -p '{"metadata":{"finalizers":["example.com/look"]}}'"#).success();
    let asked_at = jiff::Timestamp::now();
    cluster.oc("adm drain worker-0 --force --pod-selector app=stubborn --skip-wait-for-delete-timeout 1");
    let status = until_container(cluster, "stubborn", "/state/terminated/exitCode", 137).await;
    let ended_at: jiff::Timestamp =
        serde_json::from_value(status["state"]["terminated"]["finishedAt"].clone()).unwrap();
    assert!(ended_at.as_second() >= asked_at.as_second() + 4, "it was killed before its grace period was over");
    assert_eq!(follower.finish().success(), "up\npreStop\nignoring SIGTERM\n");
    cluster.run(r#"kubectl patch pod stubborn -p '{"metadata":{"finalizers":null}}'"#).success();
    gone(&cluster.api::<Pod>(), "stubborn").await;
}

async fn binding_again_restarts_and_unbinding_ends_the_process(cluster: &TestCluster) {
    cluster.fauxmetal("image bind example.com/shell /bin/bash");
    until_container(cluster, "app", "/restartCount", 1).await;
    until_ready(cluster, "app").await;
    let listed: Value = cluster.run("fauxmetal image list -o json").json();
    assert_eq!((&listed[2]["image"], &listed[2]["type"]), (&json!("example.com/shell"), &json!("program")));

    cluster.fauxmetal("image unbind example.com/shell");
    until_container(cluster, "app", "/restartCount", 2).await;
    until_it_prints(cluster, "kubectl logs app", "runs nothing").await;
    cluster.run("fauxmetal image unbind example.com/shell").fails(2, "is not bound");
    cluster.fauxmetal("check");
}
