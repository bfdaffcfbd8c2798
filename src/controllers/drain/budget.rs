//! Predicts the Eviction API's answer from the cached disruption budgets.
//!
//! The API server still decides each eviction. The prediction lets a blocked drain sleep until the budget changes, and
//! lets `why` name the budget without trying an eviction.

use std::{collections::BTreeMap, fmt};

use itertools::Itertools;
use k8s_openapi::api::{core::v1::Pod, policy::v1::PodDisruptionBudget};
use kube::ResourceExt;

use crate::{
    api::{
        meta::{Meta, ObjectKey},
        selector::Selector,
    },
    engine::{Index, View},
    model::pod::{PodExt, PodPhase},
};

const BUDGETS_BY_NAMESPACE: Index<PodDisruptionBudget, String> =
    Index::new("namespace", |budget| vec![budget.key().namespace]);

/// Why the disruption budgets forbid a pod's eviction.
#[derive(Clone, Debug, PartialEq)]
pub enum BudgetHold {
    Exhausted {
        budget: ObjectKey,
        healthy: i32,
        required: i32,
    },
    /// The Eviction API refuses a pod that more than one budget selects.
    Overlapping(Vec<ObjectKey>),
}

impl BudgetHold {
    pub fn budgets(&self) -> &[ObjectKey] {
        match self {
            Self::Exhausted { budget, .. } => std::slice::from_ref(budget),
            Self::Overlapping(budgets) => budgets,
        }
    }
}

impl fmt::Display for BudgetHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exhausted { budget, healthy, required } => {
                write!(f, "PodDisruptionBudget {budget} allows 0 disruptions ({healthy} healthy, {required} required)")
            }
            Self::Overlapping(budgets) => {
                write!(f, "it is under more than one PodDisruptionBudget ({})", budgets.iter().format(", "))
            }
        }
    }
}

/// How many disruptions the current plan has already taken from each budget.
#[derive(Default)]
pub(super) struct Allowances(BTreeMap<ObjectKey, i32>);

impl Allowances {
    /// Checks whether the pod's disruption budget allows its eviction. If the eviction counts against the budget, adds
    /// `disruptions` to what this plan has taken from that budget: callers pass 1 to reserve the eviction, or 0 to
    /// check without reserving it.
    pub fn spend(&mut self, view: &View, pod: &Pod, disruptions: i32) -> Result<(), BudgetHold> {
        if pod.is_deleting() || pod.is_finished() || pod.phase() == PodPhase::Pending {
            return Ok(());
        }
        let namespace = pod.key().namespace;
        let mut budgets = view.find_in(&namespace, &BUDGETS_BY_NAMESPACE, &namespace);
        budgets.retain(|budget| selects(budget, pod));
        let budget = match budgets[..] {
            [] => return Ok(()),
            [budget] => budget,
            _ => return Err(BudgetHold::Overlapping(budgets.into_iter().map(Meta::key).collect())),
        };

        let status = budget.status.clone().unwrap_or_default();
        let (healthy, required) = (status.current_healthy, status.desired_healthy);
        let policy = budget.spec.as_ref().and_then(|spec| spec.unhealthy_pod_eviction_policy.as_deref());
        if !pod.is_ready() && (policy == Some("AlwaysAllow") || (healthy >= required && required > 0)) {
            return Ok(());
        }
        let is_current = status.observed_generation >= budget.metadata.generation;
        let spent = self.0.entry(budget.key()).or_default();
        if !is_current || *spent >= status.disruptions_allowed {
            return Err(BudgetHold::Exhausted { budget: budget.key(), healthy: healthy - *spent, required });
        }
        *spent += disruptions;
        Ok(())
    }
}

pub fn selects(budget: &PodDisruptionBudget, pod: &Pod) -> bool {
    let selector = budget.spec.as_ref().and_then(|spec| Selector::parse(spec.selector.as_ref()?).ok());
    selector.is_some_and(|selector| selector.matches(pod.labels()))
}
