//! The emulator reports a refusal for no longer than it lasts.

use k8s_openapi::api::core::v1::ConfigMap;

use crate::{
    api::{Settings, etcd::Membership, meta::Meta},
    simulation::rule::{Present, RuleSet, rules},
};

pub const RULES: RuleSet =
    RuleSet { at_every_write: &[], every_second: &[], once_converged: rules![no_refusal_is_reported_after_its_end] };

/// Every ConfigMap but the settings and the members is a published refusal.
fn no_refusal_is_reported_after_its_end(present: &Present) -> Option<String> {
    let report =
        present.cluster.all::<ConfigMap>().find(|map| ![Settings::key(), Membership::key()].contains(&map.key()))?;
    present.denials.standing.is_empty().then(|| format!("this is still reported: {:?}", report.data))
}
