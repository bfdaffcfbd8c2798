//! The benchmarks other than scaling a set up and back down. Each ends by asserting that `check` finds nothing.

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use fauxmetal::api::keys;
use itertools::Itertools;
use kube::ResourceExt;
use serde_json::json;
use tokio::time::sleep;

use crate::{
    harness::{HOLDS, Held, Recorder, Running, Sandbox, TestCluster, gone, machine_set, patch},
    report::Report,
    round_trip::{scale, until_quiet},
    usage::Meter,
    variant::{Variant, each_with_hosts},
};

pub async fn up(report: &mut Report, variants: &[Variant], runs: usize) {
    // An untimed first start fills the cache with the control plane's programs and a new cluster's initial objects.
    drop(TestCluster::up("").await);
    for variant in variants.iter().cycle().take(runs * variants.len()) {
        let start = Instant::now();
        let cluster = variant.up("--masters 3 --workers 2 --spare-hosts 10").await;
        let seconds = start.elapsed().as_secs_f64();
        until_quiet(&cluster).await;
        let meter = Meter::start(&cluster);
        let (own_mib, plane_mib) = (meter.emulator.resident_mib(), meter.control_plane.resident_mib());
        sleep(Duration::from_secs(10)).await;
        let at_rest_mib = meter.emulator.resident_mib() + meter.control_plane.resident_mib();
        cluster.fauxmetal("check");
        assert_eq!(cluster.processes().len(), 5, "a cluster that binds nothing has no other process");
        let bare = bare_start(&cluster).await;
        let figures = [
            ("seconds", seconds),
            ("bare etcd and API server, seconds", bare),
            ("times the bare start", seconds / bare),
            ("emulator, MiB", own_mib),
            ("control plane, MiB", plane_mib),
            ("all processes 10 s later, MiB", at_rest_mib),
        ];
        report.add(&format!("warm up{variant}"), figures);
    }
}

/// Starts just the cluster's etcd and API server, with the same flags and no data, and waits until they are ready.
async fn bare_start(cluster: &TestCluster) -> f64 {
    let folder = cluster.home().join("clusters/fauxmetal");
    let [mut etcd, mut api_server] = ["etcd", "kube-apiserver"].map(|name| {
        let pid = cluster.pid(name).unwrap().as_raw_nonzero();
        let mut command = Command::new(Sandbox::control_plane().join(name));
        let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
        command.args(read("cmdline").split_terminator('\0').skip(1)).current_dir(&folder);
        command.envs(read("environ").split_terminator('\0').filter_map(|variable| variable.split_once('=')));
        command
    });
    cluster.fauxmetal("stop");
    fs::remove_dir_all(folder.join("etcd")).unwrap();
    let socket = folder.join("etcd.sock:0");
    let _ = fs::remove_file(&socket);

    let start = Instant::now();
    let _etcd = Running::start(&mut etcd);
    while !socket.exists() {
        sleep(Duration::from_millis(5)).await;
    }
    let _api_server = Running::start(&mut api_server);
    while cluster.client.request_text(http::Request::get("/readyz").body(Vec::new()).unwrap()).await.is_err() {
        sleep(Duration::from_millis(20)).await;
    }
    start.elapsed().as_secs_f64()
}

pub async fn growth(report: &mut Report) {
    let cluster = Variant::Plain.with_hosts(100).await;
    let meter = Meter::start(&cluster);
    let mut resident = Vec::new();
    for _ in 0..10 {
        scale(&cluster, "worker", 100).await;
        scale(&cluster, "worker", 0).await;
        until_quiet(&cluster).await;
        resident.push(meter.emulator.resident_mib());
    }
    cluster.fauxmetal("check");
    let figures = [
        ("emulator after the first, MiB", resident[0]),
        ("after the fifth, MiB", resident[4]),
        ("after the tenth, MiB", resident[9]),
    ];
    report.add("ten round trips of 100", figures);
}

pub async fn drain(report: &mut Report, variants: &[Variant], runs: usize) {
    let clusters = each_with_hosts(variants, 100).await;
    for (variant, cluster) in clusters.iter().cycle().take(runs * variants.len()) {
        scale(cluster, "worker", 100).await;
        cluster.oc("create deployment load --image=app --replicas=1000");
        cluster.oc("rollout status deployment load");
        until_quiet(cluster).await;
        let start = Instant::now();
        scale(cluster, "worker", 0).await;
        report.add(&format!("1,000 pods{variant}"), [("scale-down, seconds", start.elapsed().as_secs_f64())]);
        cluster.fauxmetal("check");
        cluster.oc("delete deployment load --cascade=foreground");
        until_quiet(cluster).await;
    }
}

