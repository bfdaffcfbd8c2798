//! `fauxmetal stop`: stops a cluster's processes and keeps its data.

use anyhow::Result;

use crate::cluster::{Cluster, progress};

pub async fn run(cluster: &Cluster) -> Result<()> {
    cluster.stop().await?;
    progress::note(&format!(
        "Cluster {} is stopped; `{}` starts it again.",
        cluster.name(),
        cluster.command_line("up")
    ));
    Ok(())
}
