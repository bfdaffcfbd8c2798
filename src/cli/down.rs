//! `fauxmetal down`: removes a cluster's processes, VMs and data.

use anyhow::Result;
use tokio::io;

use crate::cluster::{Cluster, progress};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Wait for the end of stdin first. Whoever holds the other end of that pipe owns the cluster:
    /// it goes when they do, even if they are killed.
    #[arg(long, hide = true)]
    when_stdin_closes: bool,
}

pub async fn run(cluster: &Cluster, args: Args) -> Result<()> {
    if args.when_stdin_closes {
        io::copy(&mut io::stdin(), &mut io::sink()).await?;
    }
    // Clean-up scripts run `down` even if `up` failed before it created the cluster, so a missing cluster is no error.
    let outcome = if cluster.down().await? { "is removed" } else { "does not exist" };
    progress::note(&format!("Cluster {} {outcome}.", cluster.name()));
    Ok(())
}
