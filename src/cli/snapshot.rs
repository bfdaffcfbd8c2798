//! `fauxmetal snapshot`: saves a cluster's state, and brings it back.

use std::{fmt, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Serialize;

use super::output::Output;
use crate::{
    api::duration,
    cluster::{
        Cluster, check, progress,
        snapshot::{SnapshotName, Summary},
    },
    model::text::Page,
};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Wait until the cluster has settled, and save its state. This replaces a snapshot of the same name
    Save {
        /// The snapshot's name
        #[arg(value_name = "NAME")]
        snapshot: SnapshotName,
        /// Also write it to this file, for `up --from-snapshot`. The file holds the cluster's Secrets and keys
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// How long to wait for work in flight; what is left then is saved as it is
        #[arg(long, value_name = "DURATION", default_value = check::DEFAULT_SETTLE, value_parser = duration::parse)]
        settle: Duration,
    },
    /// Bring the cluster back to a saved state
    Restore {
        /// The snapshot's name
        #[arg(value_name = "NAME")]
        snapshot: SnapshotName,
    },
    /// List the cluster's snapshots
    List {
        #[command(flatten)]
        output: Output,
    },
    /// Delete a snapshot
    Delete {
        /// The snapshot's name
        #[arg(value_name = "NAME")]
        snapshot: SnapshotName,
    },
}

pub async fn run(cluster: &Cluster, command: Command) -> Result<()> {
    match command {
        Command::Save { snapshot, output, settle } => {
            cluster.save_snapshot(&snapshot, settle).await?;
            if let Some(file) = output {
                let exported = cluster.export_snapshot(&snapshot, &file);
                exported.with_context(|| format!("snapshot {snapshot} is saved, but only in the cluster"))?;
            }
            progress::note(&format!("Saved snapshot {snapshot}."));
        }
        Command::Restore { snapshot } => {
            cluster.restore_snapshot(&snapshot).await?;
            progress::note(&format!("Restored snapshot {snapshot}."));
        }
        Command::List { output } => output.print(&Listing(cluster.snapshots()?))?,
        Command::Delete { snapshot } => {
            cluster.delete_snapshot(&snapshot).await?;
            progress::note(&format!("Deleted snapshot {snapshot}."));
        }
    }
    Ok(())
}

#[derive(Serialize)]
struct Listing(Vec<Summary>);

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.0.iter().map(|Summary { name, saved_at, objects }| {
            let saved_at = saved_at.map_or("unreadable".to_owned(), |time| time.to_string());
            [name.to_string(), saved_at, objects.iter().join("")]
        });
        Page::table([["NAME", "SAVED", "OBJECTS"].map(String::from)].into_iter().chain(rows)).fmt(f)
    }
}
