//! Reports each MachineConfig that no pool selects, since it has no effect. Rendered MachineConfigs are exempt.

use itertools::Itertools;
use kube::ResourceExt;

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::{
    api::{meta::Meta, selector::Selector},
    diagnose::journal::subject::Subject,
};

pub fn judge(Evidence { pools: state, .. }: &Evidence) -> Vec<Finding> {
    let selectors =
        state.pools.iter().filter_map(|pool| Selector::parse(pool.spec.machine_config_selector.as_ref()?).ok());
    let selectors = selectors.filter(|selector| !selector.is_empty()).collect_vec();
    let inputs = state.configs.iter().filter(|config| !config.is_rendered() && !config.is_deleting());
    let unselected = inputs.filter(|config| !selectors.iter().any(|selector| selector.matches(config.labels())));
    let findings = unselected.map(|config| {
        let labels = config.labels().iter().map(|(key, value)| format!("{key}={value}")).join(",");
        let message = format!("no pool selects MachineConfig {}, whose labels are {{{labels}}}", config.short_name());
        let finding =
            Finding::new(RuleName::UnselectedMachineConfig, config.created_at(), [Subject::of(config)], message);
        // For a MachineConfig that a controller has generated, the finding may go away by itself, since such a
        // MachineConfig is deleted a moment after its pool is.
        if config.annotations().keys().any(|key| key.ends_with("/generated-by-controller-version")) {
            finding.transient()
        } else {
            finding
        }
    });
    findings.collect()
}
