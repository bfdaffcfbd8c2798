//! Works out a Node's capacity, and how much of it is allocatable to pods.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::NodeStatus, apimachinery::pkg::api::resource::Quantity};

use crate::{
    api::HardwareDetails,
    model::{
        cpu_set::CpuSet,
        quantity::{format_bytes, parse_millis},
        tuning::{SYSTEM_RESERVED, Tuning},
    },
};

/// This size is assumed if the hardware details give no disk size.
const DEFAULT_DISK_BYTES: u64 = 120 << 30;
const DEFAULT_MAX_PODS: u32 = 250;
const HUGEPAGES: &str = "hugepages-";
/// These huge page sizes, in KiB, are reported even when the Node has no such pages.
const USUAL_PAGE_SIZES: [u64; 2] = [2 << 10, 1 << 20];

/// Writes the Node's capacity and allocatable resources for this hardware. Existing extended resources are kept.
pub fn report(status: &mut NodeStatus, hardware: &HardwareDetails, tuning: &Tuning) {
    let cpus = hardware.cpu.count - tuning.offline_cpus.count_below(hardware.cpu.count);
    let (millicpus, memory) = (u64::from(cpus) * 1000, hardware.ram_mebibytes.saturating_mul(1 << 20));
    let disk = hardware.storage.iter().map(|disk| disk.size_bytes).find(|size| *size > 0).unwrap_or(DEFAULT_DISK_BYTES);
    let spare_memory = memory.saturating_sub(reserved_memory(tuning, memory));
    let pages = huge_pages(tuning, spare_memory);

    let write = |list: &mut BTreeMap<String, Quantity>, millicpus: u64, memory: u64, disk: u64| {
        let amounts = [
            ("cpu", format!("{millicpus}m")),
            ("memory", format_bytes(memory)),
            ("ephemeral-storage", format!("{}Ki", disk >> 10)),
            ("pods", max_pods(tuning, cpus).to_string()),
        ];
        list.retain(|name, _| !name.starts_with(HUGEPAGES));
        list.extend(amounts.map(|(name, amount)| (name.to_owned(), Quantity(amount))));
        list.extend(
            pages
                .iter()
                .map(|(size, all)| (format!("{HUGEPAGES}{}", format_bytes(*size)), Quantity(format_bytes(*all)))),
        );
    };
    write(status.capacity.get_or_insert_default(), millicpus, memory, disk);
    write(
        status.allocatable.get_or_insert_default(),
        millicpus.saturating_sub(reserved_millicpus(tuning, cpus)),
        spare_memory - pages.values().sum::<u64>(),
        disk.saturating_sub(reserved_disk(tuning, disk)),
    );
}

/// Whether a resource is one that users and device plugins add, such as `example.com/dongle`.
pub fn is_extended(name: &str) -> bool {
    name.contains('/')
}

fn max_pods(tuning: &Tuning, cpus: u32) -> u32 {
    let by_cores = tuning.kubelet.pods_per_core.filter(|pods| *pods > 0).map(|pods| pods.saturating_mul(cpus));
    tuning.kubelet.max_pods.unwrap_or(DEFAULT_MAX_PODS).min(by_cores.unwrap_or(u32::MAX))
}

/// Returns the bytes of huge pages for each page size. As in the kernel, a request that is too large gets only as many
/// pages as fit in memory.
fn huge_pages(tuning: &Tuning, mut room: u64) -> BTreeMap<u64, u64> {
    let mut pages = BTreeMap::from(USUAL_PAGE_SIZES.map(|kib| (kib << 10, 0)));
    for (kib, count) in tuning.huge_pages.iter().rev() {
        let size = kib.saturating_mul(1 << 10);
        let bytes = size * (room / size).min(*count);
        pages.insert(size, bytes);
        room -= bytes;
    }
    pages
}

fn reserved_millicpus(tuning: &Tuning, cpus: u32) -> u64 {
    let listed = tuning.kubelet.reserved_system_cpus.as_ref().and_then(|list| list.parse::<CpuSet>().ok());
    if let Some(listed) = listed.filter(|listed| !listed.0.is_empty()) {
        return listed.0.len() as u64 * 1000;
    }
    let automatic = (60 + 12 * u64::from(cpus.saturating_sub(1))).max(500);
    reserved_millis(tuning, "cpu", Some(automatic))
}

