//! `fauxmetal catalog`: offers OLM bundles to the cluster's Subscriptions.

use std::{fmt, path::PathBuf};

use anyhow::{Result, bail};
use itertools::Itertools;
use serde::Serialize;

use super::{output::Output, signals};
use crate::{
    cluster::{
        Cluster,
        bundle::{Bundle, BundleSource},
        progress,
    },
    model::{olm::catalog::Entry, text::Page},
};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Offer bundles to all Subscriptions, whichever CatalogSource they name; a newer bundle upgrades what they have
    /// installed
    Add {
        /// A bundle's folder, its image, or an archive of that
        #[arg(required = true, value_name = "BUNDLE")]
        bundles: Vec<PathBuf>,
    },
    /// List the offered bundles
    List {
        #[command(flatten)]
        output: Output,
    },
    /// Stop offering bundles; what is installed stays
    Remove {
        /// A bundle's name as `catalog list` shows it, or a package for all its bundles
        #[arg(required = true, value_name = "NAME|PACKAGE")]
        names: Vec<String>,
    },
}

#[derive(Serialize)]
struct Listing(Vec<Offer>);

#[derive(Serialize)]
struct Offer {
    package: String,
    name: String,
    version: String,
    channels: Vec<String>,
}

pub async fn run(cluster: &Cluster, command: Command) -> Result<()> {
    match command {
        Command::Add { bundles } => tokio::select! {
            added = add(cluster, &bundles) => added,
            () = signals::interrupt()? => bail!("interrupted"),
        },
        Command::List { output } => {
            let offer = |Entry { package, name, version, channels, .. }| Offer { package, name, version, channels };
            output.print(&Listing(cluster.offered().await?.into_iter().map(offer).collect()))
        }
        Command::Remove { names } => {
            for name in names {
                cluster.withdraw(&name).await?;
                progress::note(&format!("{name} is no longer offered."));
            }
            Ok(())
        }
    }
}

/// All bundles are read first, so that a mistake in one leaves the catalog as it was.
async fn add(cluster: &Cluster, paths: &[PathBuf]) -> Result<()> {
    let sources: Vec<_> = paths.iter().map(|path| BundleSource::parse(path)).try_collect()?;
    let mut bundles = Vec::new();
    for source in &sources {
        bundles.push(Bundle::load(source).await?);
    }
    cluster.offer(&bundles).await?;
    for Bundle { name, package, .. } in &bundles {
        progress::note(&format!("{name} is offered to Subscriptions of the package {package}."));
    }
    Ok(())
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = ["PACKAGE", "NAME", "VERSION", "CHANNELS"].map(String::from);
        let rows =
            self.0.iter().map(|it| [it.package.clone(), it.name.clone(), it.version.clone(), it.channels.join(",")]);
        Page::table([header].into_iter().chain(rows)).fmt(f)
    }
}
