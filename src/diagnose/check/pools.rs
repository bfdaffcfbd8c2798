//! Reads the current MachineConfigPools, MachineConfigs, PersistentVolumes, Nodes and ClusterVersion. The rules get
//! these as whole API objects, and not as the journal's summaries, since the journal records none of these kinds except
//! Nodes.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, PersistentVolume};

use crate::{
    api::{ClusterVersion, MachineConfig, MachineConfigPool},
    engine::{Coverage, Object, Source, Watch},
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
    pub version: Option<ClusterVersion>,
    pub coverage: Vec<(&'static str, Coverage)>,
}

impl PoolState {
    pub async fn read(source: &Source) -> kube::Result<Self> {
        let (pools, configs, nodes, volumes, (mut versions, _)) =
            tokio::try_join!(list(source), list(source), list(source), list(source), list(source))?;
        let coverage = vec![(POOL, pools.1), (CONFIG, configs.1), (VOLUME, volumes.1)];
        Ok(Self {
            at: source.now(),
            pools: pools.0,
            configs: configs.0,
            nodes: nodes.0,
            volumes: volumes.0,
            version: versions.pop(),
            coverage,
        })
    }
}

async fn list<K: Object>(source: &Source) -> kube::Result<(Vec<K>, Coverage)> {
    let listing = source.list(&Watch::of::<K>()).await?;
    Ok((listing.items.iter().filter_map(|object| object.decode().ok()).collect(), listing.coverage))
}
