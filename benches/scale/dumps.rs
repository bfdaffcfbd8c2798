//! Measures the time and memory that `why --from` needs for a must-gather of 100 MB, and for one with ten times the
//! logs.

use std::{
    fs,
    process::Stdio,
    thread::sleep,
    time::{Duration, Instant},
};

use walkdir::WalkDir;

use crate::{
    harness::{Run, TestCluster},
    report::Report,
    round_trip::scale,
    usage::mib_in,
    variant::Variant,
};

const DUMP_BYTES: u64 = 100_000_000;

pub async fn measure(report: &mut Report, runs: usize) {
    let cluster = Variant::Lean.with_hosts(100).await;
    scale(&cluster, "worker", 100).await;
    cluster.oc("create deployment load --image=app --replicas=200");
    cluster.oc("rollout status deployment load");
    let dump = cluster.inspect("dump", &["co/machine-api"]);
    let objects: u64 = WalkDir::new(&dump).into_iter().map(|file| file.unwrap().metadata().unwrap().len()).sum();
    let log = cluster.fauxmetal("logs emulator");
    cluster.fauxmetal("stop");

    let logs = dump.join("0/namespaces/openshift-machine-api/pods/controller/manager/manager/logs");
    fs::create_dir_all(&logs).unwrap();
    for (times, scenario) in [(1, "dump of 100 MB"), (10, "with ten times the logs")] {
        let copies = times * (DUMP_BYTES - objects).div_ceil(log.len() as u64);
        fs::write(logs.join("current.log"), log.repeat(copies.try_into().unwrap())).unwrap();
        Run::of(cluster.command("tar -czf dump.tar.gz dump").current_dir(cluster.file(""))).success();
        for _ in 0..runs {
            let (seconds, peak_mib) = read(&cluster, "dump.tar.gz");
            report.add(scenario, [(".tar.gz, seconds", seconds), ("peak, MiB", peak_mib)]);
        }
    }
}

fn read(cluster: &TestCluster, archive: &str) -> (f64, f64) {
    let mut why = cluster.command(&format!("fauxmetal why --from {archive}"));
    let (start, mut peak_mib) = (Instant::now(), 0.0);
    let mut child = why.current_dir(cluster.file("")).stdout(Stdio::null()).spawn().unwrap();
    // `VmHWM`, the peak resident memory, disappears from `/proc` when the process ends, so it is sampled until then.
    let status = || fs::read_to_string(format!("/proc/{}/status", child.id())).ok().filter(|it| it.contains("VmHWM:"));
    while let Some(status) = status() {
        peak_mib = mib_in(&status, "VmHWM:");
        sleep(Duration::from_millis(1));
    }
    assert!(child.wait().unwrap().success());
    (start.elapsed().as_secs_f64(), peak_mib)
}
