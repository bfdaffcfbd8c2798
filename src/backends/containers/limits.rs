//! Enforces a container's limits on memory and on disk.
//!
//! Without root a cgroup may not be available, so each container's usage is polled instead. The nearer a container is
//! to its limit, the sooner it is measured again.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use k8s_openapi::{
    api::core::v1::{Container, Pod, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};
use walkdir::WalkDir;

use super::{isolation::spawn::End, process::Process};
use crate::model::quantity;

/// The most that a container may write outside its volumes. Its limit on ephemeral storage, if any, is added to this.
const LAYER_BYTES: u64 = 1 << 30;
/// A process is assumed to fill no more than this much memory in a millisecond.
const FASTEST_GROWTH: u64 = 2 << 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// How often a pod's disk usage is checked against its limits. A real kubelet takes ten seconds or more to notice that
/// a pod has exceeded such a limit.
pub const DISK_PAUSE: Duration = Duration::from_secs(1);
pub const MEMORY: &str = "memory";
pub const STORAGE: &str = "ephemeral-storage";

/// Finds a limit, unless it is unset or zero.
pub fn limit<'a>(resources: Option<&'a ResourceRequirements>, resource: &str) -> Option<&'a Quantity> {
    resources?.limits.as_ref()?.get(resource).filter(|amount| bytes(amount) > 0)
}

pub fn bytes(amount: &Quantity) -> u64 {
    // The API server has checked the syntax, so an amount that cannot be parsed must be too large.
    quantity::parse_millis(&amount.0).ok().and_then(|millis| (millis / 1000).try_into().ok()).unwrap_or(u64::MAX)
}

/// Returns a container's limit on memory, or else its pod's.
pub fn memory(pod: &Pod, container: &Container) -> Option<u64> {
    let of_pod = || limit(pod.spec.as_ref()?.resources.as_ref(), MEMORY);
    limit(container.resources.as_ref(), MEMORY).or_else(of_pod).map(bytes)
}

/// Returns the size of a container's writable layer. The layer is larger than the container's limit on ephemeral
/// storage, since on a real Node a write past that limit succeeds and the pod is then evicted.
pub fn layer_bytes(container: &Container) -> u64 {
    LAYER_BYTES.saturating_add(limit(container.resources.as_ref(), STORAGE).map_or(0, bytes))
}

/// Measures the memory of one run of a container.
pub struct MemoryGauge {
    /// The emulator's resident memory when the container started. The container's first process is forked from the
    /// emulator, so the kernel's figure for its peak may include this much memory that it never used.
    foreign_bytes: u64,
    /// The most memory that mapped files were seen to take in any one process.
    file_bytes: u64,
}

impl MemoryGauge {
    /// Starts measuring, and notes the emulator's current memory. A container's process is forked from the emulator, so
    /// that amount must later be subtracted from the container's peak.
    pub fn new() -> Self {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        Self { foreign_bytes: sum_of(&status, &["VmRSS:"]), file_bytes: 0 }
    }

