//! The settings in a rendered MachineConfig that affect a Node's status: kernel, reserved resources and huge pages.
//!
//! They are read from the files, units and kernel arguments, so a hand-written MachineConfig has the same effect as a
//! generated one.

use std::collections::BTreeMap;

use super::{cpu_set::CpuSet, ignition};
use crate::api::{KernelType, KubeletConfiguration, MachineConfigSpec};

pub const KUBELET_CONF: &str = "/etc/kubernetes/kubelet.conf";
pub const NODE_SIZING_ENV: &str = "/etc/node-sizing-enabled.env";
pub const AUTO_SIZING: &str = "NODE_SIZING_ENABLED";
/// The resources that the file [`NODE_SIZING_ENV`] reserves for the system. Each entry has the resource's name, its
/// variable in that file, and its default amount.
pub const SYSTEM_RESERVED: [(&str, &str, &str); 3] = [
    ("memory", "SYSTEM_RESERVED_MEMORY", "1Gi"),
    ("cpu", "SYSTEM_RESERVED_CPU", "500m"),
    ("ephemeral-storage", "SYSTEM_RESERVED_ES", "1Gi"),
];
pub const OFFLINE_UNIT: &str = "set-cpus-offline.service";
pub const OFFLINE_CPUS: &str = "OFFLINE_CPUS";
/// The prefix of the names of the units that allocate huge pages on one NUMA node.
pub const HUGEPAGES_UNIT: &str = "hugepages-allocation-";
pub const HUGEPAGES_KIB: &str = "HUGEPAGES_SIZE";
pub const HUGEPAGES_COUNT: &str = "HUGEPAGES_COUNT";

const DEFAULT_PAGE_KIB: u64 = 2048;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tuning {
    pub kernel: KernelType,
    pub kubelet: KubeletConfiguration,
    /// What is reserved for the system, by resource. A resource that is absent has its default.
    pub system_reserved: BTreeMap<&'static str, String>,
    pub is_auto_sized: bool,
    pub offline_cpus: CpuSet,
    /// How many huge pages are asked for, by page size in KiB.
    pub huge_pages: BTreeMap<u64, u64>,
}

impl Tuning {
    /// Reads the tuning from a rendered MachineConfig. Whatever cannot be read keeps its default.
    pub fn of(rendered: &MachineConfigSpec) -> Self {
        let config = ignition::of(rendered);
        let kubelet = ignition::text(&config, KUBELET_CONF).and_then(|text| serde_saphyr::from_str(&text).ok());
        let sizing = ignition::text(&config, NODE_SIZING_ENV).unwrap_or_default();
        let reserved = |(resource, name, _)| Some((resource, variable(&sizing, name)?.to_owned()));
        let mut tuning = Self {
            kernel: rendered.kernel_type.parse().unwrap_or_default(),
            kubelet: kubelet.unwrap_or_default(),
            system_reserved: SYSTEM_RESERVED.into_iter().filter_map(reserved).collect(),
            is_auto_sized: variable(&sizing, AUTO_SIZING) == Some("true"),
            offline_cpus: CpuSet::default(),
            huge_pages: pages_at_boot(&rendered.kernel_arguments),
        };
        for unit in ignition::units(&config).iter().filter(|unit| unit.enabled == Some(true)) {
            let read = |name| variable(unit.contents.as_deref()?, name);
            let number = |name| read(name)?.parse::<u64>().ok();
            if unit.name == OFFLINE_UNIT {
                tuning.offline_cpus = read(OFFLINE_CPUS).and_then(|list| list.parse().ok()).unwrap_or_default();
            } else if unit.name.starts_with(HUGEPAGES_UNIT)
                && let (Some(size @ 1..), Some(count)) = (number(HUGEPAGES_KIB), number(HUGEPAGES_COUNT))
            {
                let total = tuning.huge_pages.entry(size).or_default();
                *total = total.saturating_add(count);
            }
        }
        tuning
    }
}

/// Returns the last value that an environment file or a systemd unit assigns to the variable `name`.
fn variable<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let assignments = text.lines().map(|line| line.trim().trim_start_matches("Environment=").trim_matches('"'));
    assignments.rev().find_map(|assignment| Some(assignment.strip_prefix(name)?.strip_prefix('=')?.trim_matches('"')))
}

/// Counts the huge pages that kernel arguments ask for. Each `hugepages=` applies to the page size that was named last.
fn pages_at_boot(arguments: &[String]) -> BTreeMap<u64, u64> {
    let (mut pages, mut size) = (BTreeMap::new(), Some(DEFAULT_PAGE_KIB));
    for argument in arguments.iter().flat_map(|arguments| arguments.split_whitespace()) {
        match argument.split_once('=') {
            Some(("hugepagesz" | "default_hugepagesz", value)) => size = page_kib(value),
            Some(("hugepages", count)) => pages.extend(size.zip(count.parse::<u64>().ok())),
            _ => {}
        }
    }
    pages
}

/// Converts a page size as the kernel takes it, such as `2M`, to KiB.
pub fn page_kib(size: &str) -> Option<u64> {
    let size = size.trim_end_matches(['B', 'b']);
    let (number, unit) = size.split_at_checked(size.len().checked_sub(1)?)?;
    let shift = 10 * "KMG".find(&unit.to_ascii_uppercase())?;
    Some(u64::from(number.parse::<u32>().ok()?) << shift).filter(|kib| kib.is_power_of_two())
}
