//! `fauxmetal fetch`: downloads the control plane's programs into the cache, and prints the folder that holds them. The
//! tests use this command to find those programs.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::{output, signals};
use crate::{cluster::control_plane::binaries::Binaries, model::openshift::OpenShift};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The version of OpenShift whose Kubernetes to fetch [default: 4.21]
    #[arg(long, value_enum, value_name = "VERSION")]
    openshift: Option<OpenShift>,
    #[command(flatten)]
    binaries: BinDir,
}

/// The `--bin-dir` flag.
#[derive(Debug, clap::Args)]
pub struct BinDir {
    /// Take etcd, kubectl and the kube-* servers from this folder, in place of fetching them
    #[arg(long, env = "FAUXMETAL_BIN_DIR", value_name = "DIR")]
    pub bin_dir: Option<PathBuf>,
}

pub async fn run(args: Args) -> Result<()> {
    let bin_dir = args.binaries.bin_dir.as_deref();
    let obtain = async { Binaries::obtain(bin_dir, Binaries::openshift_of(bin_dir, args.openshift).await?).await };
    tokio::select! {
        binaries = obtain => output::line(binaries?.folder().display()),
        () = signals::interrupt()? => bail!("interrupted"),
    }
}
