//! What daemons, containers and commands inherit from whoever starts them.

use std::{fs, path::Path};

use fauxmetal::{Cluster, Pace};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::LogParams};
use rustix::io::{FdFlags, fcntl_setfd};
use serde_json::json;

use super::{IDLE, SHELL, can_run_containers, inside, start, until_container, until_ready};
use crate::harness::{Run, Running, Sandbox, TestCluster, eventually, scenarios, until};

const SMALL: &str = "--pace instant --masters 0 --workers 1 --spare-hosts 0";
const DAEMONS: [&str; 5] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "emulator"];
const NONE: &str = "0000000000000000";
const ONLY_KILL: &str = "0000000000000020";

scenarios! {
    an_untidy_caller:
    {
        if !can_run_containers() {
            return;
        }
        let sandbox = Sandbox::new();
        fs::write(sandbox.file("held"), "the caller's\n").unwrap();
        run_untidily(&sandbox, &format!("fauxmetal up {SMALL} {SHELL}"));
        let cluster = TestCluster::up_in(sandbox, SMALL).await;
    }
    the_daemons_have_nothing_of_the_caller(&cluster);
    a_container_and_its_commands_have_nothing_of_the_caller(&cluster).await;
    a_command_has_its_containers_privileges(&cluster).await;
    variables_reach_only_the_containers_programs(&cluster).await;
    a_nul_in_a_variable_is_refused(&cluster).await;
    kubectl_keeps_the_callers_descriptors(&cluster);
}

/// Runs a command from a shell with state that a child could inherit: a locked file as descriptor 9, a variable, the
/// umask 077, an ignored signal and a blocked one.
fn run_untidily(sandbox: &Sandbox, command: &str) -> String {
    let caller = "exec 9<\"$0\"; flock 9; umask 077; exec env --ignore-signal=HUP --block-signal=USR2 CALLER=yes";
    Run::of(sandbox.command("sh -c").arg(format!("{caller} {command}")).arg(sandbox.file("held"))).success()
}

/// The value of one line in a process's `status` file.
fn field<'a>(status: &'a str, name: &str) -> &'a str {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(":\t")).unwrap()
}

fn the_daemons_have_nothing_of_the_caller(cluster: &TestCluster) {
    fs::File::open(cluster.file("held")).unwrap().try_lock().expect("a daemon holds the caller's lock");
    for daemon in DAEMONS {
        let pid = cluster.pid(daemon).unwrap().as_raw_nonzero().to_string();
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        assert_eq!([field(&status, "NSsid"), field(&status, "Umask")], [pid.as_str(), "0022"], "{daemon}");
        let ignores_hangups = u64::from_str_radix(field(&status, "SigIgn"), 16).unwrap() & 1 != 0;
        assert!(!ignores_hangups, "{daemon}");
    }
}

async fn a_container_and_its_commands_have_nothing_of_the_caller(cluster: &TestCluster) {
    let container = json!({"workingDir": "/work", "securityContext": {"runAsUser": 0}});
    start(cluster, "root", "exec sleep infinity", container, json!({})).await;
    until_ready(cluster, "root").await;
    for process in ["1", "self"] {
        let status = cluster.kubectl(&format!("exec root -- cat /proc/{process}/status"));
        assert_eq!(["SigIgn", "SigBlk", "Umask"].map(|name| field(&status, name)), [NONE, NONE, "0022"], "{process}");
    }
    let script = "ls /proc/1/fd; ls /proc/$$/fd; readlink /proc/1/fd/0 /proc/$$/fd/0; pwd; echo ${CALLER-unset}";
    let seen = inside(cluster, "root", script).split_whitespace().join(" ");
    assert_eq!(seen, "0 1 2 0 1 2 /dev/null /dev/null /work unset");
}

