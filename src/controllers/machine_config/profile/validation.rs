//! Validates a PerformanceProfile. The messages are upstream's, misspellings included.

use std::fmt;

use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    api::{PerformanceProfile, PerformanceProfileSpec, meta::Meta},
    controllers::machine_config::go,
    model::cpu_set::CpuSet,
};

const AMD64_SIZES: &[&str] = &["2M", "1G"];
const ARM64_4K_SIZES: &[&str] = &["64k", "2M", "32M", "1G"];
const ARM64_64K_SIZES: &[&str] = &["2M", "512M", "16G"];

/// One thing that is wrong with a PerformanceProfile.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// The path of the field, relative to `spec`.
    pub path: &'static str,
    pub fault: Fault,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    Invalid(Value),
    Required,
    Forbidden,
    Internal,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, fault, detail } = self;
        match fault {
            Fault::Invalid(value) => write!(f, "spec.{path}: Invalid value: {value}: {detail}"),
            Fault::Required => write!(f, "spec.{path}: Required value: {detail}"),
            Fault::Forbidden => write!(f, "spec.{path}: Forbidden: {detail}"),
            Fault::Internal => write!(f, "spec.{path}: Internal error: {detail}"),
        }
    }
}

/// A profile's CPU lists, parsed into sets.
#[derive(Default)]
pub struct Cpus {
    pub reserved: CpuSet,
    pub isolated: CpuSet,
    pub offlined: CpuSet,
    pub shared: CpuSet,
    pub ovs_dpdk: CpuSet,
}

pub fn selects(profile: &PerformanceProfile, node: &Node) -> bool {
    profile.spec.node_selector.iter().all(|(key, value)| node.label(key) == Some(value))
}

/// Runs all of the webhook's checks, including those against the other profiles and the Nodes.
pub fn in_cluster(profile: &PerformanceProfile, profiles: &[&PerformanceProfile], nodes: &[&Node]) -> Vec<Finding> {
    let mut check = Check { spec: &profile.spec, findings: Vec::new() };
    let twins = profiles.iter().filter(|other| other.spec.node_selector == profile.spec.node_selector);
    for twin in twins.filter(|other| other.short_name() != profile.short_name()) {
        let detail =
            format!("the profile has the same node selector as the performance profile {:?}", twin.short_name());
        check.invalid("nodeSelector", &profile.spec.node_selector, detail);
    }
    let architecture = check.nodes(&nodes.iter().copied().filter(|node| selects(profile, node)).collect_vec());
    check.fields(architecture);
    check.findings
}

/// Runs only the checks that need no other object, so that a change elsewhere cannot invalidate a profile in use.
pub fn on_its_own(profile: &PerformanceProfile) -> Result<Cpus, Vec<Finding>> {
    let mut check = Check { spec: &profile.spec, findings: Vec::new() };
    let cpus = check.fields(None);
    if check.findings.is_empty() { Ok(cpus) } else { Err(check.findings) }
}

struct Check<'a> {
    spec: &'a PerformanceProfileSpec,
    findings: Vec<Finding>,
}