pub async fn rollout(report: &mut Report, variants: &[Variant], runs: usize) {
    let clusters = each_with_hosts(variants, 100).await;
    for (_, cluster) in &clusters {
        scale(cluster, "worker", 100).await;
        cluster.oc(r#"patch mcp worker --type=merge -p '{"spec":{"maxUnavailable":10}}'"#);
    }
    for run in 0..runs {
        for (variant, cluster) in &clusters {
            until_quiet(cluster).await;
            let metadata = json!({"name": "50-bench", "labels": {"machineconfiguration.openshift.io/role": "worker"}});
            let spec = json!({"kernelArguments": [format!("run={run}")]});
            let start = Instant::now();
            cluster.apply(&json!({"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfig", "metadata": metadata, "spec": spec}).to_string());
            cluster.oc("wait mcp/worker --for=condition=Updating --timeout=4m");
            cluster.oc("wait mcp/worker --for=condition=Updated --timeout=4m");
            report.add(
                &format!("100 Nodes by tens{variant}"),
                [("pool rollout, seconds", start.elapsed().as_secs_f64())],
            );
            cluster.fauxmetal("check");
        }
    }
}

/// For each way of blocking a deletion, measures the time from the command that unblocks it until the Machine is gone.
pub async fn release(report: &mut Report, variant: &Variant, runs: usize) {
    let cluster = variant.with_hosts(2).await;
    for (number, hold) in HOLDS.into_iter().cycle().take(runs * HOLDS.len()).enumerate() {
        let held = Held::new(&cluster, hold, format!("held-{number}")).await;
        let release = held.release(&cluster).await;
        let start = Instant::now();
        cluster.run(&release).success();
        gone(&cluster.machines(), &held.name).await;
        report.add(&format!("release, seconds{variant}"), [(&format!("{hold:?}"), start.elapsed().as_secs_f64())]);
        cluster.until_free(&held.host).await;
    }
    cluster.fauxmetal("check");
}

pub async fn thousand(report: &mut Report, variant: &Variant) {
    const SMALL: usize = 3;
    let (cluster, scenario) = (variant.with_hosts(1000 + SMALL).await, format!("1,000 Nodes{variant}"));
    cluster.apply(&machine_set("small", 0).to_string());
    scale(&cluster, "small", SMALL).await;
    let meanwhile = async {
        for left in (0..SMALL).rev() {
            sleep(Duration::from_secs(3)).await;
            let seconds = annotated_scale_down(&cluster, "small", left).await;
            report.add(&scenario, [("scale-down during the scale-up, seconds", seconds)]);
        }
        Instant::now()
    };
    let scale_up = async {
        scale(&cluster, "worker", 1000).await;
        Instant::now()
    };
    let (scaled_up, scaled_down) = tokio::join!(scale_up, meanwhile);
    assert!(scaled_down < scaled_up, "the scale-up was over too soon to be in the way");
    rest(report, &cluster, &scenario, Duration::from_mins(1)).await;
    cluster.fauxmetal("check");
}

pub async fn five_thousand(report: &mut Report) {
    let cluster = Variant::Plain.with_hosts(5000).await;
    scale(&cluster, "worker", 5000).await;
    rest(report, &cluster, "5,000 Nodes", Duration::from_mins(10)).await;
    for left in (4997..5000).rev() {
        report.add(
            "5,000 Nodes",
            [("annotated scale-down, seconds", annotated_scale_down(&cluster, "worker", left).await)],
        );
    }
    cluster.fauxmetal("check");
}

/// Measures the cluster while it does nothing, and asserts that every Node stays Ready.
async fn rest(report: &mut Report, cluster: &TestCluster, scenario: &str, duration: Duration) {
    let nodes = Recorder::start(cluster.nodes()).await;
    until_quiet(cluster).await;
    let meter = Meter::start(cluster);
    sleep(duration).await;
    let figures = [
        ("at rest, cores", meter.cores()),
        ("at rest, emulator, MiB", meter.emulator.resident_mib()),
        ("at rest, control plane, MiB", meter.control_plane.resident_mib()),
    ];
    report.add(scenario, figures);
    let is_ready = |status: serde_json::Value| {
        status["conditions"].as_array().unwrap().iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
    };
    let unready =
        nodes.seen().into_iter().filter(|seen| !is_ready(json!(seen.object.status))).map(|seen| seen.object.name_any());
    assert_eq!(unready.collect_vec(), [""; 0]);
}

/// Marks one Machine for deletion, scales its set down, and returns the seconds until that Machine is gone.
async fn annotated_scale_down(cluster: &TestCluster, set: &str, replicas: usize) -> f64 {
    let (machines, victim) = (cluster.machines(), cluster.members(set).await.pop().unwrap().name_any());
    let start = Instant::now();
    patch(&machines, &victim, json!({"metadata": {"annotations": {keys::DELETE_MACHINE[0]: "yes"}}})).await;
    patch(&cluster.machine_sets(), set, json!({"spec": {"replicas": replicas}})).await;
    gone(&machines, &victim).await;
    start.elapsed().as_secs_f64()
}