async fn a_command_has_its_containers_privileges(cluster: &TestCluster) {
    let record = |name: &str| json!({"exec": {"command": ["sh", "-c", format!("cat /proc/self/status >/tmp/{name}.new; mv /tmp/{name}.new /tmp/{name}")]}, "timeoutSeconds": 60});
    let container = json!({
        "securityContext": {"runAsUser": 0, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"], "add": ["KILL"]}},
        "readinessProbe": record("probe"),
        "lifecycle": {"postStart": {"exec": record("hook")["exec"]}},
    });
    start(cluster, "probed", IDLE, container, json!({})).await;
    until_ready(cluster, "probed").await;
    for file in ["/proc/1/status", "/proc/self/status", "/tmp/probe", "/tmp/hook"] {
        let status = cluster.kubectl(&format!("exec probed -- cat {file}"));
        let privileges = ["Uid", "CapPrm", "CapEff", "CapInh", "CapAmb", "NoNewPrivs"].map(|name| field(&status, name));
        assert_eq!(privileges, ["0\t0\t0\t0", ONLY_KILL, ONLY_KILL, NONE, NONE, "1"], "{file}");
    }
    cluster.kubectl("delete pod probed");
}

/// With `LD_DEBUG` and `LD_DEBUG_OUTPUT` set, the dynamic loader writes a trace file for each program that starts. The
/// trace folder has the same path inside and outside the container, so a file in the outer one would show that a
/// program outside the container had the variables.
async fn variables_reach_only_the_containers_programs(cluster: &TestCluster) {
    let (traces, secret) = (cluster.file("traces"), uuid::Uuid::new_v4().to_string());
    fs::create_dir(&traces).unwrap();
    cluster.kubectl(&format!("create secret generic password --from-literal=PASSWORD={secret}"));
    let check = json!({"command": ["sh", "-c", "test -n \"$PASSWORD\""]});
    let container = json!({
        "env": [{"name": "LD_DEBUG", "value": "libs"}, {"name": "LD_DEBUG_OUTPUT", "value": traces.join("trace")}],
        "envFrom": [{"secretRef": {"name": "password"}}],
        "volumeMounts": [{"name": "traces", "mountPath": traces, "subPathExpr": "$(PASSWORD)"}],
        "readinessProbe": {"exec": check, "timeoutSeconds": 60},
        "lifecycle": {"postStart": {"exec": check}},
    });
    start(cluster, "traced", IDLE, container, json!({"volumes": [{"name": "traces", "emptyDir": {}}]})).await;
    until_ready(cluster, "traced").await;
    let script = "test -s $LD_DEBUG_OUTPUT.1 -a -s $LD_DEBUG_OUTPUT.$$ && echo $PASSWORD; sleep infinity";
    let exec = Running::start(cluster.command("kubectl exec traced -- sh -c").arg(script));
    eventually("the command has the variables", async || {
        anyhow::ensure!(exec.stdout().trim() == secret, "it printed {:?} and {:?}", exec.stdout(), exec.stderr());
        Ok(())
    })
    .await;

    assert_eq!(fs::read_dir(&traces).unwrap().count(), 0, "a program of this machine had the variables");
    let command_lines = fs::read_dir("/proc").unwrap().flatten().flat_map(|it| fs::read(it.path().join("cmdline")));
    let shown = command_lines.map(|line| String::from_utf8_lossy(&line).into_owned()).find(|it| it.contains(&secret));
    assert_eq!(shown, None);
}

/// The kernel would treat the NUL byte as the end of the value.
async fn a_nul_in_a_variable_is_refused(cluster: &TestCluster) {
    let container = json!({"env": [{"name": "TEXT", "value": "a\0b"}]});
    start(cluster, "nul", "", container, json!({"restartPolicy": "Never"})).await;
    let message = "a path or a variable of the container holds a NUL byte";
    until_container(cluster, "nul", "/state/terminated/message", message).await;
}

fn kubectl_keeps_the_callers_descriptors(cluster: &TestCluster) {
    let command = "fauxmetal kubectl create configmap held --from-file=text=/dev/fd/9 -o jsonpath={.data.text}";
    assert_eq!(run_untidily(cluster, command), "the caller's\n");
}

#[test]
fn the_command_of_exec_keeps_what_a_shell_would_give_it() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.file("held"), "the caller's\n").unwrap();
    let command = format!("fauxmetal exec {SMALL} -- sh -c 'cat <&9; umask; echo $CALLER'");
    assert_eq!(run_untidily(&sandbox, &command), "the caller's\n0077\nyes\n");
}

#[tokio::test]
async fn no_descriptor_of_a_test_reaches_the_processes_of_its_handle() {
    if !can_run_containers() {
        return;
    }
    Sandbox::control_plane();
    let held = tempfile::NamedTempFile::new().unwrap();
    fcntl_setfd(&held, FdFlags::empty()).unwrap();
    let builder = Cluster::builder().masters(0).workers(1).spare_hosts(0).pace(Pace::Instant);
    let cluster = builder.image("shell", "/bin/sh").start().await.unwrap();

    for daemon in DAEMONS.into_iter().filter(|daemon| *daemon != "emulator") {
        let pid = fs::read_to_string(cluster.kubeconfig().with_file_name(format!("{daemon}.pid"))).unwrap();
        let descriptors = Path::new("/proc").join(pid.trim()).join("fd").read_dir().unwrap();
        assert!(descriptors.flatten().flat_map(|it| it.path().read_link()).all(|file| file != held.path()), "{daemon}");
    }
    let main = json!({"name": "main", "image": "shell", "args": ["-c", "ls /proc/1/fd; exit"]});
    let pod = json!({"metadata": {"name": "app"}, "spec": {"restartPolicy": "Never", "containers": [main]}});
    let pods = Api::<Pod>::default_namespaced(cluster.client());
    pods.create(&Default::default(), &serde_json::from_value(pod).unwrap()).await.unwrap();
    until(&pods, "app", "has succeeded", |pod| json!(pod.status)["phase"] == "Succeeded").await;
    assert_eq!(pods.logs("app", &LogParams::default()).await.unwrap(), "0\n1\n2\n");
}
