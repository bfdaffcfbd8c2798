//! Finds a user's clusters.

use std::{fs, io, path::PathBuf};

use anyhow::{Context, Result};

use super::{name::ClusterName, paths};
use crate::cluster::local::Cluster;

/// The folder that holds a user's clusters.
#[derive(Clone, Debug)]
pub struct Home {
    clusters: PathBuf,
}

impl Home {
    pub fn from_env() -> Result<Self> {
        Ok(Self { clusters: paths::clusters()? })
    }

    /// Returns the `Home` that holds `cluster`, which is the parent of the cluster's own folder.
    pub fn of(cluster: &Cluster) -> Self {
        Self { clusters: cluster.folder.with_file_name("") }
    }

    /// The cluster of this name, which need not exist yet.
    pub fn cluster(&self, name: ClusterName) -> Cluster {
        Cluster { folder: self.clusters.join(name.as_str()), name, is_embedded: false, is_throwaway: false }
    }

    /// The clusters that exist, sorted by name.
    pub fn clusters(&self) -> Result<Vec<Cluster>> {
        let entries = match fs::read_dir(&self.clusters) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.with_context(|| format!("cannot read {}", self.clusters.display()))?,
        };
        let mut clusters: Vec<_> = entries
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .map(|name| self.cluster(name))
            .filter(Cluster::exists)
            .collect();
        clusters.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(clusters)
    }
}
