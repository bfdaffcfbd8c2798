//! Builds a PerformanceProfile's Tuned, and the kernel arguments that TuneD would work out from it.

use std::convert::Infallible;

use itertools::Itertools;

use super::{binding::Binding, validation::Cpus};
use crate::{
    api::{
        Condition, PerformanceProfile, PerformanceProfileSpec, TUNING_NAMESPACE, Tuned, TunedProfileText,
        TunedRecommendation, TunedSpec, meta::Meta,
    },
    engine::{Effect, Plan, View},
    model::cpu_set::CpuSet,
};

const PREFIX: &str = "openshift-node-performance";
const PRIORITY: i64 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Processor {
    #[strum(to_string = "amd-x86")]
    Amd,
    #[strum(to_string = "arm-aarch64")]
    Arm,
    #[strum(to_string = "intel-x86")]
    Intel,
}

pub(super) fn name(profile: &PerformanceProfile) -> String {
    format!("{PREFIX}-{}", profile.short_name())
}

pub(super) fn of(profile: &PerformanceProfile, binding: &Binding, cpus: &Cpus) -> Tuned {
    let bootloader =
        |key: &str, arguments: Vec<String>| format!("[bootloader]\ncmdline_{key}=+{}\n", arguments.join(" "));
    let variant =
        |kind: &str, data| TunedProfileText { name: format!("{PREFIX}-{kind}-{}", profile.short_name()), data };
    let common = common_arguments(&profile.spec, cpus, "${not_isolated_cpumask}", "${not_isolated_cores_expanded}");
    let data = format!("[variables]\nisolated_cores={}\n\n{}", cpus.isolated, bootloader("performance", common));
    let by_processor = [Processor::Amd, Processor::Arm, Processor::Intel].map(|processor| {
        variant(&processor.to_string(), bootloader("processor", processor_arguments(&profile.spec, processor)))
    });
    let general = [
        TunedProfileText { name: name(profile), data },
        variant("rt", "[main]\nsummary=For the real-time kernel\n".to_owned()),
    ];
    let recommendation = TunedRecommendation {
        profile: name(profile),
        priority: PRIORITY,
        machine_config_labels: binding.labels.clone(),
        ..TunedRecommendation::default()
    };
    let profiles = general.into_iter().chain(by_processor).collect();
    let mut tuned = Tuned::new(
        &name(profile),
        TunedSpec { profile: profiles, recommend: vec![recommendation], ..TunedSpec::default() },
    );
    tuned.metadata.namespace = Some(TUNING_NAMESPACE.to_owned());
    tuned
}

/// Reports in a Tuned's status whether it is valid. It is invalid if it gives one name to two different profiles.
pub fn judge(view: &View, tuned: &Tuned) -> Plan<Infallible> {
    let distinct = tuned.spec.profile.iter().unique_by(|profile| (&profile.name, &profile.data));
    let condition = match distinct.map(|profile| &profile.name).duplicates().next() {
        None => Condition::new("Valid", true).with_reason("AsExpected"),
        Some(name) => Condition::new("Valid", false)
            .with_reason("Duplicate")
            .with_message(format!("there are different profiles named {name}")),
    };
    let write = Effect::patch_status(tuned, |tuned| {
        tuned.status.get_or_insert_default().conditions.set_keeping_time(condition, view.now());
    });
    let profile = tuned.controller().and_then(|owner| view.named::<PerformanceProfile>(&owner.name));
    Plan::of(write.map(|write| profile.into_iter().fold(write, Effect::on_behalf_of)))
}

/// Returns the profile's kernel arguments for a Node with this processor and number of CPUs.
pub(super) fn kernel_arguments(
    spec: &PerformanceProfileSpec,
    cpus: &Cpus,
    processor: Processor,
    count: u32,
) -> Vec<String> {
    let others = (0..count.min(crate::model::cpu_set::MAX_CPUS)).filter(|cpu| !cpus.isolated.0.contains(cpu));
    let housekeeping = CpuSet(others.chain(cpus.reserved.0.iter().copied()).collect());
    let common = common_arguments(spec, cpus, &housekeeping.mask(), &housekeeping.0.iter().join(","));
    [common, processor_arguments(spec, processor)].concat()
}

fn common_arguments(spec: &PerformanceProfileSpec, cpus: &Cpus, mask: &str, housekeeping: &str) -> Vec<String> {
    let isolated = &cpus.isolated;
    let domain = if spec.cpu.balance_isolated == Some(false) { "domain," } else { "" };
    let mut parts = vec![format!(
        "skew_tick=1 nohz=on rcu_nocbs={isolated} tuned.non_isolcpus={mask} systemd.cpu_affinity={housekeeping} \
         isolcpus={domain}managed_irq,{isolated} nohz_full={isolated}"
    )];
    parts.extend(spec.hints().real_time.then(|| "nosoftlockup rcutree.kthread_prio=11".to_owned()));
    parts.extend(spec.default_page_size().map(|size| format!("default_hugepagesz={size}")));
    let (anywhere, placed): (Vec<_>, Vec<_>) = spec.pages().iter().partition(|page| page.node.is_none());
    parts.extend(anywhere.iter().map(|page| format!("hugepagesz={} hugepages={}", page.size, page.count)));
    // 2M pages that are reserved on one NUMA node are allocated after boot, so the arguments above leave them out. But
    // the kernel offers a non-default page size only if its arguments name that size, so it is named with a count of 0.
    let [small_anywhere, small_placed] = [anywhere, placed].map(|pages| pages.iter().any(|page| page.size == "2M"));
    if spec.default_page_size() == Some("1G") && small_placed && !small_anywhere {
        parts.push("hugepagesz=2M hugepages=0".to_owned());
    }
    words(parts.iter().chain(&spec.additional_kernel_args).map(String::as_str))
}

fn processor_arguments(spec: &PerformanceProfileSpec, processor: Processor) -> Vec<String> {
    let (hints, is_intel) = (spec.hints(), processor == Processor::Intel);
    let scaling = match processor {
        Processor::Arm => return words(["iommu.passthrough=1"]),
        _ if hints.per_pod_power_management == Some(true) => "passive",
        Processor::Amd if spec.hardware_tuning.is_none() => "guided",
        Processor::Amd | Processor::Intel => "active",
    };
    let scaling = format!("{}_pstate={scaling}", if is_intel { "intel" } else { "amd" });
    let is_hungry = hints.high_power_consumption == Some(true);
    let parts = [
        (is_intel, "intel_iommu=on"),
        (true, "iommu=pt"),
        (true, &scaling),
        (hints.real_time, "tsc=reliable nmi_watchdog=0 mce=off"),
        (is_hungry, "processor.max_cstate=1"),
        (is_hungry && is_intel, "intel_idle.max_cstate=0"),
        (is_hungry && hints.real_time, "idle=poll"),
    ];
    words(parts.into_iter().filter(|(applies, _)| *applies).map(|(_, part)| part))
}

fn words<'a>(parts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    parts.into_iter().flat_map(str::split_whitespace).map(str::to_owned).collect()
}
