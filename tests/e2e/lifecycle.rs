//! Creating, stopping, restarting and removing clusters, and the commands around that.

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    net::TcpListener,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::ensure;
use fauxmetal::api::{ClusterOperator, HostState, Infrastructure, Phase};
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{Recorder, Run, Running, Sandbox, TestCluster, eventually, gone, scenarios, until};

/// A control plane and an emulator, with nothing to emulate.
pub const EMPTY: &str = "--masters 0 --workers 0 --spare-hosts 0";

scenarios! {
    a_cluster_is_installed_private_and_survives_crashes:
    {
        let sandbox = Sandbox::new();
        drop(hanging_up(&sandbox).await);
        let cluster = TestCluster::up_in(sandbox, "--masters 3 --spare-hosts 10 --seed 7 --delay boot=1ms").await;
    }
    the_processes_of_a_killed_up_are_gone_after_the_next(&cluster);
    status_and_kubectl_list_its_machines_and_hosts(&cluster).await;
    it_looks_like_openshift(&cluster).await;
    anonymous_requests_are_refused(&cluster);
    a_service_account_gets_only_what_it_is_granted(&cluster);
    only_its_owner_can_reach_its_files_and_etcd(&cluster);
    hosts_can_be_added(&cluster).await;
    a_bad_host_leaves_nothing_behind(&cluster);
    a_proxy_is_not_used_for_loopback(&cluster);
    stop_and_up_bring_back_the_same_objects(&cluster).await;
    up_starts_only_what_is_dead(&cluster).await;
    up_replaces_a_process_that_was_still_dying(&cluster).await;
    settings_may_change_but_not_the_shape(&cluster).await;
    arguments_that_do_not_work_are_taken_back(&cluster);
    up_leaves_the_users_changes_alone(&cluster).await;
    a_taken_port_is_named_and_nothing_is_lost(&cluster).await;
    run_refuses_a_real_machine_api_and_missing_crds(&cluster).await;
}

async fn status_and_kubectl_list_its_machines_and_hosts(cluster: &TestCluster) {
    let status = cluster.status();
    assert_eq!(status["machines"], json!({"Running": 5}));
    assert_eq!(status["nodes"], json!({"Ready": 5}));
    assert_eq!(status["hosts"], json!({"available": 10, "externally provisioned": 3, "provisioned": 2}));
    assert_eq!(status["warnings"], json!([]));
    assert_eq!(
        cluster.fauxmetal("kubectl -- get nodes -o name").lines().collect_vec(),
        ["node/master-0", "node/master-1", "node/master-2", "node/worker-0", "node/worker-1"]
    );
    assert_eq!(cluster.machine_on("master-1").await, "master-1");
    until(&cluster.nodes(), "master-0", "is a tainted master", |node| {
        let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        node.labels().contains_key("node-role.kubernetes.io/control-plane")
            && taints.any(|taint| taint.key == "node-role.kubernetes.io/master")
    })
    .await;
}

async fn it_looks_like_openshift(cluster: &TestCluster) {
    let version = cluster.oc("get clusterversion --no-headers");
    assert_eq!(version.split_whitespace().take(4).join(" "), "version 4.21.0 True False");
    let operator = cluster.oc("get co machine-api --no-headers");
    assert_eq!(operator.split_whitespace().take(5).join(" "), "machine-api 4.21.0 True False False");
    let infrastructure = cluster.all::<Infrastructure>().get("cluster").await.unwrap().status.unwrap();
    assert_eq!((&*infrastructure.infrastructure_name, &*infrastructure.platform), ("fauxmetal", "BareMetal"));
    assert_eq!(infrastructure.api_server_url, cluster.status()["urls"]["api"]);
    cluster.oc("get secret worker-user-data-managed master-user-data-managed");
}

/// Runs kubectl with this user in place of the administrator.
fn as_user(cluster: &TestCluster, user: Value, arguments: &str) -> Run {
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(cluster.file("kubeconfig")).unwrap()).unwrap();
    kubeconfig["users"][0]["user"] = user;
    let path = cluster.file("other-kubeconfig");
    fs::write(&path, kubeconfig.to_string()).unwrap();
    Run::of(cluster.command(&format!("kubectl {arguments}")).env("KUBECONFIG", path))
}

fn anonymous_requests_are_refused(cluster: &TestCluster) {
    // The API server does not know Basic authentication, so this is no credential at all.
    let nobody = json!({"username": "nobody", "password": "none"});
    as_user(cluster, nobody, "get --raw /healthz").fails(1, "You must be logged in");
}

