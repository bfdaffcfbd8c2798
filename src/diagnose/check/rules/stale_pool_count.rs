//! The Node counts in a MachineConfigPool's status do not match the pool's Nodes.
//!
//! The rule does its own counting, so that it cannot share a mistake with the pool controller.

use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::{
    evidence::Evidence,
    finding::{Finding, RuleName},
};
use crate::{
    api::{MachineConfigPool, keys, meta::Meta, selector::Selector},
    diagnose::journal::subject::Subject,
    model::node::NodeExt,
};

pub fn judge(Evidence { pools: state, .. }: &Evidence) -> Vec<Finding> {
    let selectors = state.pools.iter().filter_map(|pool| {
        let selector = Selector::parse(pool.spec.node_selector.as_ref()?).ok()?;
        (!selector.is_empty()).then_some((pool.short_name(), selector))
    });
    let selectors = selectors.collect_vec();
    let by_owner = state.nodes.iter().into_group_map_by(|node| owner(&selectors, node));
    let stale = state.pools.iter().filter_map(|pool| {
        let nodes = by_owner.get(&Some(pool.short_name())).map_or(&[][..], Vec::as_slice);
        let wrong = wrong_counts(pool, nodes)?;
        let message = format!("MachineConfigPool {} has {wrong}", pool.short_name());
        Some(Finding::new(RuleName::StalePoolCount, state.at, [Subject::of(pool)], message))
    });
    stale.map(Finding::transient).collect()
}

fn owner<'a>(selectors: &[(&'a str, Selector)], node: &Node) -> Option<&'a str> {
    let matching = selectors.iter().filter(|(_, selector)| selector.matches(node.labels())).map(|(name, _)| *name);
    let (built_in, custom): (Vec<_>, Vec<_>) = matching.partition(|name| ["master", "worker"].contains(name));
    match custom[..] {
        _ if node.label("kubernetes.io/os") == Some("windows") => None,
        [_, _, ..] => None,
        _ if built_in.contains(&"master") => Some("master"),
        [only] => Some(only),
        [] => built_in.first().copied(),
    }
}

/// Describes the counts that are wrong. Returns `None` if all are right, or if the pool has no rendered config yet and
/// so has no counts.
fn wrong_counts(pool: &MachineConfigPool, nodes: &[&Node]) -> Option<String> {
    let (target, status) = (pool.target()?, pool.status.clone().unwrap_or_default());
    let state = |node: &Node| node.annotation(keys::CONFIG_STATE).unwrap_or_default().to_owned();
    let is_updated = |node: &Node| {
        [keys::CURRENT_CONFIG, keys::DESIRED_CONFIG].map(|key| node.annotation(key)) == [Some(target); 2]
            && state(node) == "Done"
    };
    let is_healthy = |node: &Node| {
        let good = [("Ready", "True"), ("DiskPressure", "False"), ("NetworkUnavailable", "False")];
        !node.is_cordoned()
            && good.iter().all(|(type_, good)| node.condition(type_).is_none_or(|it| it.status == *good))
    };
    let those = |holds: &dyn Fn(&Node) -> bool| nodes.iter().filter(|node| holds(node)).count();
    let counts = [
        ("machineCount", status.machine_count, nodes.len()),
        ("updatedMachineCount", status.updated_machine_count, those(&is_updated)),
        ("readyMachineCount", status.ready_machine_count, those(&|node| is_updated(node) && is_healthy(node))),
        (
            "degradedMachineCount",
            status.degraded_machine_count,
            those(&|node| ["Degraded", "Unreconcilable"].contains(&state(node).as_str())),
        ),
    ];
    let wrong = counts.into_iter().filter_map(|(field, stated, actual)| {
        let stated = stated.unwrap_or_default();
        (usize::try_from(stated) != Ok(actual)).then(|| format!("{field} {stated} where its Nodes give {actual}"))
    });
    wrong.reduce(|all, next| format!("{all}, {next}"))
}
