//! Raises the API server's memory limit when the cluster has outgrown it.

use anyhow::Result;
use kube::{Api, Client, api::ListParams};

use super::launch::Launcher;
use crate::{
    api::{BareMetalHost, MAX_MACHINES},
    cluster::{
        control_plane::{go_runtime::MemoryLimit, process::Program},
        folder::record::ClusterRecord,
        local::Cluster,
        progress,
    },
};

impl Cluster {
    /// Makes sure that the API server's memory limit suits the cluster with this many more hosts.
    pub async fn make_room_for_hosts(&self, more: usize) -> Result<()> {
        let _lock = self.lock().await?;
        self.raise_memory_limit(&self.client().await?, &mut self.record()?, more).await
    }

    /// Restarts the API server if it needs a higher limit, since Go reads the limit only at the start. The caller must
    /// hold the cluster's lock.
    pub(super) async fn raise_memory_limit(
        &self,
        client: &Client,
        record: &mut ClusterRecord,
        more: usize,
    ) -> Result<()> {
        let hosts = count_hosts(client).await? + more;
        let needed = MemoryLimit::for_hosts(hosts);
        // More hosts than `MAX_MACHINES` will be refused anyway, so the limit is not raised for them.
        if needed <= record.flags.memory_limit || hosts > MAX_MACHINES {
            return Ok(());
        }
        let binaries = record.binaries().await?;
        progress::note(&format!("The API server restarts with more memory, for {hosts} hosts."));
        self.end_programs(&[Program::KubeApiserver]).await?;
        record.flags.memory_limit = needed;
        record.save(&self.folder)?;
        Launcher::new(self, binaries, record.ports, record.flags.clone()).control_plane().await.map(drop)
    }
}

async fn count_hosts(client: &Client) -> Result<usize> {
    let page = Api::<BareMetalHost>::all(client.clone()).list_metadata(&ListParams::default().limit(1)).await?;
    Ok(page.items.len() + usize::try_from(page.metadata.remaining_item_count.unwrap_or_default())?)
}
