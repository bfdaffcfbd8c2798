//! Measures how long a snapshot's restore takes, and compares that with creating the same cluster anew.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::DeleteParams;
use walkdir::WalkDir;

use crate::{
    harness::{Running, TestCluster, until},
    report::Report,
    round_trip::{scale, until_quiet},
    usage::Meter,
    variant::Variant,
};

const DEFAULT_SHAPE: &str = "--masters 3 --workers 2 --spare-hosts 10";
const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/operator");

/// Compares the time of a restore after a scale-down with that of an `up` whose downloads are cached. Then does the
/// same for a cluster with an operator, where the restore is compared with `up` plus `install`.
pub async fn beside_up(report: &mut Report, runs: usize) {
    // An untimed first start fills the cache with the control plane's programs and a new cluster's initial objects.
    drop(TestCluster::up("").await);
    let operator = format!("--image 'controller={EXAMPLE}/manager.py' --install '{EXAMPLE}/bundle'");
    for _ in 0..runs {
        for (scenario, flags) in [("restore", ""), ("restore, bound operator", &operator)] {
            let start = Instant::now();
            let cluster = TestCluster::up(&format!("{DEFAULT_SHAPE} {flags}")).await;
            let up = start.elapsed().as_secs_f64();
            cluster.fauxmetal("snapshot save clean");
            let Times { restore, controller_manager } = after_scaling_to(&cluster, 1).await;
            let figures = [
                ("seconds", restore),
                (if flags.is_empty() { "up, seconds" } else { "up and install, seconds" }, up),
                ("share of that", restore / up),
                ("until the controller manager acts, seconds", controller_manager),
            ];
            report.add(scenario, figures);
        }
    }
}

/// Compares a restore that brings back ten Nodes of a large cluster with a restore of the default cluster.
pub async fn among(report: &mut Report, nodes: usize, runs: usize) {
    let (small, large) = (TestCluster::up(DEFAULT_SHAPE).await, Variant::Plain.with_hosts(nodes).await);
    scale(&large, "worker", nodes).await;
    until_quiet(&large).await;
    small.fauxmetal("snapshot save clean");
    let (scenario, start) = (&format!("restore among {nodes}"), Instant::now());
    large.fauxmetal("snapshot save clean");
    report.add(scenario, [("save, seconds", start.elapsed().as_secs_f64())]);
    for _ in 0..runs {
        let (of_small, of_large) = (after_scaling_to(&small, 1).await, after_scaling_to(&large, nodes - 10).await);
        let figures = [
            ("seconds", of_large.restore),
            ("default cluster, seconds", of_small.restore),
            ("times that", of_large.restore / of_small.restore),
            ("until the controller manager acts, seconds", of_large.controller_manager),
        ];
        report.add(scenario, figures);
    }
}

/// Seconds from the start of a restore.
struct Times {
    restore: f64,
    /// The time until the controller manager works again. A restore restarts it, but returns without waiting for it.
    controller_manager: f64,
}

async fn after_scaling_to(cluster: &TestCluster, replicas: usize) -> Times {
    scale(cluster, "worker", replicas).await;
    until_quiet(cluster).await;
    let start = Instant::now();
    cluster.restore("clean");
    let restore = start.elapsed().as_secs_f64();
    let accounts = cluster.api::<ServiceAccount>();
    accounts.delete("default", &DeleteParams::default()).await.unwrap();
    until(&accounts, "default", "is made again", |_| true).await;
    let controller_manager = start.elapsed().as_secs_f64();
    until_quiet(cluster).await;
    cluster.fauxmetal("check");
    Times { restore, controller_manager }
}

/// Saves a snapshot of a cluster, and then runs `chaos` and restores that snapshot, `rounds` times. After each restore,
/// the cluster must match the snapshot and pass `check`.
pub async fn rounds(report: &mut Report, rounds: usize) {
    let cluster = TestCluster::up("--masters 3 --workers 3 --spare-hosts 3 --storage").await;
    cluster.apply(include_str!("../../examples/database.yaml"));
    cluster.kubectl("create deployment web --image app --replicas 6");
    let (saved, scenario) = (cluster.save("clean").await, &format!("{rounds} rounds of chaos"));
    for round in 1..=rounds {
        // `chaos` ends with a `check` of the whole journal, so the restores of the earlier rounds are checked too.
        // `--settle` is long because Kubernetes takes six minutes to detach a volume from a Node that was removed while
        // it was unreachable.
        let mut chaos = cluster.command(&format!("fauxmetal chaos --seed {round} --duration 1s --settle 7m"));
        Running::start(&mut chaos).finish_within(Duration::from_mins(10)).success();
        let start = Instant::now();
        cluster.restore("clean");
        report.add(scenario, [("restore, seconds", start.elapsed().as_secs_f64())]);
        saved.assert_is_that_of(&cluster).await;
        cluster.fauxmetal("check --since-restore");
        if round == rounds || round == rounds / 2 || round == rounds / 4 {
            tokio::time::sleep(Duration::from_secs(3)).await;
            saved.assert_is_that_of(&cluster).await;
            report.add(&format!("{scenario}, at {round}"), usage(&cluster));
        }
    }
    cluster.fauxmetal("check");
}

fn usage(cluster: &TestCluster) -> [(&'static str, f64); 5] {
    let mib_on_disk = |is_counted: fn(&str) -> bool| {
        let files = WalkDir::new(cluster.home()).into_iter().flatten();
        let counted = files.filter(|file| is_counted(&file.path().to_string_lossy()));
        counted.flat_map(|file| file.metadata()).map(|file| file.len()).sum::<u64>() as f64 / f64::from(1 << 20)
    };
    let meter = Meter::start(cluster);
    [
        ("emulator, MiB", meter.emulator.resident_mib()),
        ("control plane, MiB", meter.control_plane.resident_mib()),
        ("on the disk, MiB", mib_on_disk(|_| true)),
        ("of that etcd, MiB", mib_on_disk(|path| path.contains("/etcd/"))),
        ("of that the journal and logs, MiB", mib_on_disk(|path| path.contains(".jsonl") || path.ends_with(".log"))),
    ]
}
