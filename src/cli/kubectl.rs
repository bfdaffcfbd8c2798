//! `fauxmetal kubectl`: runs the control plane's own kubectl against a cluster.

use std::{ffi::OsString, os::unix::process::CommandExt, process::Command};

use anyhow::{Context, Result};

use crate::cluster::Cluster;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Passed on to kubectl
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
}

/// Replaces this process with kubectl, so that signals reach kubectl and the exit code is kubectl's.
pub async fn run(cluster: &Cluster, args: Args) -> Result<()> {
    let kubectl = cluster.record()?.binaries().await?.path("kubectl");
    let error = Command::new(&kubectl).args(args.arguments).env("KUBECONFIG", cluster.kubeconfig()).exec();
    Err(error).with_context(|| format!("cannot run {}", kubectl.display()))
}
