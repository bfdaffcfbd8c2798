//! Measures the CPU time and memory that a cluster's processes use, by reading `/proc`.

use std::{fs, time::Instant};

use rustix::process::Pid;

use crate::harness::TestCluster;

const CONTROL_PLANE: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];
/// `USER_HZ`, the unit of CPU times in `/proc`. It is a constant on Linux.
const TICKS_PER_SECOND: f64 = 100.0;

/// Measures the time that has passed, and the CPU time that a cluster's processes have used, since [`Meter::start`].
pub struct Meter {
    pub emulator: Processes,
    pub control_plane: Processes,
    start: Instant,
}

pub struct Processes {
    pids: Vec<Pid>,
    cpu_before: f64,
}

impl Meter {
    pub fn start(cluster: &TestCluster) -> Self {
        let (emulator, control_plane) =
            (Processes::new(cluster, &["emulator"]), Processes::new(cluster, &CONTROL_PLANE));
        Self { emulator, control_plane, start: Instant::now() }
    }

    pub fn seconds(&self) -> f64 {
        self.start.elapsed().as_secs_f64()
    }

    /// How many cores all the processes have kept busy.
    pub fn cores(&self) -> f64 {
        (self.emulator.cpu_seconds() + self.control_plane.cpu_seconds()) / self.seconds()
    }
}

impl Processes {
    fn new(cluster: &TestCluster, names: &[&str]) -> Self {
        let mut processes =
            Self { pids: names.iter().map(|name| cluster.pid(name).unwrap()).collect(), cpu_before: 0.0 };
        processes.cpu_before = processes.cpu_seconds();
        processes
    }

    pub fn cpu_seconds(&self) -> f64 {
        let ticks = self.read("stat").map(|stat| {
            let after_name = stat.rsplit(')').next().unwrap().split_whitespace();
            after_name.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>()
        });
        ticks.sum::<f64>() / TICKS_PER_SECOND - self.cpu_before
    }

    pub fn resident_mib(&self) -> f64 {
        self.mib("VmRSS:")
    }

    /// The sum of each process's peak resident memory. A peak counts from the start of the process, not of the meter.
    pub fn peak_mib(&self) -> f64 {
        self.mib("VmHWM:")
    }

    fn mib(&self, field: &str) -> f64 {
        self.read("status").map(|status| mib_in(&status, field)).sum()
    }

    fn read(&self, file: &str) -> impl Iterator<Item = String> {
        self.pids.iter().map(move |pid| fs::read_to_string(format!("/proc/{}/{file}", pid.as_raw_nonzero())).unwrap())
    }
}

/// Reads a size in KiB from the text of a `/proc` file, and returns it in MiB.
pub fn mib_in(text: &str, field: &str) -> f64 {
    text.split(field).nth(1).unwrap().split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
}
