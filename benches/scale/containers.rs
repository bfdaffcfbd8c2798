//! Measures the start time and the memory of bound pods, whose containers run as real processes.

use std::fs;

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{LogParams, PostParams};
use serde_json::json;

use crate::{
    harness::{TestCluster, eventually},
    report::Report,
    round_trip::until_quiet,
    usage::{Meter, mib_in},
};

const PODS: u32 = 50;
/// The fields of `/proc/meminfo` that count the kernel's memory for namespaces, mounts and processes. They cover the
/// whole computer, not just this cluster.
const KERNEL_FIELDS: [&str; 4] = ["SUnreclaim:", "KernelStack:", "PageTables:", "Percpu:"];

pub async fn measure(report: &mut Report) {
    let cluster = TestCluster::up("--masters 3 --image shell=/bin/bash").await;
    until_quiet(&cluster).await;
    let meter = Meter::start(&cluster);
    let kernel =
        || KERNEL_FIELDS.iter().map(|field| mib_in(&fs::read_to_string("/proc/meminfo").unwrap(), field)).sum::<f64>();
    let (emulator_before, kernel_before) = (meter.emulator.resident_mib(), kernel());
    for index in 0..PODS {
        let measure = if index == 0 { "the first one's start, ms" } else { "a later one's start, ms" };
        report.add("bound pods", [(measure, start(&cluster, &format!("pod-{index}")).await)]);
    }
    until_quiet(&cluster).await;
    let parts = [meter.emulator.resident_mib() - emulator_before, kernel() - kernel_before];
    let [emulator, kernel] = parts.map(|mib| mib / f64::from(PODS));
    let figures =
        [("emulator, MiB each", emulator), ("kernel, MiB each", kernel), ("in all, MiB each", emulator + kernel)];
    report.add("bound pods", figures);
    cluster.fauxmetal("check");
}

/// Creates a pod directly on a Node, and returns how many milliseconds after the request the pod's process started. The
/// process reports its start by printing the current time.
async fn start(cluster: &TestCluster, name: &str) -> f64 {
    let container = json!({"name": "main", "image": "shell", "args": ["-c", "echo $EPOCHREALTIME; exec sleep infinity"], "resources": {"limits": {"memory": "128Mi"}}});
    let pod = json!({"metadata": {"name": name}, "spec": {"nodeName": "worker-0", "containers": [container]}});
    let (pods, created_at) = (cluster.api::<Pod>(), Timestamp::now().as_duration().as_secs_f64());
    pods.create(&PostParams::default(), &serde_json::from_value(pod).unwrap()).await.unwrap();
    let printed = async || pods.logs(name, &LogParams::default()).await?.trim().parse::<f64>().context("no time");
    (eventually("the process has printed the time", printed).await - created_at) * 1000.0
}
