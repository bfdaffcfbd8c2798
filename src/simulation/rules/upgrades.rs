//! Checks that an upgrade begins only if it may, keeps its order, and ends with every Node on the new kubelet.

use k8s_openapi::api::core::v1::Node;

use crate::{
    api::{
        ClusterOperator, ClusterVersion, MachineConfig, MachineConfigPool, UPGRADEABLE, VERSION_NAME, keys, meta::Meta,
    },
    engine::Verb,
    model::{node::NodeExt, program_switch::ProgramSwitch},
    simulation::{
        history::ClusterState,
        objects::{NEW_RELEASE, has_new_kubelet, is_upgraded},
        rule::{EmulatorWrite, Present, RuleSet, rules},
    },
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: rules![
        an_upgrade_begins_only_if_it_may,
        operators_update_in_their_order,
        pools_and_kubelets_follow_the_control_plane,
        an_upgrade_completes_only_after_the_operators_and_the_masters
    ],
    every_second: &[],
    once_converged: rules![
        an_upgrade_that_nothing_holds_completes,
        an_upgrade_reaches_every_pool,
        a_node_runs_the_kubelet_of_its_config
    ],
};

/// The operators that every simulated cluster has, in the order of an upgrade.
const ORDER: [&str; 5] = ["kube-apiserver", "machine-api", "baremetal", "cluster-autoscaler", "machine-config"];

fn version(cluster: ClusterState<'_>) -> &ClusterVersion {
    cluster.named(VERSION_NAME).unwrap()
}

fn has_accepted(version: &ClusterVersion) -> bool {
    version.status.as_ref().is_some_and(|status| status.desired.version == NEW_RELEASE)
}

fn has_new_control_plane(cluster: ClusterState) -> bool {
    let installation = version(cluster).status.as_ref().and_then(|status| status.history.last());
    installation.is_some_and(|it| it.version == NEW_RELEASE)
        || cluster.all::<ProgramSwitch>().any(|switch| switch.status.as_ref().is_some_and(|status| status.is_done))
}

fn is_updated(operator: &ClusterOperator) -> bool {
    operator.own_version() == Some(NEW_RELEASE)
}

fn is_new_config(cluster: ClusterState, name: &str) -> bool {
    cluster.named::<MachineConfig>(name).is_some_and(|it| it.annotation(keys::RELEASE_VERSION) == Some(NEW_RELEASE))
}

fn has_reached_new_config(cluster: ClusterState, pool: &MachineConfigPool) -> bool {
    pool.status.as_ref().is_some_and(|status| is_new_config(cluster, &status.configuration.name))
}

fn targets_new_config(cluster: ClusterState, pool: &MachineConfigPool) -> bool {
    pool.target().is_some_and(|name| is_new_config(cluster, name))
}

fn is_rendering_refused(present: &Present, pool: &MachineConfigPool) -> bool {
    present.is_refused(pool, &[Verb::Patch, Verb::PatchStatus])
        || present.is_creation_refused::<MachineConfig>(&format!("rendered-{}", pool.short_name()))
}

fn an_upgrade_begins_only_if_it_may(write: &EmulatorWrite) -> Option<String> {
    let (before, _) = write.update().filter(|(before, after)| !has_accepted(before) && has_accepted(after))?;
    let Some(update) = before.spec.request().desired_update else { return Some("nobody asked for it".into()) };
    let objects = |it: &ClusterOperator| it.condition(UPGRADEABLE).is_some_and(|condition| !condition.is_true());
    (!update.force && write.is_true_and_seen(|cluster| cluster.all().any(objects)))
        .then(|| "the release was accepted though an operator is not upgradeable".into())
}

fn operators_update_in_their_order(write: &EmulatorWrite) -> Option<String> {
    let (_, operator) = write.update().filter(|(before, after)| !is_updated(before) && is_updated(after))?;
    let name = operator.short_name();
    let earlier = &ORDER[..ORDER.iter().position(|it| *it == name)?];
    let behind = earlier.iter().copied().find(|name| !write.cluster.named(name).is_some_and(is_updated));
    let behind = behind.or((!has_new_control_plane(write.cluster)).then_some("the control plane"))?;
    Some(format!("{name} was updated before {behind}"))
}

fn pools_and_kubelets_follow_the_control_plane(write: &EmulatorWrite) -> Option<String> {
    let is_new = write.after::<Node>().is_some_and(has_new_kubelet)
        || write.after().is_some_and(|pool| targets_new_config(write.cluster, pool));
    (is_new && !has_new_control_plane(write.cluster)).then(|| format!("{} is ahead of the control plane", write.id))
}

fn an_upgrade_completes_only_after_the_operators_and_the_masters(write: &EmulatorWrite) -> Option<String> {
    write.update().filter(|(before, after)| !is_upgraded(before) && is_upgraded(after))?;
    let cluster = write.cluster;
    let operator = cluster.all::<ClusterOperator>().find(|it| !is_updated(it)).map(Meta::short_name);
    let behind = operator.or((!has_reached_new_config(cluster, cluster.named("master")?)).then_some("the masters"))?;
    Some(format!("the upgrade was completed before {behind}"))
}

/// Checks that a requested upgrade completes, unless a refused write or a pool blocks it. A pool blocks it if the pool
/// is degraded, or is the masters' pool and is still updating. The rules in `pools.rs` check whether such a pool should
/// have finished.
fn an_upgrade_that_nothing_holds_completes(present: &Present) -> Option<String> {
    let (cluster, version) = (present.cluster, version(present.cluster));
    version.spec.request().desired_update.filter(|_| !is_upgraded(version))?;
    let holds = |pool: &MachineConfigPool| {
        let is_under_way = targets_new_config(cluster, pool) && !has_reached_new_config(cluster, pool);
        pool.is_degraded() || (pool.short_name() == "master" && (is_under_way || is_rendering_refused(present, pool)))
    };
    let is_held = cluster.all().any(holds)
        || present.is_refused(version, &[Verb::PatchStatus])
        || present.is_creation_refused::<ProgramSwitch>("")
        || cluster.all::<ClusterOperator>().any(|operator| present.is_refused(operator, &[Verb::PatchStatus]));
    (!is_held).then(|| format!("the upgrade is left as {:?}", version.status))
}

fn an_upgrade_reaches_every_pool(present: &Present) -> Option<String> {
    let cluster = present.cluster;
    let is_left =
        |pool: &&MachineConfigPool| !targets_new_config(cluster, pool) && !is_rendering_refused(present, pool);
    let pool = cluster.all().find(is_left).filter(|_| is_upgraded(version(cluster)))?;
    Some(format!("pool {} is left on the old release", pool.short_name()))
}

fn a_node_runs_the_kubelet_of_its_config(present: &Present) -> Option<String> {
    let is_wrong = |node: &&Node| {
        let config =
            node.annotation(keys::CURRENT_CONFIG).filter(|it| node.annotation(keys::DESIRED_CONFIG) == Some(it));
        node.is_ready() && config.is_some_and(|name| is_new_config(present.cluster, name) != has_new_kubelet(node))
    };
    let node = present.cluster.all().filter(is_wrong).find(|node| !present.is_refused(*node, &[Verb::PatchStatus]))?;
    Some(format!("the kubelet of Node {} is of another release than its config", node.short_name()))
}