fn a_service_account_gets_only_what_it_is_granted(cluster: &TestCluster) {
    cluster.oc("create serviceaccount reader");
    cluster.oc("create role reader --verb=list --resource=machines.machine.openshift.io");
    cluster.oc("create rolebinding reader --role=reader --serviceaccount=openshift-machine-api:reader");
    let reader = json!({"token": cluster.oc("create token reader").trim()});
    assert!(as_user(cluster, reader.clone(), "get machines").success().contains("master-0"));
    as_user(cluster, reader, "get secrets").fails(1, "Forbidden");
}

fn only_its_owner_can_reach_its_files_and_etcd(cluster: &TestCluster) {
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let kubeconfig = users_kubeconfig(cluster);
    assert_eq!((mode(kubeconfig.parent().unwrap()), mode(&kubeconfig)), (0o700, 0o600));

    let tcp = fs::read_to_string("/proc/net/tcp").unwrap() + &fs::read_to_string("/proc/net/tcp6").unwrap_or_default();
    let listening_addresses = |process: &str| {
        let files = fs::read_dir(format!("/proc/{}/fd", cluster.pid(process).unwrap().as_raw_nonzero())).unwrap();
        let open = files.flatten().filter_map(|file| file.path().read_link().ok()).collect_vec();
        let sockets = tcp.lines().map(|line| line.split_whitespace().collect_vec());
        let listeners = sockets.filter(|it| it[3] == "0A" && open.contains(&format!("socket:[{}]", it[9]).into()));
        listeners.map(|it| it[1].split_once(':').unwrap().0.to_owned()).collect_vec()
    };
    assert_eq!(listening_addresses("kube-apiserver"), ["0100007F"], "127.0.0.1");
    for process in ["etcd", "kube-controller-manager", "kube-scheduler"] {
        assert_eq!(listening_addresses(process), [] as [String; 0], "{process}");
    }
}

async fn hosts_can_be_added(cluster: &TestCluster) {
    let added = cluster.fauxmetal("host add --count 2 --label rack=b --cpus 4 --memory 8Gi");
    assert_eq!(added, "worker-12\nworker-13\n");

    let host = cluster.hosts().get("worker-13").await.unwrap();
    assert_eq!((host.state(), &*host.labels()["rack"]), (HostState::Available, "b"));
    let hardware =
        cluster.oc("get bmh worker-13 -o 'jsonpath={.status.hardware.cpu.count} {.status.hardware.ramMebibytes}'");
    assert_eq!(hardware, "4 8192");
    let macs = cluster.oc("get bmh -o jsonpath={..spec.bootMACAddress}");
    assert_eq!(macs.split(' ').unique().count(), 17);
}

fn a_bad_host_leaves_nothing_behind(cluster: &TestCluster) {
    let before = cluster.oc("get bmh,secrets -o name");
    cluster.run("fauxmetal host add --label 'rack=not valid'").fails(2, "not valid");
    cluster.run("fauxmetal host add --count 10000").fails(2, "at most 10000 hosts");
    assert_eq!(cluster.oc("get bmh,secrets -o name"), before);
}

fn a_proxy_is_not_used_for_loopback(cluster: &TestCluster) {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", proxy.local_addr().unwrap());
    let mut status = cluster.command("fauxmetal status -o json");
    status.env("HTTPS_PROXY", &url).env("https_proxy", &url).env_remove("NO_PROXY").env_remove("no_proxy");
    assert_eq!(Run::of(&mut status).json::<Value>()["machines"], json!({"Running": 5}));
}

async fn stop_and_up_bring_back_the_same_objects(cluster: &TestCluster) {
    let uids = || cluster.oc("get machines,machinesets,bmh,nodes -o custom-columns=:.metadata.name,:.metadata.uid");
    let (before, urls) = (uids(), cluster.status()["urls"].clone());

    cluster.fauxmetal("stop");
    until_no_process_is_left(cluster).await;
    assert_eq!(cluster.run("fauxmetal list -o json").json::<Value>()[0]["state"], "stopped");
    cluster.run("fauxmetal host add").fails(2, "start it with `fauxmetal up`");

    // The cluster's processes do not use the user's kubeconfig, and `up` writes a new one.
    fs::remove_file(users_kubeconfig(cluster)).unwrap();
    cluster.restart();
    assert_eq!(uids(), before);
    assert_eq!(cluster.status()["urls"], urls);
    cluster.fauxmetal("kubectl get nodes");
}

