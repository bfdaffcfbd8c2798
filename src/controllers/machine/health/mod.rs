//! Runs MachineHealthChecks.
//!
//! [`policy`] judges each Machine, and [`route`] picks its remediation, which may go through a [`template`]. This file
//! counts the Machines, and allows no remediation while too many are not healthy.

mod policy;
mod route;
mod template;

use std::time::Duration;

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use self::{
    policy::{InvalidSpec, Policy, Verdict},
    route::{CheckedMachine, Remediation},
    template::{Template, TemplateError},
};
use crate::{
    api::{
        Condition, Machine, MachineHealthCheck,
        health_check_condition::{REMEDIATION_ALLOWED, REQUEST_AVAILABLE, TEMPLATE_AVAILABLE},
        keys,
        meta::Meta,
    },
    engine::{Action, Effect, Event, Plan, Planner, View},
    model::{
        object::ObjectId,
        reason::{Code, Explain, Reason, Remedy},
    },
};

/// The planner is debounced by this long, so that a burst of changes to the counts causes one write.
const DEBOUNCE: Duration = Duration::from_millis(100);

pub fn planner() -> Planner {
    Planner::for_each(plan).reporting_as("machinehealthcheck-controller").debounced(DEBOUNCE)
}

/// Returns the startup timeout of the first MachineHealthCheck that selects a Machine, unless that check turns the
/// timeout off.
pub fn startup_timeout(view: &View, machine: &Machine) -> Option<Duration> {
    let mut policies = view.all().into_iter().filter_map(|check| Policy::of(check).ok());
    policies.find(|policy| policy.selects(machine))?.startup_timeout
}

/// Why a MachineHealthCheck remediates nothing.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
enum Wait {
    #[error("it is paused by the annotation {}", keys::HEALTH_CHECK_PAUSED)]
    Paused,
    #[error(transparent)]
    Invalid(InvalidSpec),
    #[error("Remediation is not allowed, the number of not started or unhealthy machines exceeds maxUnhealthy ({0})")]
    TooManyUnhealthy(String),
    #[error(transparent)]
    Template(TemplateError),
}

impl Explain for Wait {
    fn explain(&self, check: &ObjectId) -> Reason {
        let reason = |code| Reason::new(code, self);
        match self {
            Self::Paused => reason(Code::HealthCheckPaused).with_remedy(Remedy::RemoveAnnotation {
                object: check.clone(),
                key: keys::HEALTH_CHECK_PAUSED.to_owned(),
            }),
            Self::Invalid(_) => reason(Code::InvalidSpec).with_remedy(Remedy::Edit(check.clone())),
            Self::TooManyUnhealthy(_) => reason(Code::TooManyUnhealthy),
            Self::Template(_) => reason(Code::TemplateUnusable),
        }
    }
}

fn plan(view: &View, check: &MachineHealthCheck) -> Plan<Wait> {
    if check.annotation(keys::HEALTH_CHECK_PAUSED).is_some() {
        return Plan::wait(Wait::Paused);
    }
    let policy = match Policy::of(check) {
        Ok(policy) => policy,
        Err(invalid) => return reject(view, check, invalid),
    };
    let judge = |machine| CheckedMachine { check, machine, verdict: policy.judge(view, machine) };
    let targets = policy.machines(view).into_iter().map(judge).collect_vec();
    let total = targets.len();
    let unhealthy = targets.iter().filter(|target| target.verdict != Verdict::Healthy).count();
    let headroom = policy.limit(total).checked_sub(unhealthy);

    let (mut plan, is_template_known) = match headroom {
        Some(_) => remediate(view, check, &targets),
        None => (short_circuit(check, total, unhealthy), false),
    };
    plan.events.extend(targets.iter().filter_map(CheckedMachine::detected_unhealthy));

    let as_count = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
    let write = Effect::patch_status(check, |check| {
        let status = check.status.get_or_insert_default();
        status.expected_machines = as_count(total);
        status.current_healthy = as_count(total - unhealthy);
        status.remediations_allowed = as_count(headroom.unwrap_or_default());
        let allowed = match &plan.waiting {
            Some(wait @ Wait::TooManyUnhealthy(_)) => forbidden("TooManyUnhealthy", wait),
            _ => Condition::new(REMEDIATION_ALLOWED, true),
        };
        status.conditions.set(allowed, view.now());
        let error = if let Some(Wait::Template(error)) = &plan.waiting { Some(error.condition()) } else { None };
        for type_ in [TEMPLATE_AVAILABLE, REQUEST_AVAILABLE] {
            match &error {
                Some(error) if error.type_ == type_ => status.conditions.set(error.clone(), view.now()),
                _ if is_template_known => status.conditions.remove(type_),
                _ => {}
            }
        }
    });
    // The status write goes first, so that a long list of remediations does not delay it.
    plan.effects.splice(..0, write);
    plan
}

/// Plans the remediations. The returned flag is false while it is not yet known whether `spec.remediationTemplate` can
/// be used. That is so just after a restart, until API discovery has found the kinds of the template and of the
/// requests that are made from it.
fn remediate(view: &View, check: &MachineHealthCheck, targets: &[CheckedMachine]) -> (Plan<Wait>, bool) {
    let Some(reference) = &check.spec.remediation_template else {
        return (next_batch(view, targets.iter().map(|target| target.directly(view))), true);
    };
    let template = match Template::find(view, reference) {
        Ok(template) => template,
        Err(mut plan) => {
            let is_known = plan.waiting.is_some();
            plan.waiting = plan.waiting.take().or_else(|| TemplateError::recorded(check));
            return (plan.map_wait(Wait::Template), is_known);
        }
    };
    let plan = next_batch(view, targets.iter().map(|target| target.by_template(view, &template)));
    let creates = plan.effects.iter().filter(|effect| matches!(effect.action, Action::Create(_)));
    let refusal = creates.filter_map(|create| view.refusal(create)).next().cloned();
    let error = template.blank.err().or(refusal.map(TemplateError::Refused));
    (Plan { waiting: error.map(Wait::Template), ..plan }, true)
}

fn next_batch(view: &View, steps: impl Iterator<Item = Remediation>) -> Plan<Wait> {
    let mut events = Vec::new();
    let effects = view.batch(steps.filter_map(|(effect, event)| {
        events.extend(event);
        effect
    }));
    Plan { effects, events, waiting: None }
}

fn short_circuit(check: &MachineHealthCheck, total: usize, unhealthy: usize) -> Plan<Wait> {
    let most = match &check.spec.max_unhealthy {
        IntOrString::Int(count) => count.to_string(),
        IntOrString::String(text) => text.clone(),
    };
    let counts = format!("total: {total}, unhealthy: {unhealthy}, maxUnhealthy: {most}");
    let message = format!("Remediation restricted due to exceeded number of unhealthy machines ({counts})");
    Plan::wait(Wait::TooManyUnhealthy(counts)).reporting(Event::warning(check, "RemediationRestricted", message))
}

fn reject(view: &View, check: &MachineHealthCheck, invalid: InvalidSpec) -> Plan<Wait> {
    let write = Effect::patch_status(check, |check| {
        let status = check.status.get_or_insert_default();
        (status.expected_machines, status.current_healthy, status.remediations_allowed) = (0, 0, 0);
        status.conditions.set(forbidden("InvalidSpec", &invalid), view.now());
    });
    Plan::wait(Wait::Invalid(invalid)).and(write)
}

fn forbidden(reason: &str, message: impl ToString) -> Condition {
    Condition::new(REMEDIATION_ALLOWED, false).with_reason(reason).with_message(message).warning()
}

#[cfg(test)]
mod tests;
