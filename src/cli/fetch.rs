//! `fauxmetal fetch`: fills the cache with the control plane and prints its folder, which is how the tests find it.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::{output, signals};
use crate::cluster::control_plane::binaries::Binaries;

#[derive(Debug, clap::Args)]
pub struct Args {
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
    tokio::select! {
        binaries = Binaries::obtain(args.binaries.bin_dir.as_deref()) => output::line(binaries?.folder().display()),
        () = signals::interrupt()? => bail!("interrupted"),
    }
}
