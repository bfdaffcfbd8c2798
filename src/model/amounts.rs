//! Adds up the CPU, memory and other resources of containers and pods.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{PodSpec, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};

use super::{pod::is_sidecar, quantity};

/// An amount of each resource, in thousandths of its unit.
#[derive(Clone, Default)]
pub struct Amounts<'a>(BTreeMap<&'a str, i128>);

impl<'a> Amounts<'a> {
    pub fn of(list: Option<&'a BTreeMap<String, Quantity>>) -> Self {
        // The API server has checked the syntax, so an amount that cannot be parsed must be too large.
        let millis = |amount: &Quantity| quantity::parse_millis(&amount.0).unwrap_or(i128::MAX);
        Self(list.into_iter().flatten().map(|(name, amount)| (name.as_str(), millis(amount))).collect())
    }

    pub fn requested(resources: Option<&'a ResourceRequirements>) -> Self {
        Self::of(resources.and_then(|resources| resources.requests.as_ref()))
    }

    pub fn limited(resources: Option<&'a ResourceRequirements>) -> Self {
        Self::of(resources.and_then(|resources| resources.limits.as_ref()))
    }

    /// Returns the most that a pod takes at any one time, given that init containers run in turn and sidecars keep
    /// running. `side` chooses between requests and limits, and is [`Self::requested`] or [`Self::limited`]. The result
    /// also has one unit of the resource `pods`, for the pod itself.
    pub fn of_pod(spec: &'a PodSpec, side: fn(Option<&'a ResourceRequirements>) -> Self) -> Self {
        let (mut running, mut peak) = (Self::default(), Self::default());
        for container in spec.init_containers.iter().flatten() {
            let with_it = running.clone().plus(&side(container.resources.as_ref()));
            peak = peak.combine(&with_it, i128::max);
            if is_sidecar(container) {
                running = with_it;
            }
        }
        for container in &spec.containers {
            running = running.plus(&side(container.resources.as_ref()));
        }
        let mut needs = peak.combine(&running, i128::max);
        needs.0.extend(side(spec.resources.as_ref()).0);
        needs.0.insert("pods", 1000);
        needs.plus(&Self::of(spec.overhead.as_ref()))
    }

    /// The amount of a resource, which is zero if none is stated.
    pub fn get(&self, resource: &str) -> i128 {
        self.stated(resource).unwrap_or_default()
    }

    pub fn stated(&self, resource: &str) -> Option<i128> {
        self.0.get(resource).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a str, i128)> {
        self.0.iter().map(|(resource, amount)| (*resource, *amount))
    }

    pub fn plus(self, other: &Self) -> Self {
        self.combine(other, i128::saturating_add)
    }

    fn combine(mut self, other: &Self, operation: fn(i128, i128) -> i128) -> Self {
        for (resource, amount) in other.iter() {
            self.0.insert(resource, operation(self.get(resource), amount));
        }
        self
    }
}
