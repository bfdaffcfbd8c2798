//! Measures how long it takes to scale one MachineSet from zero to N `Running` Machines with `Ready` Nodes, and back to
//! zero.

use std::{collections::HashMap, pin::pin, time::Duration};

use fauxmetal::api::{Machine, Phase, keys};
use futures::TryStreamExt;
use kube::{
    ResourceExt,
    api::{ListParams, Patch, PatchParams},
    runtime::watcher,
};
use serde_json::json;

use crate::{
    floor::Floor,
    harness::TestCluster,
    report::Report,
    usage::Meter,
    variant::{Variant, each_with_hosts},
};

/// Times scaling a set to `size` and back to zero on each variant of the cluster. Compares that with the [`Floor`], the
/// time that a plain client needs for the same writes. The floor is measured once per run, and that figure is used for
/// all variants.
pub async fn beside_the_floor(report: &mut Report, variants: &[Variant], size: usize, runs: usize) {
    let clusters = each_with_hosts(variants, size).await;
    // The floor (the time of a plain client's writes) is measured on a cluster of its own, since those writes would
    // slow the later measurements on a shared one.
    let spare = Variant::Plain.with_hosts(size).await;
    let floor = Floor::modelled_on(&spare).await;
    for _ in 0..runs {
        let floor = floor.run(&spare, size).await;
        for (variant, cluster) in &clusters {
            let scenario = format!("round trip of {size}{variant}");
            let seconds = round_trip(report, &scenario, cluster, size).await;
            report.add(&scenario, [("floor, seconds", floor), ("times the floor", seconds / floor)]);
        }
    }
}

/// Scales the set to `size` and back to zero, reports what that cost, and returns the seconds that it took.
async fn round_trip(report: &mut Report, scenario: &str, cluster: &TestCluster, size: usize) -> f64 {
    until_quiet(cluster).await;
    let before = cluster.writes();
    let meter = Meter::start(cluster);
    scale(cluster, "worker", size).await;
    scale(cluster, "worker", 0).await;
    let seconds = meter.seconds();
    // Events are written some time after the change that they report. Wait for them, so that their cost is counted.
    until_quiet(cluster).await;
    let (emulator, control_plane) = (&meter.emulator, &meter.control_plane);
    let (own_cpu, plane_cpu) = (emulator.cpu_seconds(), control_plane.cpu_seconds());
    let mut writes = cluster.writes_since(&before);
    let events = writes.remove("events").unwrap_or_default();
    writes.remove("leases");
    let figures = [
        ("seconds", seconds),
        ("writes per Machine", writes.values().sum::<usize>() as f64 / size as f64),
        ("events per Machine", events as f64 / size as f64),
        ("emulator CPU, seconds", own_cpu),
        ("control plane CPU, seconds", plane_cpu),
        ("emulator peak, MiB", emulator.peak_mib()),
        ("control plane peak, MiB", control_plane.peak_mib()),
    ];
    report.add(scenario, figures);
    cluster.fauxmetal("check");
    seconds
}

/// Scales the set, and returns as soon as it has exactly this many Machines, all Running.
///
/// The Nodes need no watch of their own: a stub's Node is Ready from its creation, which comes before its Machine is
/// Running.
pub async fn scale(cluster: &TestCluster, set: &str, replicas: usize) {
    let of_set = watcher::Config::default().labels(&format!("{}={set}", keys::MACHINE_SET));
    let mut events = pin!(watcher(cluster.machines(), of_set));
    let mut is_running = HashMap::new();
    let mut is_scaled = false;
    while !(is_scaled && is_running.len() == replicas && is_running.values().all(|is_running| *is_running)) {
        match events.try_next().await.unwrap().unwrap() {
            watcher::Event::Init => is_running.clear(),
            watcher::Event::InitDone => {
                let change = Patch::Merge(json!({"spec": {"replicas": replicas}}));
                cluster.machine_sets().patch_scale(set, &PatchParams::default(), &change).await.unwrap();
                is_scaled = true;
            }
            watcher::Event::InitApply(machine) | watcher::Event::Apply(machine) => {
                is_running.insert(machine.name_any(), Machine::phase(&machine) == Some(Phase::Running));
            }
            watcher::Event::Delete(machine) => _ = is_running.remove(&machine.name_any()),
        }
    }
}

/// Waits until a whole second has passed with almost no writes, so that work left over from one measurement does not
/// slow the next.
pub async fn until_quiet(cluster: &TestCluster) {
    let revision = async || {
        cluster.machine_sets().list_metadata(&ListParams::default().limit(1)).await.unwrap().metadata.resource_version
    };
    loop {
        let before: u64 = revision().await.unwrap().parse().unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
        // A few writes are tolerated, since Leases are renewed all the time: about eight a second with 5,000 Nodes.
        if revision().await.unwrap().parse::<u64>().unwrap() - before < 12 {
            return;
        }
    }
}
