//! `fauxmetal kubeconfig`: prints the path of a cluster's kubeconfig.

use anyhow::Result;

use super::output;
use crate::cluster::Cluster;

pub fn run(cluster: &Cluster) -> Result<()> {
    cluster.ensure_exists()?;
    output::line(cluster.kubeconfig().display())
}