    /// Measures the container's memory, and returns how long to wait before measuring again, or `None` if it has passed
    /// the limit. Cached files do not count, since a real kernel would drop them before it killed anything.
    pub fn measure(&mut self, process: &Process, limit: u64) -> Option<Duration> {
        let read = |member: &PathBuf, file| fs::read_to_string(member.join(file)).unwrap_or_default();
        let (members, mut used) = (Vec::from_iter(process.members()), 0);
        for status in members.iter().map(|member| read(member, "status")) {
            used += sum_of(&status, &["RssAnon:", "RssShmem:", "VmSwap:"]);
            self.file_bytes = self.file_bytes.max(sum_of(&status, &["RssFile:"]));
        }
        // `used` now counts a page once for each process that shares it, so it may be too high. The exact figure from
        // `smaps_rollup` is slow to read, so it is read only when the container seems to be over its limit.
        if used > limit && members.len() > 1 {
            let shares = members.iter().map(|member| read(member, "smaps_rollup"));
            used = shares.map(|shares| sum_of(&shares, &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"])).sum();
        }
        Some(Duration::from_millis(limit.checked_sub(used)? / FASTEST_GROWTH).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
    }

    /// Whether the kernel's figure for the peak memory of a container that has ended is over the limit. This catches a
    /// peak that fell between two measurements.
    pub fn has_missed_a_peak(&self, end: End, limit: u64) -> bool {
        end.peak_bytes.saturating_sub(self.foreign_bytes + self.file_bytes) > limit
    }
}

/// Adds up some lines of a file in /proc that gives its amounts in KiB.
fn sum_of(text: &str, names: &[&str]) -> u64 {
    let amounts = text.lines().filter_map(|line| names.iter().find_map(|name| line.strip_prefix(name)));
    amounts.filter_map(|amount| amount.split_whitespace().next()?.parse::<u64>().ok()).sum::<u64>() << 10
}

/// Returns how much of the disk a folder takes, as `du` counts it.
pub fn disk_usage(folder: &Path) -> u64 {
    WalkDir::new(folder).into_iter().flatten().flat_map(|entry| entry.metadata()).map(|file| file.blocks() * 512).sum()
}

/// What a pod's containers and emptyDir volumes take of its Node's disk.
pub trait DiskUsage {
    fn of_volume(&self, name: &str) -> u64;
    /// The container's writable layer and its logs.
    fn of_container(&self, name: &str) -> u64;
}

/// Whether a pod has any limit that it can be evicted for.
pub fn has_disk_limit(pod: &Pod) -> bool {
    sized_volumes(pod).any(|(_, size)| size.is_some()) || limited_containers(pod).next().is_some()
}

/// Returns the real kubelet's message if a pod is to be evicted, checking its limits in the same order.
pub fn eviction(pod: &Pod, usage: &impl DiskUsage) -> Option<String> {
    let is_over = |used: u64, limit: &Quantity| used > bytes(limit);
    let full_volume = sized_volumes(pod).find_map(|(name, size)| {
        let size = size.filter(|size| is_over(usage.of_volume(name), size))?;
        Some(format!("Usage of EmptyDir volume {name:?} exceeds the limit {:?}. ", size.0))
    });
    let full_pod = || {
        let total = limited_containers(pod).map(|(_, limit)| bytes(limit)).reduce(u64::saturating_add)?;
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers).map(|it| usage.of_container(&it.name));
        let used: u64 = containers.chain(sized_volumes(pod).map(|(name, _)| usage.of_volume(name))).sum();
        let total_text = quantity::format_bytes(total);
        (used > total)
            .then(|| format!("Pod ephemeral local storage usage exceeds the total limit of containers {total_text}. "))
    };
    let full_container = || {
        let (name, limit) = limited_containers(pod).find(|(name, limit)| is_over(usage.of_container(name), limit))?;
        Some(format!("Container {name} exceeded its local ephemeral storage limit {:?}. ", limit.0))
    };
    full_volume.or_else(full_pod).or_else(full_container)
}

/// Lists the emptyDir volumes that are on the disk, each with its limit if it has one.
fn sized_volumes(pod: &Pod) -> impl Iterator<Item = (&str, Option<&Quantity>)> {
    pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()).filter_map(|volume| {
        let source = volume.empty_dir.as_ref().filter(|it| it.medium.as_deref().is_none_or(str::is_empty))?;
        Some((volume.name.as_str(), source.size_limit.as_ref().filter(|size| bytes(size) > 0)))
    })
}

fn limited_containers(pod: &Pod) -> impl Iterator<Item = (&str, &Quantity)> {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    containers.filter_map(|it| Some((it.name.as_str(), limit(it.resources.as_ref(), STORAGE)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mebibytes that each volume takes, and that the container `a` takes.
    struct Used(u64, u64);

    impl DiskUsage for Used {
        fn of_volume(&self, _: &str) -> u64 {
            self.0 << 20
        }

        fn of_container(&self, name: &str) -> u64 {
            if name == "a" { self.1 << 20 } else { 0 }
        }
    }

    #[test]
    fn a_pod_is_evicted_for_the_first_limit_that_it_has_passed() {
        let pod = "spec:
          volumes: [{name: v, emptyDir: {sizeLimit: 2Mi}}, {name: m, emptyDir: {medium: Memory, sizeLimit: 1Ki}}]
          containers:
            - {name: a, resources: {limits: {ephemeral-storage: 3Mi}}}
            - {name: b, resources: {limits: {ephemeral-storage: 2Mi}}}";
        let pod = serde_saphyr::from_str(pod).unwrap();
        for (used, message) in [
            (Used(2, 3), None),
            (Used(3, 9), Some(r#"Usage of EmptyDir volume "v" exceeds the limit "2Mi". "#)),
            (Used(2, 4), Some("Pod ephemeral local storage usage exceeds the total limit of containers 5Mi. ")),
            (Used(0, 4), Some(r#"Container a exceeded its local ephemeral storage limit "3Mi". "#)),
        ] {
            assert_eq!(eviction(&pod, &used).as_deref(), message);
        }
    }
}
