//! `fauxmetal install` and `uninstall`: add and remove an operator by its OLM bundle.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};
use itertools::Itertools;

use super::signals;
use crate::{
    api::duration,
    cluster::{
        Cluster, MissingKinds,
        bindings::BindRequest,
        bundle::{Bundle, BundleSource, InstallOptions},
        progress,
    },
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The bundle's folder, its image, or an archive of that
    bundle: PathBuf,
    /// The operator's namespace [default: the one that the bundle suggests, or openshift-operators]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// Have an image's containers really run, from a local program, an archive or the image's registry (repeatable)
    #[arg(long, value_name = "IMAGE[=PATH]")]
    image: Vec<String>,
    /// How long to wait for each Deployment [default: 3m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    timeout: Option<Duration>,
    #[command(flatten)]
    missing_kinds: SkipMissingKinds,
}

/// The flag that `up` and `install` share.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct SkipMissingKinds {
    /// Skip objects whose kind the cluster lacks; otherwise the command fails and applies nothing
    #[arg(long)]
    skip_missing_kinds: bool,
}

impl SkipMissingKinds {
    pub fn policy(self) -> MissingKinds {
        if self.skip_missing_kinds { MissingKinds::Skip } else { MissingKinds::Refuse }
    }
}

#[derive(Debug, clap::Args)]
pub struct UninstallArgs {
    /// The package's name, or what was given to `install`
    #[arg(value_name = "PACKAGE|BUNDLE")]
    package: String,
}

pub async fn run(cluster: &Cluster, args: Args) -> Result<()> {
    let source = BundleSource::parse(&args.bundle)?;
    let options = InstallOptions {
        namespace: args.namespace.map(|namespace| namespace.to_lowercase()),
        missing_kinds: args.missing_kinds.policy(),
        images: args.image.iter().map(|text| BindRequest::parse(text)).try_collect()?,
        timeout: args.timeout.unwrap_or(InstallOptions::default().timeout),
    };
    let install = async { cluster.install(&Bundle::load(&source).await?, &options).await };
    tokio::select! {
        installed = install => installed,
        () = signals::interrupt()? => bail!("interrupted"),
    }
}

pub async fn uninstall(cluster: &Cluster, UninstallArgs { package }: UninstallArgs) -> Result<()> {
    let package = match BundleSource::parse(Path::new(&package)) {
        Ok(source) => Bundle::load(&source).await?.package,
        // No package has a slash in its name, so the argument was meant as a bundle. The error from reading that bundle
        // is therefore the one to report.
        Err(error) if package.contains('/') => return Err(error),
        Err(_) => package,
    };
    cluster.uninstall(&package).await?;
    progress::note(&format!("{package} is uninstalled. Its CRDs and their objects stay."));
    Ok(())
}
