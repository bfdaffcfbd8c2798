//! Generates the MachineConfig `50-nto-<pool>` with a PerformanceProfile's kernel arguments, which depend on the pool's
//! hardware.

use std::convert::Infallible;

use itertools::Itertools;
use kube::ResourceExt;

use super::{
    binding::{Binding, Labels},
    tuned::{self, Processor},
    validation,
};
use crate::{
    api::{
        HardwareDetails, MachineConfig, MachineConfigPool, MachineConfigSpec, PerformanceProfile, Tuned, meta::Meta,
    },
    controllers::{
        links,
        machine_config::{generated, pool::members},
    },
    engine::{Effect, Index, Plan, View},
};

const PREFIX: &str = "50-nto-";
const GENERATED_BY: &str = "tuned.openshift.io/generated-by-controller-version";

const OURS: Index<MachineConfig, ()> =
    Index::new("boot arguments", |config| Vec::from_iter(config.annotation(GENERATED_BY).map(drop)));

/// Keeps a `50-nto-<pool>` MachineConfig for each pool with a profile. If a pool has several, the oldest profile wins.
pub fn plan(view: &View) -> Plan<Infallible> {
    let profiles = view.all::<PerformanceProfile>().into_iter().sorted_by_key(|profile| profile.created_at());
    let wanted = profiles.filter_map(|profile| Some((profile, wanted(view, profile)?)));
    let wanted = wanted.unique_by(|(_, config)| config.name_any()).collect_vec();
    let is_needless = |config: &&MachineConfig| {
        let Some(pool) = config.short_name().strip_prefix(PREFIX) else { return false };
        let is_used = view.named::<MachineConfigPool>(pool).is_some() && is_asked_for(view, config.labels());
        !is_used && !config.is_deleting() && !wanted.iter().any(|(_, wanted)| wanted.key() == config.key())
    };
    let deletions: Plan<_> = view.find(&OURS, &()).into_iter().filter(is_needless).map(Effect::delete).collect();
    let ensure =
        |(profile, config)| Some(generated::ensure_config(view, config)?.on_behalf_of::<PerformanceProfile>(profile));
    deletions.and_all(wanted.into_iter().filter_map(ensure))
}

fn is_asked_for(view: &View, labels: &Labels) -> bool {
    let mut recommendations = view.all::<Tuned>().into_iter().flat_map(|tuned| &tuned.spec.recommend);
    recommendations.any(|recommendation| recommendation.machine_config_labels == *labels)
}

/// Builds a profile's MachineConfig. Returns `None` if the profile is not in effect, or its pool has no Nodes.
fn wanted(view: &View, profile: &PerformanceProfile) -> Option<MachineConfig> {
    if profile.is_deleting() || profile.is_paused() {
        return None;
    }
    let binding = Binding::of(view, profile).ok().filter(|binding| is_asked_for(view, &binding.labels))?;
    let cpus = validation::on_its_own(profile).ok()?;
    // The CPU count is read from the BareMetalHost, not from the Node, since the profile can take CPUs offline and so
    // change the count that the Node reports.
    let oldest_first = members(view, binding.pool).into_iter().sorted_by_key(|member| member.node.created_at());
    let host = oldest_first.filter_map(|member| links::host_of_node(view, member.node)).next()?;
    let hardware = host.status.as_ref().and_then(|status| status.hardware.clone()).unwrap_or_default();
    let kernel_arguments = tuned::kernel_arguments(&profile.spec, &cpus, processor(&hardware), hardware.cpu.count);

    let name = format!("{PREFIX}{}", binding.pool.short_name());
    let mut config = MachineConfig::new(&name, MachineConfigSpec { kernel_arguments, ..MachineConfigSpec::default() });
    config.annotate(GENERATED_BY, generated::controller_version());
    *config.labels_mut() = binding.labels;
    Some(config)
}

fn processor(hardware: &HardwareDetails) -> Processor {
    let model = hardware.cpu.extra.get("model").and_then(|model| model.as_str()).unwrap_or_default();
    match hardware.cpu.arch.as_str() {
        "aarch64" => Processor::Arm,
        _ if model.contains("AMD") => Processor::Amd,
        _ => Processor::Intel,
    }
}