async fn up_starts_only_what_is_dead(cluster: &TestCluster) {
    let api_server = cluster.pid("kube-apiserver");
    cluster.kill("emulator").await;
    cluster.kill("etcd").await;
    assert!(cluster.fauxmetal("status").contains("not running: etcd, emulator"));

    cluster.restart();
    assert_eq!(cluster.pid("kube-apiserver"), api_server);
    assert_eq!(cluster.fauxmetal("host add"), "worker-14\n");
}

async fn up_replaces_a_process_that_was_still_dying(cluster: &TestCluster) {
    // To `up`, a process that is suspended by SIGSTOP looks like one that was killed and has not exited yet. Unlike
    // that one, it stays in this state for as long as the test needs.
    let dying = cluster.pid("etcd").unwrap();
    let folder = fs::File::open(cluster.home().join("clusters/fauxmetal")).unwrap();
    kill_process(dying, Signal::STOP).unwrap();
    let up = Running::start(&mut cluster.command("fauxmetal up"));
    eventually("`up` has locked the cluster's folder", async || {
        let is_locked = folder.try_lock_shared().is_err();
        folder.unlock()?;
        ensure!(is_locked, "it is free");
        Ok(())
    })
    .await;

    kill_process(dying, Signal::KILL).unwrap();
    up.finish().success();
    assert_ne!(cluster.pid("etcd").unwrap(), dying);
}

async fn settings_may_change_but_not_the_shape(cluster: &TestCluster) {
    let settings = async || -> BTreeMap<String, String> {
        Api::<ConfigMap>::namespaced(cluster.client.clone(), "fauxmetal").get("settings").await.unwrap().data.unwrap()
    };
    let mut expected = settings().await;
    assert_eq!([&expected["pace"], &expected["seed"], &expected["delay.boot"]], ["instant", "7", "1ms"]);

    cluster.run("fauxmetal up --workers 5 --pace real").fails(2, "created with --workers 2").fails(2, "fauxmetal down");
    assert_eq!(settings().await, expected);
    assert!(cluster.pid("emulator").is_some());

    cluster.fauxmetal("up --workers 2 --deletion-deadline never --delay Power=2ms");
    expected.extend([("deletionDeadline".into(), "never".into()), ("delay.power".into(), "2ms".into())]);
    assert_eq!(settings().await, expected);
}

fn arguments_that_do_not_work_are_taken_back(cluster: &TestCluster) {
    let record = || fs::read_to_string(cluster.home().join("clusters/fauxmetal/fauxmetal.json")).unwrap();
    let (before, emulator) = (record(), cluster.pid("emulator"));
    for (argument, program) in [
        ("--apiserver-arg=--audit-policy-file=/nonexistent", "kube-apiserver"),
        ("--controller-manager-arg=--root-ca-file=/nonexistent", "kube-controller-manager"),
    ] {
        let up = cluster.run(&format!("fauxmetal up {argument}"));
        up.fails(2, &format!("{program} has ended unexpectedly")).fails(2, "/nonexistent");
        assert_eq!(cluster.run("fauxmetal list -o json").json::<Value>()[0]["state"], "running");
        assert_eq!((record(), cluster.pid("emulator")), (before.clone(), emulator));
        cluster.kubectl("get machine master-0");
    }
    // A new namespace gets its default ServiceAccount only if the controller manager works.
    cluster.kubectl("create namespace afterwards");
    cluster.kubectl("-n afterwards wait --for create serviceaccount/default --timeout 90s");
}

