//! Builds the objects that are generated from a PerformanceProfile.

use itertools::Itertools;
use k8s_openapi::api::node::v1::{RuntimeClass, Scheduling};
use kube::ResourceExt;
use serde_json::json;

use super::{
    binding::Binding,
    tuned,
    validation::{self, Cpus},
};
use crate::{
    api::{
        KernelType, KubeletConfig, KubeletConfigSpec, KubeletConfiguration, MachineConfig, MachineConfigSpec,
        PerformanceProfile, Tuned, keys, meta::Meta,
    },
    controllers::machine_config::generated::owned_by,
    model::{
        ignition,
        quantity::parse_millis,
        shorthand::{named, selecting},
        tuning::{HUGEPAGES_COUNT, HUGEPAGES_KIB, HUGEPAGES_UNIT, OFFLINE_CPUS, OFFLINE_UNIT, page_kib},
    },
};

const RUNTIME_HANDLER: &str = "high-performance";
const SCRIPTS: [&str; 4] = [
    "/usr/local/bin/hugepages-allocation.sh",
    "/usr/local/bin/set-cpus-offline.sh",
    "/usr/local/bin/clear-irqbalance-banned-cpus.sh",
    "/usr/local/bin/cpuset-configure.sh",
];
const EVICTION_HARD: [(&str, &str); 4] = [
    ("memory.available", "100Mi"),
    ("nodefs.available", "10%"),
    ("nodefs.inodesFree", "5%"),
    ("imagefs.available", "15%"),
];

pub struct Components {
    pub machine_config: MachineConfig,
    pub kubelet_config: KubeletConfig,
    pub tuned: Tuned,
    pub runtime_class: RuntimeClass,
}

/// Returns the name of the profile's KubeletConfig and RuntimeClass.
pub fn name(profile: &PerformanceProfile) -> String {
    format!("performance-{}", profile.short_name())
}

pub fn machine_config_name(profile: &PerformanceProfile) -> String {
    format!("50-{}", name(profile))
}

impl Components {
    /// Builds a profile's objects. The profile is validated again here, because the webhook may have been down.
    pub fn of(profile: &PerformanceProfile, binding: &Binding) -> Result<Self, String> {
        let cpus = validation::on_its_own(profile).map_err(|findings| findings.iter().join(", "))?;
        Ok(Self {
            machine_config: owned_by(machine_config(profile, binding, &cpus), profile),
            kubelet_config: owned_by(kubelet_config(profile, binding, &cpus)?, profile),
            tuned: owned_by(tuned::of(profile, binding, &cpus), profile),
            runtime_class: owned_by(runtime_class(profile), profile),
        })
    }
}

fn machine_config(profile: &PerformanceProfile, binding: &Binding, cpus: &Cpus) -> MachineConfig {
    let spec = &profile.spec;
    let runtimes = format!(
        "[crio.runtime]\ninfra_ctr_cpuset = \"{}\"\n\n[crio.runtime.runtimes.{RUNTIME_HANDLER}]\n",
        cpus.reserved
    );
    let scripts = SCRIPTS
        .map(|path| (path, "#!/bin/sh\n# A stand-in: fauxmetal runs nothing from a MachineConfig.\n".to_owned()));
    let files = scripts.into_iter().chain([("/etc/crio/crio.conf.d/99-runtimes.conf", runtimes)]).collect_vec();

    let always = ["cpuset-configure.service", "clear-irqbalance-banned-cpus.service", "ocp-tuned-one-shot.service"];
    let mut units = always.map(|name| unit(name, &[])).to_vec();
    if !cpus.offlined.0.is_empty() {
        units.push(unit(OFFLINE_UNIT, &[(OFFLINE_CPUS, cpus.offlined.0.iter().join(","))]));
    }
    units.extend(spec.pages().iter().filter_map(|page| {
        let (node, kib) = (page.node?, page_kib(&page.size)?);
        let variables = [
            (HUGEPAGES_COUNT, page.count.to_string()),
            (HUGEPAGES_KIB, kib.to_string()),
            ("NUMA_NODE", node.to_string()),
        ];
        Some(unit(&format!("{HUGEPAGES_UNIT}{kib}kB-NUMA{node}.service"), &variables))
    }));

    let kernel = match spec.kernel_page_size.as_str() {
        _ if spec.has_real_time_kernel() => KernelType::Realtime,
        "64k" => KernelType::LargePages,
        _ => KernelType::Default,
    };
    let spec = MachineConfigSpec {
        config: Some(ignition::build("3.2.0", &files, &units)),
        kernel_type: kernel.to_string(),
        ..MachineConfigSpec::default()
    };
    let mut config = MachineConfig::new(&machine_config_name(profile), spec);
    config.labels_mut().clone_from(&binding.labels);
    config
}

