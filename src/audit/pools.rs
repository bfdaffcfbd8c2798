//! The machine config pools as they are now. The journal does not follow them.

use std::fmt::Debug;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, PersistentVolume};
use kube::{Api, Client, api::ListParams, core::DeserializeGuard};

use crate::{
    api::{Condition, MachineConfig, MachineConfigPool, keys, meta::Meta, pool_condition::DEGRADED},
    engine::Object,
};

#[derive(Default)]
pub struct PoolState {
    pub at: Timestamp,
    pub pools: Vec<MachineConfigPool>,
    pub configs: Vec<MachineConfig>,
    pub nodes: Vec<Node>,
    pub volumes: Vec<PersistentVolume>,
}

impl PoolState {
    pub async fn read(client: &Client) -> kube::Result<Self> {
        let (pools, configs, nodes, volumes) =
            tokio::try_join!(list(client), list(client), list(client), list(client))?;
        Ok(Self { at: Timestamp::now(), pools, configs, nodes, volumes })
    }

    /// A phrase for each Node that is being updated, in a cluster where no pool has given up.
    pub fn in_flight(&self) -> Vec<String> {
        let is_degraded = |pool: &MachineConfigPool| pool.condition(DEGRADED).is_some_and(Condition::is_true);
        let is_updating = |node: &&Node| node.annotation(keys::CURRENT_CONFIG) != node.annotation(keys::DESIRED_CONFIG);
        let updating = self.nodes.iter().filter(is_updating).filter(|_| !self.pools.iter().any(is_degraded));
        updating.map(|node| format!("Node {} is being updated", node.short_name())).collect()
    }
}

/// A cluster may have the Machine API without pools.
async fn list<K: Object + Debug>(client: &Client) -> kube::Result<Vec<K>> {
    match Api::<DeserializeGuard<K>>::all(client.clone()).list(&ListParams::default()).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Ok(Vec::new()),
        list => Ok(list?.into_iter().filter_map(|object| object.0.ok()).collect()),
    }
}
