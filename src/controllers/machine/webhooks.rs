//! The admission webhooks for Machines and MachineSets. On bare metal, upstream does not look at the providerSpec.

use itertools::chain;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::json;

use super::lifecycle;
use crate::{
    api::{HookList, LifecycleHook, Machine, MachineSet, meta::Meta, selector::Selector},
    controllers::descriptor::webhook::{Denial, Webhook},
    engine::View,
};

pub fn all() -> Vec<Webhook> {
    const CONFIGURATION: &str = "machine-api";
    vec![
        Webhook::mutating(CONFIGURATION, "default.machine.machine.openshift.io", default).only_on_create(),
        Webhook::mutating(CONFIGURATION, "default.machineset.machine.openshift.io", default_set).only_on_create(),
        Webhook::validating(CONFIGURATION, "validation.machine.machine.openshift.io", validate),
        Webhook::validating(CONFIGURATION, "validation.machineset.machine.openshift.io", validate_set),
    ]
}

fn default(view: &View, machine: &mut Machine) {
    lifecycle::default_cluster_label(view, machine);
}

/// Changes nothing. Upstream registers this webhook on every platform, but has defaults only for the clouds.
fn default_set(_: &View, _: &mut MachineSet) {}

fn validate(_: &View, old: Option<&Machine>, new: &Machine) -> Result<(), Denial> {
    let Some(old) = old.filter(|_| new.is_deleting()) else { return Ok(()) };
    let (old, new) = (&old.spec.lifecycle_hooks, &new.spec.lifecycle_hooks);
    let complaints = chain(
        late_hooks("preDrain", "pre-drain", &old.pre_drain, &new.pre_drain),
        late_hooks("preTerminate", "pre-terminate", &old.pre_terminate, &new.pre_terminate),
    );
    Denial::check(Denial::Forbidden, complaints)
}

fn late_hooks(field: &str, stage: &str, old: &[LifecycleHook], new: &[LifecycleHook]) -> Option<String> {
    let late: Vec<_> = new.iter().filter(|hook| !old.contains(hook)).cloned().collect();
    (!late.is_empty()).then(|| {
        format!(
            "spec.lifecycleHooks.{field}: Forbidden: {stage} hooks are immutable when machine is marked for deletion: \
             the following hooks are new or changed: {}",
            HookList(&late)
        )
    })
}

fn validate_set(_: &View, old: Option<&MachineSet>, new: &MachineSet) -> Result<(), Denial> {
    let has_changed = old.is_some_and(|old| !is_same(&old.spec.selector, &new.spec.selector));
    let change = has_changed.then(|| "spec.selector: Forbidden: selector is immutable".to_owned());
    // A set that is being deleted is allowed a selector that does not match its template's labels. The set may have
    // been created while the webhook was down, and the garbage collector must still be able to remove its finalizers.
    let mismatch = selector_mismatch(new).filter(|_| !new.is_deleting());
    Denial::check(Denial::Forbidden, chain(change, mismatch))
}

/// Whether two selectors are equal. An empty map or list counts as absent, since Go clients drop it.
fn is_same(a: &LabelSelector, b: &LabelSelector) -> bool {
    a.match_labels.iter().flatten().eq(b.match_labels.iter().flatten())
        && a.match_expressions.iter().flatten().eq(b.match_expressions.iter().flatten())
}

fn selector_mismatch(set: &MachineSet) -> Option<String> {
    let (selector, labels) = (&set.spec.selector, &set.spec.template.metadata.labels);
    match Selector::parse(selector) {
        Ok(selector) if selector.matches(labels) => None,
        Ok(_) => Some(format!(
            "spec.template.metadata.labels: Invalid value: {}: `selector` does not match template `labels`",
            json!(labels)
        )),
        Err(error) => Some(format!(
            "spec.selector: Invalid value: {}: could not convert label selector to selector: {error}",
            json!(selector)
        )),
    }
}
