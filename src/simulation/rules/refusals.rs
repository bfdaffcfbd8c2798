//! Checks that the emulator stops reporting a refusal once it has ended.

use k8s_openapi::api::core::v1::ConfigMap;

use crate::{
    api::meta::Meta,
    simulation::rule::{Present, RuleSet, rules},
};

pub const RULES: RuleSet =
    RuleSet { at_every_write: &[], every_second: &[], once_converged: rules![no_refusal_is_reported_after_its_end] };

fn no_refusal_is_reported_after_its_end(present: &Present) -> Option<String> {
    let report = present.cluster.all::<ConfigMap>().find(|map| map.label("fauxmetal.test/refusal").is_some())?;
    present.denials.standing.is_empty().then(|| format!("this is still reported: {:?}", report.data))
}
