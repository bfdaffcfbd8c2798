//! Checks that the real autoscaler is deployed as its ClusterAutoscaler says, and that a set has limits only while a
//! MachineAutoscaler asks for them.

use k8s_openapi::api::apps::v1::Deployment;

use crate::{
    api::{
        MachineSet,
        autoscaler::{ClusterAutoscaler, MachineAutoscaler},
        keys,
        meta::Meta,
    },
    engine::Verb::{Create, Patch, PatchStatus},
    simulation::rule::{Present, RuleSet, rules},
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: &[],
    every_second: &[],
    once_converged: rules![
        the_autoscaler_is_deployed_as_asked,
        a_set_has_the_limits_that_are_asked_for,
        no_machine_autoscaler_is_left_deleting
    ],
};

fn the_autoscaler_is_deployed_as_asked(present: &Present) -> Option<String> {
    const NAME: &str = "cluster-autoscaler-default";
    let flag = format!("--v={}", present.cluster.all::<ClusterAutoscaler>().next()?.spec.log_verbosity?);
    let deployment = present.cluster.local::<Deployment>(NAME);
    let arguments = deployment.and_then(|it| it.spec.as_ref()?.template.spec.as_ref()?.containers[0].args.as_ref());
    let is_refused = present.still_holds(present.last_refusal_by_name::<Deployment>(NAME, &[Create, Patch]));
    (arguments.is_none_or(|arguments| !arguments.contains(&flag)) && !is_refused)
        .then(|| format!("the autoscaler's arguments lack {flag}: {arguments:?}"))
}

/// Whether a write to any MachineSet or MachineAutoscaler is being refused.
///
/// All of them are checked, because one refusal can hold up other objects. A MachineAutoscaler whose target has changed
/// must release its old MachineSet before it takes the new one. While that write is refused, the new set gets no
/// limits, and any other MachineAutoscaler that targets the old set has to wait too.
fn is_refused(present: &Present) -> bool {
    present.cluster.all::<MachineSet>().any(|set| present.is_refused(set, &[Patch]))
        || present.cluster.all::<MachineAutoscaler>().any(|it| present.is_refused(it, &[Patch, PatchStatus]))
}

fn a_set_has_the_limits_that_are_asked_for(present: &Present) -> Option<String> {
    present.cluster.all::<MachineSet>().filter(|_| !is_refused(present)).find_map(|set| {
        let askers = present.cluster.all::<MachineAutoscaler>();
        let askers = askers.filter(|it| it.spec.scale_target_ref.name == set.short_name());
        let asked = Vec::from_iter(askers.map(|it| it.spec.max_replicas.to_string()));
        let limit = set.annotation(keys::AUTOSCALER_LIMITS[1]);
        let is_right = limit.map_or(asked.is_empty(), |limit| asked.iter().any(|most| most == limit));
        (!is_right).then(|| format!("set {} has the limit {limit:?}, where {asked:?} is asked for", set.short_name()))
    })
}

fn no_machine_autoscaler_is_left_deleting(present: &Present) -> Option<String> {
    let left = present.cluster.all::<MachineAutoscaler>().find(|it| it.is_deleting() && !is_refused(present))?;
    Some(format!("MachineAutoscaler {} is still there", left.short_name()))
}
