//! Parses a health check's spec, and judges one Machine by it.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use crate::{
    api::{
        Machine, MachineHealthCheck, MachineHealthCheckSpec, Phase, UnhealthyCondition,
        duration::{self, DurationError},
        keys,
        meta::Meta,
        selector::{Selector, SelectorError},
    },
    controllers::links,
    engine::{Index, View},
    model::node::NodeExt,
};

const MACHINES_BY_LABEL: Index<Machine, String> =
    Index::new("label key", |machine| machine.labels().keys().cloned().collect());

/// Why a health check's spec cannot be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InvalidSpec {
    #[error("spec.selector: {0}")]
    Selector(#[from] SelectorError),
    #[error("spec.nodeStartupTimeout: {0}")]
    StartupTimeout(DurationError),
    #[error("spec.unhealthyConditions[{0}].timeout: {1}")]
    ConditionTimeout(usize, DurationError),
    #[error("spec.maxUnhealthy: {0:?} is neither a number nor a percentage")]
    MaxUnhealthy(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Healthy,
    /// The Machine does not count as healthy, but is not to be remediated.
    Excused,
    /// The Machine will be unhealthy unless it recovers before a timeout.
    Pending,
    Unhealthy,
}

#[derive(Clone, Copy)]
enum Allowance {
    Machines(usize),
    Percent(usize),
}

/// A health check's spec, parsed and found valid.
pub struct Policy<'a> {
    spec: &'a MachineHealthCheckSpec,
    selector: Selector,
    conditions: Vec<(&'a UnhealthyCondition, Duration)>,
    allowance: Allowance,
    /// How long a Machine may be without a Node, or `None` if that timeout is turned off.
    pub startup_timeout: Option<Duration>,
}

impl<'a> Policy<'a> {
    pub fn of(check: &'a MachineHealthCheck) -> Result<Self, InvalidSpec> {
        let spec = &check.spec;
        let conditions = spec.unhealthy_conditions.iter().enumerate().map(|(index, condition)| {
            let timeout = match condition.timeout.as_str() {
                "" => Duration::ZERO,
                text => duration::parse(text).map_err(|error| InvalidSpec::ConditionTimeout(index, error))?,
            };
            Ok((condition, timeout))
        });
        let startup_timeout = duration::parse(&spec.node_startup_timeout).map_err(InvalidSpec::StartupTimeout)?;
        let allowance = match &spec.max_unhealthy {
            IntOrString::Int(count) => Allowance::Machines(usize::try_from(*count).unwrap_or_default()),
            IntOrString::String(text) => match text.strip_suffix('%') {
                Some(percent) => percent.parse().map(Allowance::Percent),
                None => text.parse().map(Allowance::Machines),
            }
            .map_err(|_| InvalidSpec::MaxUnhealthy(text.clone()))?,
        };
        Ok(Self {
            spec,
            selector: Selector::parse(&spec.selector)?,
            conditions: conditions.collect::<Result<_, InvalidSpec>>()?,
            allowance,
            startup_timeout: Some(startup_timeout).filter(|timeout| !timeout.is_zero()),
        })
    }

    pub fn selects(&self, machine: &Machine) -> bool {
        self.selector.matches(machine.labels())
    }

    /// Returns the Machines that the check selects. If the selector requires a label, only the Machines with that
    /// label's key are read. So the default MachineHealthCheck, which every cluster has and which selects no Machine,
    /// reads no Machine at all.
    pub fn machines<'v>(&self, view: &View<'v>) -> Vec<&'v Machine> {
        let selector = &self.spec.selector;
        let requirements = selector.match_expressions.iter().flatten();
        let requirements = requirements.filter(|requirement| matches!(&*requirement.operator, "In" | "Exists"));
        let labels = selector.match_labels.iter().flatten().map(|(key, _)| key);
        let needed = labels.chain(requirements.map(|requirement| &requirement.key)).next();
        let mut machines = needed.map_or_else(|| view.all(), |key| view.find(&MACHINES_BY_LABEL, key));
        machines.retain(|machine| self.selects(machine));
        machines
    }

    /// Returns how many Machines out of `total` may be unhealthy.
    pub fn limit(&self, total: usize) -> usize {
        match self.allowance {
            Allowance::Machines(count) => count,
            Allowance::Percent(percent) => total.saturating_mul(percent) / 100,
        }
    }

    pub fn judge(&self, view: &View, machine: &Machine) -> Verdict {
        let after =
            |since, timeout| if view.has_elapsed(since, timeout) { Verdict::Unhealthy } else { Verdict::Pending };
        if machine.is_deleting() {
            return Verdict::Excused;
        }
        if machine.phase() == Some(Phase::Failed) {
            return Verdict::Unhealthy;
        }
        if links::node_ref(machine).is_none() {
            let updated = machine.status.as_ref().and_then(|status| status.last_updated.as_ref());
            return match (self.startup_timeout, updated) {
                (None, _) => Verdict::Excused,
                (Some(timeout), Some(updated)) => after(updated.0, timeout),
                (Some(_), None) => Verdict::Pending,
            };
        }
        let Some(node) = links::node_by_ref(view, machine) else { return Verdict::Unhealthy };
        let met = self.conditions.iter().filter_map(|(unhealthy, timeout)| {
            let held = node.condition(&unhealthy.type_).filter(|held| held.status == unhealthy.status)?;
            Some((held.last_transition_time.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0), *timeout))
        });
        match met.min_by_key(|(since, timeout)| duration::after(*since, *timeout)) {
            Some((since, timeout)) => after(since, timeout),
            None if machine.annotation(keys::EXTERNAL_REMEDIATION).is_some() => Verdict::Excused,
            None => Verdict::Healthy,
        }
    }
}
