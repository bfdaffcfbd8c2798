//! The admission webhooks for Metal3Remediations and their templates.

use std::time::Duration;

use serde_json::json;

use crate::{
    api::{Metal3Remediation, Metal3RemediationTemplate, RemediationStrategy, duration, meta::Meta},
    controllers::descriptor::webhook::{Denial, Webhook},
    engine::View,
};

const SHORTEST_TIMEOUT: Duration = Duration::from_secs(100);
const FEWEST_RETRIES: i32 = 1;

pub fn all() -> Vec<Webhook> {
    const CONFIGURATION: &str = "machine-api-metal3-remediation";
    vec![
        Webhook::mutating(
            CONFIGURATION,
            "default.metal3remediationtemplate.infrastructure.cluster.x-k8s.io",
            default_template,
        ),
        Webhook::validating(CONFIGURATION, "validation.metal3remediation.infrastructure.cluster.x-k8s.io", validate),
        Webhook::validating(
            CONFIGURATION,
            "validation.metal3remediationtemplate.infrastructure.cluster.x-k8s.io",
            validate_template,
        ),
    ]
}

/// Sets defaults for the fields that were sent as Go's zero values. The schema has already defaulted omitted fields.
fn default_template(_: &View, template: &mut Metal3RemediationTemplate) {
    let strategy = &mut template.spec.template.spec.strategy;
    if strategy.type_.is_empty() {
        RemediationStrategy::REBOOT.clone_into(&mut strategy.type_);
    }
    strategy.retry_limit = strategy.retry_limit.max(FEWEST_RETRIES);
}

fn validate_template(
    _: &View,
    _: Option<&Metal3RemediationTemplate>,
    new: &Metal3RemediationTemplate,
) -> Result<(), Denial> {
    let words = ["only supported remediation strategy is reboot", "minimum retrylimit is 1"];
    check("spec.template.spec.strategy", &new.spec.template.spec.strategy, words)
}

fn validate(_: &View, _: Option<&Metal3Remediation>, new: &Metal3Remediation) -> Result<(), Denial> {
    if new.is_deleting() {
        return Ok(());
    }
    check("spec.strategy", &new.spec.strategy, ["is only supported remediation strategy", "is minimum retrylimit"])
}

/// Validates a remediation strategy. The caller supplies the messages for a bad type and a bad retry limit, because
/// upstream words them differently for a Metal3Remediation and for a Metal3RemediationTemplate.
fn check(path: &str, strategy: &RemediationStrategy, [bad_type, bad_limit]: [&str; 2]) -> Result<(), Denial> {
    let RemediationStrategy { type_, retry_limit, timeout } = strategy;
    let bad_timeout = match duration::parse(timeout) {
        Ok(timeout) => (timeout < SHORTEST_TIMEOUT).then(|| "min duration is 100s".to_owned()),
        Err(error) => Some(error.to_string()),
    };
    let fields = [
        ("timeout", json!(timeout), bad_timeout.as_deref()),
        ("type", json!(type_), (type_ != RemediationStrategy::REBOOT).then_some(bad_type)),
        ("retryLimit", json!(retry_limit), (*retry_limit < FEWEST_RETRIES).then_some(bad_limit)),
    ];
    let complaints = fields.into_iter().filter_map(|(field, value, complaint)| {
        Some(format!("{path}.{field}: Invalid value: {value}: {}", complaint?))
    });
    Denial::check(Denial::Invalid, complaints)
}