fn unit(name: &str, variables: &[(&str, String)]) -> (String, String) {
    let environment = variables.iter().map(|(name, value)| format!("Environment={name}={value}\n")).join("");
    (name.to_owned(), format!("[Service]\nType=oneshot\n{environment}ExecStart=/bin/true\n"))
}

fn kubelet_config(profile: &PerformanceProfile, binding: &Binding, cpus: &Cpus) -> Result<KubeletConfig, String> {
    let chosen = Some(&profile.spec.machine_config_pool_selector).filter(|labels| !labels.is_empty());
    let labels = chosen.unwrap_or(binding.pool.labels()).clone();
    let spec = KubeletConfigSpec {
        machine_config_pool_selector: Some(selecting(labels)),
        kubelet_config: Some(json!(kubelet_configuration(profile, cpus)?)),
        ..KubeletConfigSpec::default()
    };
    Ok(KubeletConfig::new(&name(profile), spec))
}

fn kubelet_configuration(profile: &PerformanceProfile, cpus: &Cpus) -> Result<KubeletConfiguration, String> {
    let start = profile.annotation(keys::PROFILE_KUBELET_CONFIG).unwrap_or("{}").trim_start_matches('\u{feff}');
    let mut kubelet: KubeletConfiguration = serde_json::from_str(start)
        .map_err(|error| format!("the annotation {} cannot be read: {error}", keys::PROFILE_KUBELET_CONFIG))?;
    // Null values are removed. The API server would drop them, so the stored KubeletConfig would never equal this one.
    kubelet.extra.values_mut().for_each(|value| {
        let set = value.take();
        json_patch::merge(value, &set);
    });
    kubelet.extra.retain(|_, value| !value.is_null());

    let mut reserved = cpus.reserved.clone();
    reserved.0.extend(&cpus.ovs_dpdk.0);
    if profile.spec.hints().mixed_cpus == Some(true) {
        reserved.0.extend(&cpus.shared.0);
    }
    kubelet.reserved_system_cpus = Some(reserved.to_string());

    let eviction = kubelet.eviction_hard.get_or_insert_default();
    for (signal, threshold) in EVICTION_HARD {
        eviction.entry(signal.to_owned()).or_insert(threshold.to_owned());
    }
    let mut memory = vec![eviction["memory.available"].clone()];
    for reservation in [&mut kubelet.kube_reserved, &mut kubelet.system_reserved] {
        memory
            .push(reservation.get_or_insert_default().entry("memory".to_owned()).or_insert("500Mi".to_owned()).clone());
    }

    let policy = profile.spec.topology_policy();
    let mut set = |field: &str, value| kubelet.extra.insert(field.to_owned(), value);
    set("apiVersion", json!("kubelet.config.k8s.io/v1beta1"));
    set("kind", json!("KubeletConfiguration"));
    set("cpuManagerPolicy", json!("static"));
    set("cpuManagerReconcilePeriod", json!("5s"));
    set("topologyManagerPolicy", json!(policy));
    if matches!(policy, "restricted" | "single-numa-node") {
        set("memoryManagerPolicy", json!("Static"));
        set("reservedMemory", json!([{"numaNode": 0, "limits": {"memory": sum(&memory)?}}]));
    }
    if policy == "single-numa-node" {
        set("cpuManagerPolicyOptions", json!({"full-pcpus-only": "true"}));
    }
    Ok(kubelet)
}

fn sum(quantities: &[String]) -> Result<String, String> {
    let millis = quantities.iter().map(|quantity| parse_millis(quantity)).fold_ok(0, i128::saturating_add);
    let bytes = millis.map_err(|error| error.to_string())? / 1000;
    Ok(if bytes % (1 << 20) == 0 { format!("{}Mi", bytes >> 20) } else { bytes.to_string() })
}

fn runtime_class(profile: &PerformanceProfile) -> RuntimeClass {
    let node_selector = Some(profile.spec.node_selector.clone()).filter(|labels| !labels.is_empty());
    RuntimeClass {
        metadata: named(name(profile)),
        handler: RUNTIME_HANDLER.to_owned(),
        scheduling: Some(Scheduling { node_selector, tolerations: None }),
        overhead: None,
    }
}
