//! The admission webhook that validates PerformanceProfiles.

use super::profile::validation;
use crate::{
    api::PerformanceProfile,
    controllers::descriptor::webhook::{Denial, Webhook},
    engine::View,
};

pub fn webhook() -> Webhook {
    Webhook::validating("performance-addon-operator", "vwb.performance.openshift.io", validate)
}

fn validate(view: &View, old: Option<&PerformanceProfile>, new: &PerformanceProfile) -> Result<(), Denial> {
    // An unchanged spec is not validated. A profile may be invalid because it was created while the webhook was down,
    // or because its Nodes have changed. Pausing it and removing its finalizers must still work.
    if old.is_some_and(|old| old.spec == new.spec) {
        return Ok(());
    }
    let findings = validation::in_cluster(new, &view.all(), &view.all());
    Denial::check(Denial::Invalid, findings.iter().map(ToString::to_string))
}