fn reserved_memory(tuning: &Tuning, memory: u64) -> u64 {
    // Automatic sizing reserves 1Gi for the first 8Gi, 6% of the rest up to 128Gi, and 2% beyond.
    let (middle, top) = (memory.clamp(8 << 30, 128 << 30) - (8 << 30), memory.saturating_sub(128 << 30));
    let automatic = (1 << 30) + middle / 100 * 6 + top / 100 * 2;
    let reserved = reserved_millis(tuning, "memory", Some(automatic.saturating_mul(1000))) / 1000;
    reserved.saturating_add(eviction_threshold(tuning, "memory.available", memory).unwrap_or(100 << 20))
}

fn reserved_disk(tuning: &Tuning, disk: u64) -> u64 {
    let reserved = reserved_millis(tuning, "ephemeral-storage", None) / 1000;
    reserved.saturating_add(eviction_threshold(tuning, "nodefs.available", disk).unwrap_or(disk / 10))
}

/// Returns how much of a resource is reserved for the system and for Kubernetes' own daemons, in thousandths.
fn reserved_millis(tuning: &Tuning, resource: &str, automatic: Option<u64>) -> u64 {
    let stated = || millis(tuning.system_reserved.get(resource)?);
    let default = || millis(SYSTEM_RESERVED.iter().find(|(name, ..)| *name == resource)?.2);
    let system = automatic.filter(|_| tuning.is_auto_sized).or_else(stated).or_else(default);
    let kube = tuning.kubelet.kube_reserved.as_ref().and_then(|reserved| millis(reserved.get(resource)?));
    system.unwrap_or(0).saturating_add(kube.unwrap_or(0))
}

fn eviction_threshold(tuning: &Tuning, signal: &str, capacity: u64) -> Option<u64> {
    let threshold = tuning.kubelet.eviction_hard.as_ref()?.get(signal)?;
    match threshold.strip_suffix('%') {
        Some(percent) => (u128::from(capacity) * u128::from(millis(percent)?) / 100_000).try_into().ok(),
        None => Some(millis(threshold)? / 1000),
    }
}

fn millis(quantity: &str) -> Option<u64> {
    parse_millis(quantity).ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The status of a Node with 16 CPUs and 64 GiB.
    fn status(tuning: &Tuning) -> Value {
        let hardware = serde_json::from_value(json!({"ramMebibytes": 65536, "cpu": {"count": 16}})).unwrap();
        let mut status = NodeStatus::default();
        report(&mut status, &hardware, tuning);
        json!(status)
    }

    fn with_kubelet(configuration: Value) -> Tuning {
        Tuning { kubelet: serde_json::from_value(configuration).unwrap(), ..Tuning::default() }
    }

    #[test]
    fn reservations_come_off_what_is_allocatable() {
        let auto_sized = Tuning { is_auto_sized: true, ..Tuning::default() };
        let offline = Tuning { offline_cpus: "14-20".parse().unwrap(), ..Tuning::default() };
        for (tuning, resource, allocatable) in [
            (Tuning::default(), "cpu", "15500m"),
            (Tuning::default(), "memory", "64412Mi"),
            (with_kubelet(json!({"reservedSystemCPUs": "0-1", "kubeReserved": {"cpu": "1"}})), "cpu", "14000m"),
            (with_kubelet(json!({"kubeReserved": {"cpu": "1"}})), "cpu", "14500m"),
            (with_kubelet(json!({"evictionHard": {"memory.available": "25%"}})), "memory", "47Gi"),
            (with_kubelet(json!({"kubeReserved": {"memory": "1Ti"}})), "memory", "0"),
            (with_kubelet(json!({"maxPods": 500})), "pods", "500"),
            (with_kubelet(json!({"podsPerCore": 10})), "pods", "160"),
            (auto_sized, "memory", "62434672Ki"),
            (offline, "cpu", "13500m"),
        ] {
            assert_eq!(status(&tuning)["allocatable"][resource], allocatable, "{tuning:?}");
        }
    }

    #[test]
    fn huge_pages_come_off_memory_as_far_as_they_fit() {
        let pages = |huge_pages| status(&Tuning { huge_pages, ..Tuning::default() })["allocatable"].take();
        let some = pages([(2048, 128), (1 << 20, 4)].into());
        assert_eq!([&some["hugepages-2Mi"], &some["hugepages-1Gi"], &some["memory"]], ["256Mi", "4Gi", "60060Mi"]);
        let too_many = pages([(1 << 20, u64::MAX)].into());
        assert_eq!([&too_many["hugepages-1Gi"], &too_many["memory"]], ["62Gi", "924Mi"]);
    }
}
