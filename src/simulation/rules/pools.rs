//! Checks that a MachineConfigPool's Node counts are true (guarantee G5), and that an update stays within the pool's
//! `maxUnavailable`, reboots each Node, and removes only a cordon that it has set itself.

use k8s_openapi::api::core::v1::Node;

use crate::{
    api::{MachineConfig, MachineConfigPool, container_runtime_config::ContainerRuntimeConfig, keys, meta::Meta},
    engine::Verb,
    model::node::NodeExt,
    simulation::{
        history::{ClusterState, Write},
        objects::{ROLE_INFRA, machine_of, same_object},
        refused,
        rule::{EmulatorWrite, Present, RuleSet, rules},
    },
};

pub const RULES: RuleSet = RuleSet {
    at_every_write: rules![
        a_node_is_targeted_only_within_the_budget,
        an_update_lifts_only_its_own_cordon,
        a_new_kernel_argument_takes_a_boot
    ],
    every_second: &[],
    once_converged: rules![
        pool_counts_are_true,
        a_pool_of_healthy_nodes_is_updated,
        a_runtime_config_has_its_machine_config
    ],
};

fn pool_of(node: &Node) -> &'static str {
    match node.label(ROLE_INFRA) {
        _ if node.label(keys::ROLE_MASTER).is_some() => "master",
        Some(_) => "infra",
        None => "worker",
    }
}

fn is_updating(node: &Node) -> bool {
    node.annotation(keys::CURRENT_CONFIG) != node.annotation(keys::DESIRED_CONFIG)
}

fn is_leaving(cluster: ClusterState, node: &Node) -> bool {
    machine_of(cluster, node).is_none_or(Meta::is_deleting)
}

/// Checks that no Node gets a new desired config while another Node of its pool is unavailable. Every pool in the
/// simulation has a `maxUnavailable` of 1.
fn a_node_is_targeted_only_within_the_budget(write: &EmulatorWrite) -> Option<String> {
    let (before, node) = write.update::<Node>()?;
    before.annotation(keys::DESIRED_CONFIG).filter(|old| Some(*old) != node.annotation(keys::DESIRED_CONFIG))?;
    let is_unavailable = |cluster: ClusterState, other: &Node| {
        let is_working = is_updating(other) && other.annotation(keys::CONFIG_STATE) != Some("Degraded");
        let is_out = is_working || other.is_cordoned() || !other.is_ready();
        is_out && pool_of(other) == pool_of(node) && !is_leaving(cluster, other)
    };
    let mut others = write.cluster.all::<Node>();
    let other = others.find(|other| {
        write.is_true_and_seen(|cluster| same_object(cluster, *other).is_some_and(|it| is_unavailable(cluster, it)))
    })?;
    Some(format!("Node {} was targeted while Node {} was unavailable", node.short_name(), other.short_name()))
}

fn an_update_lifts_only_its_own_cordon(write: &EmulatorWrite) -> Option<String> {
    let (node, _) = write.update::<Node>().filter(|(before, after)| before.is_cordoned() && !after.is_cordoned())?;
    let cordons =
        |write: &&Write| write.update::<Node>().is_some_and(|(old, new)| !old.is_cordoned() && new.is_cordoned());
    let problem = match write.cluster.writes_to(node).rfind(cordons) {
        Some(cordon) if cordon.is_by_user() => "a user had cordoned it",
        // `is_true_and_seen` blames the emulator only if it had learned of the Machine's deletion, from a watch or from
        // a reply. The emulator reads the Machine from the API server before it uncordons the Node, so this rule
        // applies even when the watch lags.
        _ if write.is_true_and_seen(|cluster| machine_of(cluster, node).is_some_and(Meta::is_deleting)) => {
            "its Machine is being deleted"
        }
        _ => return None,
    };
    Some(format!("Node {} was uncordoned though {problem}", node.short_name()))
}

