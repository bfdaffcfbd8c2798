//! The machine config pools and the volumes as they are now, with the Nodes. The journal does not follow them.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, PersistentVolume};

use crate::{
    api::{MachineConfig, MachineConfigPool},
    engine::{Object, Source, Watch},
};

pub const POOL: &str = "MachineConfigPool";
pub const CONFIG: &str = "MachineConfig";
pub const VOLUME: &str = "PersistentVolume";

#[derive(Default)]
pub struct PoolState {
    pub at: Timestamp,
    pub pools: Vec<MachineConfigPool>,
    pub configs: Vec<MachineConfig>,
    pub nodes: Vec<Node>,
    pub volumes: Vec<PersistentVolume>,
    /// The kinds of which not all objects are known.
    pub unknown: Vec<&'static str>,
}

impl PoolState {
    pub async fn read(source: &Source) -> kube::Result<Self> {
        let (pools, configs, nodes, volumes) =
            tokio::try_join!(list(source), list(source), list(source), list(source))?;
        let known = [(POOL, pools.1), (CONFIG, configs.1), (VOLUME, volumes.1)];
        let unknown = known.into_iter().filter(|(_, is_known)| !is_known).map(|(kind, _)| kind).collect();
        Ok(Self { at: source.now(), pools: pools.0, configs: configs.0, nodes: nodes.0, volumes: volumes.0, unknown })
    }
}

/// Also tells whether these are all.
async fn list<K: Object>(source: &Source) -> kube::Result<(Vec<K>, bool)> {
    let listing = source.list(&Watch::of::<K>()).await?;
    Ok((listing.items.iter().filter_map(|object| object.decode().ok()).collect(), listing.coverage.is_complete()))
}