impl Check<'_> {
    fn add(&mut self, path: &'static str, fault: Fault, detail: impl ToString) {
        self.findings.push(Finding { path, fault, detail: detail.to_string() });
    }

    fn invalid(&mut self, path: &'static str, value: impl Serialize, detail: impl ToString) {
        self.add(path, Fault::Invalid(json!(value)), detail);
    }

    fn fields(&mut self, architecture: Option<&str>) -> Cpus {
        let cpus = self.cpus();
        self.selectors();
        self.kernel_page_size(architecture);
        self.huge_pages(architecture);
        self.workload(&cpus);
        self.net();
        self.frequencies();
        cpus
    }

    fn cpus(&mut self) -> Cpus {
        let cpu = &self.spec.cpu;
        for (path, name, list) in
            [("cpu.reserved", "reserved", &cpu.reserved), ("cpu.isolated", "isolated", &cpu.isolated)]
        {
            if list.is_empty() {
                self.invalid(path, list, format!("{name} CPUs can not be empty"));
            }
        }
        let lists = [
            ("reserved", Some(&cpu.reserved)),
            ("isolated", Some(&cpu.isolated)),
            ("offlined", cpu.offlined.as_ref()),
            ("shared", cpu.shared.as_ref()),
            ("ovsDpdk", cpu.ovs_dpdk.as_ref()),
        ];
        let sets = lists.map(|(name, list)| {
            let set = list.map_or("", String::as_str).parse::<CpuSet>();
            (name, set.map_err(|error| self.add("cpu", Fault::Internal, error)).unwrap_or_default())
        });
        for ((name, set), (other_name, other)) in sets.iter().cartesian_product(&sets) {
            if name != other_name && !set.0.is_disjoint(&other.0) {
                let both = go::list(set.0.intersection(&other.0));
                self.add("cpu", Fault::Forbidden, format!("{name} and {other_name} cpus overlap: {both}"));
            }
        }
        let [reserved, isolated, offlined, shared, ovs_dpdk] = sets.map(|(_, set)| set);
        Cpus { reserved, isolated, offlined, shared, ovs_dpdk }
    }

    fn selectors(&mut self) {
        let spec = self.spec;
        for (path, labels, detail) in [
            ("machineConfigLabel", &spec.machine_config_label, "you should provide only 1 MachineConfigLabel"),
            (
                "machineConfigPoolSelector",
                &spec.machine_config_pool_selector,
                "you should provide only 1 MachineConfigPoolSelector",
            ),
            ("nodeSelector", &spec.node_selector, "you should provide ony 1 NodeSelector"),
        ] {
            if labels.len() > 1 {
                self.invalid(path, labels, detail);
            }
        }
        let names_a_role = spec.node_selector.keys().next().is_some_and(|key| key.matches('/').count() == 1);
        if !names_a_role && (spec.machine_config_label.is_empty() || spec.machine_config_pool_selector.is_empty()) {
            let detail = "machineConfigLabels or machineConfigPoolSelector are not set, but we can not set it \
                          automatically because of an invalid NodeSelector label key that can't be split into domain/role";
            self.invalid("nodeSelector", &spec.node_selector, detail);
        }
    }

    /// Checks that the selected Nodes have the same architecture and CPU capacity, and returns that architecture.
    fn nodes<'n>(&mut self, nodes: &[&'n Node]) -> Option<&'n str> {
        let facts = |node: &'n Node| {
            let status = node.status.as_ref();
            let info = status.and_then(|status| status.node_info.as_ref());
            let cpus =
                status.and_then(|status| status.capacity.as_ref()?.get("cpu")).map_or("0", |cpus| cpus.0.as_str());
            info.map_or(("", "", cpus), |info| (info.machine_id.as_str(), info.architecture.as_str(), cpus))
        };
        let (first, architecture, cpus) = facts(nodes.first()?);
        let mut report = |detail| self.invalid("nodeSelector", &self.spec.node_selector, detail);
        if architecture.is_empty() {
            report(format!("Failed to detect architecture for node {first}"));
            return None;
        }
        for (id, its_architecture, its_cpus) in nodes.iter().map(|node| facts(node)) {
            if its_architecture != architecture {
                report(format!("Node {id} has architecture {its_architecture} but was expecting {architecture}"));
            }
            if its_cpus != cpus {
                report(format!("Node {id} has CPU capacity {its_cpus} but was expecting {cpus}"));
            }
        }
        Some(architecture)
    }

    fn kernel_page_size(&mut self, architecture: Option<&str>) {
        let size = self.spec.kernel_page_size.as_str();
        let allowed: &[&str] = if architecture == Some("amd64") { &["4k"] } else { &["4k", "64k"] };
        if !allowed.contains(&size) {
            self.invalid(
                "kernelPageSize",
                size,
                format!("KernelPageSize should be equal to one of: {}", allowed.join(", ")),
            );
        } else if size == "64k" && self.spec.has_real_time_kernel() {
            self.invalid("kernelPageSize", size, "64k pages are not supported on ARM64 with a real-time kernel yet");
        }
    }

    fn huge_pages(&mut self, architecture: Option<&str>) {
        const DEFAULT_SIZE: &str = "hugepages.defaultHugepagesSize";
        let (spec, kernel) = (self.spec, self.spec.kernel_page_size.as_str());
        let allowed = match (architecture, kernel) {
            (Some("amd64"), _) => AMD64_SIZES.to_vec(),
            (Some("arm64"), "64k") => ARM64_64K_SIZES.to_vec(),
            (Some("arm64"), _) => ARM64_4K_SIZES.to_vec(),
            _ => [AMD64_SIZES, ARM64_4K_SIZES, ARM64_64K_SIZES].concat().into_iter().unique().collect(),
        };
        let sizes = format!("huge page sizes for the selected kernel page size {kernel} are: {}", go::list(&allowed));
        match spec.default_page_size() {
            None if !spec.pages().is_empty() => {
                self.add(
                    DEFAULT_SIZE,
                    Fault::Required,
                    "defaultHugepagesSize must be specified when hugepages are configured",
                );
            }
            Some(size) if !allowed.contains(&size) => {
                self.invalid(DEFAULT_SIZE, size, format!("The compatible default {sizes}"))
            }
            _ => {}
        }
        for page in spec.pages() {
            if !allowed.contains(&page.size.as_str()) {
                self.invalid("hugepages.pages", page, format!("The compatible {sizes}"));
            }
            if page.count < 0 {
                self.invalid("hugepages.pages", page, "the count must not be negative");
            }
        }
        for page in spec.pages().iter().duplicates_by(|page| (&page.size, page.node)) {
            let place = match page.node {
                Some(node) => format!("with specified NUMA node {node}"),
                None => "without the specified NUMA node".to_owned(),
            };
            let detail = format!("the page with the size {:?} and {place}, has duplication", page.size);
            self.invalid("hugepages.pages", page, detail);
        }
    }

    fn workload(&mut self, cpus: &Cpus) {
        const HINTS: &str = "Invalid WorkloadHints configuration";
        let (policy, hints) = (self.spec.topology_policy(), self.spec.hints());
        if !["none", "best-effort", "restricted", "single-numa-node"].contains(&policy) {
            self.invalid("numa.topologyPolicy", policy, "unrecognized value for topologyPolicy");
        }
        if self.spec.has_real_time_kernel() && !hints.real_time {
            let detail = "realtime kernel is enabled, but realtime workload hint is explicitly disable";
            self.invalid("workloadHints.realTime", false, detail);
        }
        if hints.high_power_consumption == Some(true) && hints.per_pod_power_management == Some(true) {
            let detail = format!("{HINTS}: HighPowerConsumption and PerPodPowerManagement can not be both enabled");
            self.invalid("workloadHints.HighPowerConsumption", true, detail);
        }
        if hints.mixed_cpus == Some(true) && cpus.shared.0.is_empty() {
            self.invalid(
                "workloadHints.MixedCpus",
                true,
                format!("{HINTS}: MixedCpus enabled but no shared CPUs were specified"),
            );
        }
    }

    fn net(&mut self) {
        let is_id = |id: &str| {
            let digits = id.strip_prefix("0x").unwrap_or_default();
            (1..=4).contains(&digits.len()) && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
        };
        for device in self.spec.net.iter().flat_map(|net| &net.devices) {
            if device.interface_name.as_deref() == Some("") {
                self.invalid("net.devices", device, "device name cannot be empty");
            }
            for (what, id) in [("vendor", &device.vendor_id), ("model", &device.device_id)] {
                if let Some(id) = id.as_ref().filter(|id| !is_id(id)) {
                    let detail = format!(
                        "device {what} ID {id} has an invalid format. It must be 0x and 1 to 4 hexadecimal digits"
                    );
                    self.invalid("net.devices", device, detail);
                }
            }
            if device.device_id.is_some() && device.vendor_id.is_none() {
                self.invalid(
                    "net.devices",
                    device,
                    "device model ID can not be used without specifying the device vendor ID.",
                );
            }
        }
    }

    fn frequencies(&mut self) {
        let Some(tuning) = &self.spec.hardware_tuning else { return };
        let (Some(isolated), Some(reserved)) = (tuning.isolated_cpu_freq, tuning.reserved_cpu_freq) else {
            return self.invalid("hardwareTuning", tuning, "both isolated and reserved cpu frequency must be declared");
        };
        for (path, name, frequency) in [
            ("hardwareTuning.isolatedCpuFreq", "isolated", isolated),
            ("hardwareTuning.reservedCpuFreq", "reserved", reserved),
        ] {
            if frequency == 0 {
                self.invalid(path, frequency, format!("{name} cpu frequency can not be equal to 0"));
            }
        }
    }
}