fn a_new_kernel_argument_takes_a_boot(write: &EmulatorWrite) -> Option<String> {
    let (before, node) = write.update::<Node>()?;
    let arguments = |node: &Node| {
        Some(&write.cluster.named::<MachineConfig>(node.annotation(keys::CURRENT_CONFIG)?)?.spec.kernel_arguments)
    };
    if arguments(before)? == arguments(node)? {
        return None;
    }
    let mut versions = write.cluster.writes_to(node).filter_map(|write| write.after::<Node>());
    let last_done = versions.rfind(|it| it.annotation(keys::CONFIG_STATE) == Some("Done"))?;
    (last_done.boot_id() == node.boot_id()).then(|| format!("Node {} was updated without a boot", node.short_name()))
}

fn members<'a>(cluster: ClusterState<'a>, pool: &MachineConfigPool) -> impl Iterator<Item = &'a Node> {
    cluster.all::<Node>().filter(|node| pool_of(node) == pool.short_name())
}

fn pool_counts_are_true(present: &Present) -> Option<String> {
    present.cluster.all::<MachineConfigPool>().find_map(|pool| {
        let is_updated = |node: &&Node| {
            !is_updating(node)
                && node.annotation(keys::CURRENT_CONFIG) == pool.target()
                && node.annotation(keys::CONFIG_STATE) == Some("Done")
        };
        let members = || members(present.cluster, pool);
        let actual = [members().count(), members().filter(is_updated).count()].map(|count| Some(count as i32));
        let status = pool.status.clone().unwrap_or_default();
        let stated = [status.machine_count, status.updated_machine_count];
        (stated != actual && !present.is_refused(pool, &[Verb::PatchStatus]))
            .then(|| format!("pool {} counts {stated:?}, not {actual:?}", pool.short_name()))
    })
}

fn a_pool_of_healthy_nodes_is_updated(present: &Present) -> Option<String> {
    let is_healthy =
        |node: &Node| node.is_ready() && (!node.is_cordoned() || node.annotation(keys::CORDONED_FOR_UPDATE).is_some());
    let cluster = present.cluster;
    // A Node whose writes are refused in the middle of its update uses up the pool's `maxUnavailable`, and so holds up
    // the pool. A Node whose update has not begun does not.
    let is_refused = |pool: &MachineConfigPool| {
        let is_under_way = |node: &&Node| is_updating(node) || node.annotation(keys::CORDONED_FOR_UPDATE).is_some();
        present.is_refused(pool, &[Verb::Patch, Verb::PatchStatus])
            || present.is_creation_refused::<MachineConfig>(&format!("rendered-{}", pool.short_name()))
            || members(cluster, pool)
                .filter(is_under_way)
                .any(|node| present.still_holds(refused::update(present, node)))
    };
    let is_stuck = |pool: &&MachineConfigPool| {
        let behind = members(cluster, pool)
            .filter(|node| node.annotation(keys::CURRENT_CONFIG) != pool.target() || is_updating(node));
        let is_passed_over = |node: &&Node| present.is_refused(*node, &[Verb::Patch]) || is_leaving(cluster, node);
        let (passed_over, due): (Vec<_>, Vec<_>) = behind.partition(is_passed_over);
        !pool.is_updated()
            && members(cluster, pool).all(is_healthy)
            && !is_refused(pool)
            && (passed_over.is_empty() || !due.is_empty())
    };
    Some(format!("pool {} is left unfinished", cluster.all().find(is_stuck)?.short_name()))
}

fn a_runtime_config_has_its_machine_config(present: &Present) -> Option<String> {
    let cluster = present.cluster;
    // A refused write for one ContainerRuntimeConfig exempts all of them from this check. Their MachineConfigs get
    // their names in sequence, so one config that is stuck can hold up the others.
    let is_refused = cluster.all::<ContainerRuntimeConfig>().any(|config| present.is_refused(config, &[Verb::Patch]))
        || present.is_creation_refused::<MachineConfig>("99-worker-generated-containerruntime")
        || cluster.all::<MachineConfig>().any(|config| present.is_refused(config, &[Verb::Patch, Verb::Delete]));
    cluster.all::<ContainerRuntimeConfig>().filter(|_| !is_refused).find_map(|config| {
        let is_its = |it: &&MachineConfig| it.controller().is_some_and(|owner| owner.uid == config.id());
        let count = cluster.all().filter(is_its).count();
        (count != 1 || config.is_deleting())
            .then(|| format!("ContainerRuntimeConfig {} is left with {count} MachineConfigs", config.short_name()))
    })
}
