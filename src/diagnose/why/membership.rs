//! Finds the Nodes that a pool's config will never reach: those in no pool, and those that a custom pool selects but
//! does not own. No controller reports either, in an emulated cluster or in a real one.

use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::explanation::MOST_LISTED;
use crate::{
    api::{MASTER_POOL, MachineConfigPool, Pools, WORKER_POOL, meta::Meta},
    engine::{ObjectId, View},
    model::{
        node_config::NodeConfig,
        reason::{Code, Reason},
    },
};

pub fn reasons(view: &View, ObjectId { kind, key }: &ObjectId) -> Vec<Reason> {
    match kind {
        _ if kind.is::<Node>() => Vec::from_iter(view.get(key).and_then(|node| of_node(view, node))),
        _ if kind.is::<MachineConfigPool>() => view.get(key).map(|pool| of_pool(view, pool)).unwrap_or_default(),
        _ => Vec::new(),
    }
}

fn of_node(view: &View, node: &Node) -> Option<Reason> {
    // A Node that never had a config, such as a Windows Node, is meant to be in no pool.
    NodeConfig::of(node).current?;
    let pools = Pools::new(view.all());
    pools.owner(node).is_none().then_some(())?;
    let message = format!("it is in no pool, so its config is never updated: {}", without_owner(&pools, node));
    Some(Reason::new(Code::NotInPool, message))
}

fn of_pool(view: &View, pool: &MachineConfigPool) -> Vec<Reason> {
    if !is_custom(pool) {
        return Vec::new();
    }
    let (pools, alone) = (Pools::new(view.all()), Pools::new([pool]));
    let selected = view.all::<Node>().into_iter().filter(|node| alone.matching(node.labels()).next().is_some());
    let reasons = selected.filter_map(|node| {
        let fate = match pools.owner(node) {
            Some(owner) if owner.short_name() == pool.short_name() => return None,
            Some(_) => format!("a master stays in pool {MASTER_POOL}"),
            None => without_owner(&pools, node),
        };
        let message =
            format!("pool {} selects Node {}, and never updates it: {fate}", pool.short_name(), node.short_name());
        Some(Reason::new(Code::NotInPool, message).naming([ObjectId::of(node), ObjectId::of(pool)]))
    });
    reasons.take(MOST_LISTED).collect()
}

/// Says why no pool owns a Node.
fn without_owner(pools: &Pools, node: &Node) -> String {
    let selecting = pools.matching(node.labels()).collect_vec();
    let custom = selecting.iter().filter(|pool| is_custom(pool)).map(|pool| pool.short_name()).collect_vec();
    match (selecting.len(), custom.len()) {
        (0, _) => "no pool's nodeSelector matches its labels".to_owned(),
        (_, 2..) => format!("more than one custom pool selects it ({})", custom.join(", ")),
        _ => "it runs Windows".to_owned(),
    }
}

fn is_custom(pool: &MachineConfigPool) -> bool {
    ![MASTER_POOL, WORKER_POOL].contains(&pool.short_name())
}