async fn up_leaves_the_users_changes_alone(cluster: &TestCluster) {
    let stuck = cluster.machine_on("worker-1").await;
    let hook = json!({"spec": {"lifecycleHooks": {"preDrain": [{"name": "hold", "owner": "test"}]}}});
    cluster.kubectl(&format!("patch machine {stuck} --type merge -p '{hook}'"));
    cluster.kubectl("scale machineset worker --replicas 0");
    until(&cluster.machines(), &stuck, "is Deleting", |machine| machine.phase() == Some(Phase::Deleting)).await;
    cluster.kubectl("delete bmh worker-3 --wait=false");
    gone(&cluster.hosts(), "worker-3").await;
    let drop_rules =
        json!([{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/x-kubernetes-validations"}]);
    cluster.kubectl(&format!("patch crd machines.machine.openshift.io --type json -p '{drop_rules}'"));

    cluster.kill("emulator").await;
    cluster.restart();
    assert_eq!(cluster.machine_sets().get("worker").await.unwrap().spec.replicas, 0);
    assert_eq!(cluster.hosts().get_opt("worker-3").await.unwrap(), None);
    let status = cluster.fauxmetal("status");
    assert!(status.contains("the CRD machines.machine.openshift.io lacks fauxmetal's validation rules"), "{status}");
    assert!(status.contains("nodeRef"), "{status}");
    assert!(status.contains(&format!("Machine {stuck}: ")), "{status}");

    let machines = Recorder::start(cluster.machines()).await;
    cluster.kubectl(&format!(r#"patch machine {stuck} --type merge -p '{{"spec": {{"lifecycleHooks": null}}}}'"#));
    machines.until_deleted(&stuck).await;
    assert_eq!(machines.history(&stuck, |machine| machine.phase()), [Some(Phase::Deleting)]);
}

async fn a_taken_port_is_named_and_nothing_is_lost(cluster: &TestCluster) {
    let api = cluster.status()["urls"]["api"].as_str().unwrap().replace("https://", "");
    cluster.fauxmetal("stop");
    let other_program = TcpListener::bind(&api).unwrap();
    let port = other_program.local_addr().unwrap().port();
    cluster.run("fauxmetal up").fails(2, &format!("another program listens on port {port}"));
    until_no_process_is_left(cluster).await;

    drop(other_program);
    cluster.restart();
    cluster.oc("get machine master-0");
}

#[tokio::test]
async fn two_clusters_run_side_by_side_and_go_without_a_trace() {
    let mut sandbox = Sandbox::new();
    sandbox.guard("other");
    let start = |name: &str| Running::start(&mut sandbox.command(&format!("fauxmetal up --name {name} {EMPTY}")));
    let [first, second, other] = ["fauxmetal", "fauxmetal", "other"].map(start).map(Running::finish);

    let waited = [&first, &second].map(|up| up.stderr.contains("Waiting for another fauxmetal command"));
    assert!(waited == [true, false] || waited == [false, true], "{first:?} {second:?}");
    let export = first.success();
    assert_eq!(export, format!("export KUBECONFIG={}\n", users_kubeconfig(&sandbox).display()));
    assert_eq!(second.success(), export);
    assert_ne!(other.success(), export);
    assert_eq!(sandbox.processes().len(), 10);

    let name_of = |cluster: &str| {
        let mut get =
            sandbox.command("fauxmetal kubectl get infrastructure cluster -o jsonpath={.status.infrastructureName}");
        Run::of(get.env("FAUXMETAL_NAME", cluster)).success()
    };
    assert_eq!([name_of("fauxmetal"), name_of("other")], ["fauxmetal", "other"]);
    let list = sandbox.run("fauxmetal list").success();
    let rows = list.lines().map(|row| row.split_whitespace().take(2).join(" ")).collect_vec();
    assert_eq!(rows, ["NAME STATE", "fauxmetal running", "other running"]);

    let follower = Running::start(&mut sandbox.command("fauxmetal logs -f kube-apiserver"));
    eventually("the log is followed", async || {
        ensure!(follower.stdout().contains("Serving securely"));
        Ok(())
    })
    .await;
    a_long_log_is_shortened_under_its_follower(&sandbox, &follower).await;
    sandbox.run("fauxmetal down").success();
    follower.finish().success();
    assert_eq!(name_of("other"), "other");
    sandbox.run("fauxmetal down --name other").success();
    until_nothing_is_left(&sandbox).await;
}

async fn a_long_log_is_shortened_under_its_follower(sandbox: &Sandbox, follower: &Running) {
    let path = sandbox.home().join("clusters/fauxmetal/kube-apiserver.log");
    let mut log = fs::File::options().append(true).open(path).unwrap();
    log.write_all("noise\n".repeat(1 << 20).as_bytes()).unwrap();
    eventually("the log is shortened", async || {
        ensure!(log.metadata()?.len() < 4 << 20);
        Ok(())
    })
    .await;
    log.write_all(b"the last word\n").unwrap();
    eventually("the follower goes on", async || {
        ensure!(follower.stdout().contains("the last word"));
        Ok(())
    })
    .await;
}

fn the_processes_of_a_killed_up_are_gone_after_the_next(cluster: &TestCluster) {
    assert_eq!(cluster.processes().len(), 5);
}

async fn run_refuses_a_real_machine_api_and_missing_crds(cluster: &TestCluster) {
    let available = cluster.status()["hosts"]["available"].as_u64().unwrap();
    cluster.kill("emulator").await;
    let kubeconfig = format!("--kubeconfig {}", cluster.file("kubeconfig").display());
    let run = format!("fauxmetal run {kubeconfig}");
    cluster.kubectl("delete co machine-api");

    cluster.oc("create deployment machine-api-controllers --image none --replicas 0");
    cluster.run(&run).fails(2, "it has the real Machine API");
    assert_eq!(cluster.all::<ClusterOperator>().get_opt("machine-api").await.unwrap(), None);
    cluster.kubectl("delete deployment machine-api-controllers");

    cluster.kubectl("delete crd machinesets.machine.openshift.io");
    cluster.run(&run).fails(2, "lacks the CRDs machinesets.machine.openshift.io");
    cluster.apply(&cluster.fauxmetal("crds"));
    cluster.kubectl("wait --for condition=Established crd/machinesets.machine.openshift.io");

    let emulator = Running::start(&mut cluster.command(&run));
    until(&cluster.all::<ClusterOperator>(), "machine-api", "is back", |operator| operator.status.is_some()).await;
    assert_eq!(cluster.fauxmetal(&format!("host add {kubeconfig}")), "worker-15\n");
    let status: Value = cluster.run(&format!("fauxmetal status -o json {kubeconfig}")).json();
    assert_eq!((&status["hosts"]["available"], &status["processes"]), (&json!(available + 1), &json!([])));
    emulator.signal(Signal::TERM);
    emulator.finish().success();
}

/// A `--bin-dir` flag for the real control plane, with a stand-in for one of its programs.
fn with_stand_in(sandbox: &Sandbox, replaced: &str, stand_in: &Path) -> String {
    let folder = sandbox.file("bin-dir");
    fs::create_dir(&folder).unwrap();
    for program in ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"] {
        let real = Sandbox::control_plane().join(program);
        symlink(if program == replaced { stand_in } else { &real }, folder.join(program)).unwrap();
    }
    format!("--bin-dir {}", folder.display())
}

/// An `up` that has started etcd and an API server, and will wait for the latter in vain.
async fn hanging_up(sandbox: &Sandbox) -> Running {
    let bin_dir = with_stand_in(
        sandbox,
        "kube-apiserver",
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/fixtures/hang"),
    );
    let up = Running::start(&mut sandbox.command(&format!("fauxmetal up {bin_dir}")));
    eventually("the API server has a pid", async || {
        let status: Value = serde_json::from_str(&sandbox.run("fauxmetal status -o json").stdout)?;
        ensure!(status["processes"][1]["running"] == true, "{status}");
        Ok(())
    })
    .await;
    up
}

#[tokio::test]
async fn ctrl_c_during_up_leaves_nothing() {
    let sandbox = Sandbox::new();
    let up = hanging_up(&sandbox).await;

    let second = Running::start(&mut sandbox.command("fauxmetal up"));
    eventually("the second up waits", async || {
        ensure!(second.stderr().contains("Waiting for another fauxmetal command"));
        Ok(())
    })
    .await;
    second.signal(Signal::INT);
    second.finish().fails(2, "interrupted");
    assert_eq!(sandbox.processes().len(), 2, "the first one's processes are not the second one's to stop");

    up.signal(Signal::INT);
    up.finish().fails(2, "interrupted");
    until_nothing_is_left(&sandbox).await;
}

#[tokio::test]
async fn a_child_that_dies_is_named_with_its_log() {
    let sandbox = Sandbox::new();
    let bin_dir = with_stand_in(&sandbox, "kube-scheduler", &Sandbox::control_plane().join("kubectl"));
    let up = sandbox.run(&format!("fauxmetal up {bin_dir}"));
    up.fails(2, "kube-scheduler has ended unexpectedly").fails(2, "unknown flag: --secure-port");
    until_nothing_is_left(&sandbox).await;
}

#[test]
fn a_bin_dir_decides_the_version_or_is_refused() {
    let sandbox = Sandbox::new();
    let older = sandbox.run("fauxmetal fetch --openshift 4.20").success().trim().to_owned();
    let contradiction = sandbox.run(&format!("fauxmetal up --openshift 4.21 --bin-dir {older}"));
    contradiction.fails(2, "has Kubernetes 1.33.4, but OpenShift 4.21 needs 1.34");

    let too_old = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/fixtures/kubernetes-1.32");
    let too_old = sandbox.run(&format!("fauxmetal up {}", with_stand_in(&sandbox, "kube-apiserver", &too_old)));
    too_old.fails(2, "has Kubernetes 1.32.2, but OpenShift 4.20 needs 1.33, and OpenShift 4.21 needs 1.34");

    sandbox.run(&format!("fauxmetal up {EMPTY} --bin-dir {older}")).success();
    let version = sandbox.run("fauxmetal kubectl -- get clusterversion version -o jsonpath={.status.desired.version}");
    assert_eq!(version.success(), "4.20.0");
    sandbox.run("fauxmetal up --openshift 4.21").fails(2, "runs OpenShift 4.20. Upgrade it with `oc adm upgrade`");
}

/// On a busy machine etcd's socket exists for a moment before etcd listens. A wrapper script around etcd makes that
/// moment last a second.
#[test]
fn up_waits_for_an_etcd_whose_socket_does_not_listen_yet() {
    let sandbox = Sandbox::new();
    let (late, real) = (sandbox.file("late-etcd"), Sandbox::control_plane().join("etcd"));
    fs::write(
        sandbox.file("script"),
        format!("#!/bin/sh\n: >etcd.sock:0\nsleep 1\nrm etcd.sock:0\nexec '{}' \"$@\"\n", real.display()),
    )
    .unwrap();
    // The script is copied by `install`. If this process wrote the executable itself, a child that another thread forks
    // could inherit the open file, and running it would fail with `ETXTBSY`.
    sandbox.run(&format!("install '{}' '{}'", sandbox.file("script").display(), late.display())).success();
    sandbox.run(&format!("fauxmetal up {EMPTY} {}", with_stand_in(&sandbox, "etcd", &late))).success();
}

#[tokio::test]
async fn bad_input_is_refused_with_a_remedy() {
    let sandbox = Sandbox::new();
    for (arguments, message) in [
        ("up --name ../x", "lower-case letters"),
        ("up --pace warp", "instant, fast, real"),
        ("up --delay boot", "STEP=DURATION"),
        ("up --delay reboot=1s", "inspect, provision"),
        ("up --delay boot=10", "such as 500ms"),
        #[cfg(not(feature = "libvirt"))]
        ("up --backend libvirt", "--features libvirt"),
        ("up --workers 5000 --spare-hosts 5000", "at most 10000"),
        ("up --bin-dir /nonexistent", "lacks etcd, kube-apiserver"),
        ("host add --memory 64", "without a unit counts bytes"),
        ("run --kubeconfig /nonexistent", "cannot use the kubeconfig /nonexistent"),
        ("status", "create it with `fauxmetal up`"),
        ("stop --name x", "create it with `fauxmetal --name x up`"),
    ] {
        assert_eq!(sandbox.run(&format!("fauxmetal {arguments}")).fails(2, message).stdout, "");
    }
    sandbox.run("fauxmetal down").success();
    until_nothing_is_left(&sandbox).await;
}

#[test]
fn files_that_are_not_ours_are_left_alone() {
    let sandbox = Sandbox::new();
    let folder = sandbox.home().join("clusters/fauxmetal");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("install-config.yaml"), "precious").unwrap();
    sandbox.run("fauxmetal up").fails(2, "holds files that are not a cluster's");
    sandbox.run("fauxmetal down").success();

    fs::write(folder.join("fauxmetal.json"), r#"{"version": 99}"#).unwrap();
    sandbox.run("fauxmetal up").fails(2, "it has format 99");
    assert_eq!(fs::read_to_string(folder.join("install-config.yaml")).unwrap(), "precious");
}

#[test]
fn a_closed_stdout_ends_a_command_quietly() {
    let sandbox = Sandbox::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = sandbox.command("fauxmetal crds").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""));
}

fn users_kubeconfig(sandbox: &Sandbox) -> PathBuf {
    sandbox.run("fauxmetal kubeconfig").success().trim_end().into()
}

async fn until_no_process_is_left(sandbox: &Sandbox) {
    eventually("no process is left", async || {
        let left = sandbox.processes();
        ensure!(left.is_empty(), "{left:?}");
        Ok(())
    })
    .await;
}

pub async fn until_nothing_is_left(sandbox: &Sandbox) {
    until_no_process_is_left(sandbox).await;
    let clusters = fs::read_dir(sandbox.home().join("clusters")).into_iter().flatten();
    assert_eq!(clusters.map(|entry| entry.unwrap().path()).collect_vec(), [] as [PathBuf; 0]);
}
