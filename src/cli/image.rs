//! `fauxmetal image`: binds a container image to a local program, an archive or a pulled image, so that its containers
//! really run on stub (simulated) Nodes. It also builds the VMs' image, and loads container images into VMs.

use std::{convert::Infallible, fmt, path::PathBuf};

use anyhow::{Result, bail};
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    output::{self, Output},
    signals,
};
use crate::{
    backends::vms::archives::Archive,
    cluster::{
        ClusterName, Home,
        bindings::{self, BindRequest},
        guest_image, progress,
    },
    model::image::{Binding, ImageName, ImageSource},
};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Have an image's containers really run on stub Nodes; binding it again restarts them
    Bind {
        /// The image's name; without a tag or a digest, it matches every version
        image: ImageName,
        /// A program of this machine, or an OCI or docker archive [default: pull the image]
        path: Option<PathBuf>,
        #[command(flatten)]
        only_ours: OnlyOurs,
    },
    /// Go back to only simulating an image's containers
    Unbind {
        /// As `image list` shows it
        image: ImageName,
        #[command(flatten)]
        only_ours: OnlyOurs,
    },
    /// List the bound images
    List {
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        only_ours: OnlyOurs,
    },
    /// Build the VM image unless the cache has it, and print its folder
    Build,
    /// Put container images into the cluster's VMs, present and future, and print their names
    Load {
        /// An OCI or docker archive, as `docker save` or `podman save` write it
        archive: PathBuf,
    },
}

/// Accepts `--kubeconfig` only to refuse it with an explanation, since images are bound only in a cluster from `up`.
#[derive(Debug, clap::Args)]
pub struct OnlyOurs {
    #[arg(long, hide = true, value_parser = refuse_on_existing_cluster)]
    kubeconfig: Option<Infallible>,
}

pub fn refuse_on_existing_cluster(_: &str) -> Result<Infallible> {
    bail!(
        "images can be bound only on a cluster from `fauxmetal up`: an existing cluster's API server has no way \
         into the network of the pods that would run on this machine"
    )
}

pub async fn run(name: ClusterName, command: Command) -> Result<()> {
    let cluster = || anyhow::Ok(Home::from_env()?.cluster(name.clone()));
    match command {
        Command::Bind { image, path, .. } => {
            let (cluster, request) = (cluster()?, [BindRequest::new(image, path.as_deref())?]);
            tokio::select! {
                bound = cluster.bind_images(&request) => bound?,
                () = signals::interrupt()? => bail!("interrupted"),
            }
            progress::note(&format!("Image {} is bound.", request[0].image));
            Ok(())
        }
        Command::Unbind { image, .. } => cluster()?.unbind_image(&image).await,
        Command::List { output, .. } => {
            output.print(&Listing::of(bindings::read(&cluster()?.client().await?).await?.bindings))
        }
        Command::Build => tokio::select! {
            folder = guest_image::obtain() => output::line(folder?.display()),
            () = signals::interrupt()? => bail!("interrupted"),
        },
        Command::Load { archive } => {
            let archive = Archive::open(&archive)?;
            let names = archive.images.join("\n");
            cluster()?.load_images(archive).await?;
            output::line(names)
        }
    }
}

#[derive(Serialize)]
struct Listing(Vec<Entry>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    image: String,
    #[serde(rename = "type")]
    type_: &'static str,
    path: Option<PathBuf>,
    bound_at: Timestamp,
}

impl Listing {
    fn of(bindings: Vec<Binding>) -> Self {
        let entries = bindings.into_iter().map(|Binding { image, bound_at, source }| {
            let (type_, path) = match source {
                ImageSource::Program { path } => ("program", Some(path)),
                ImageSource::Image { path: None, .. } => ("pulled", None),
                ImageSource::Image { path, .. } => ("archive", path),
            };
            Entry { image: image.to_string(), type_, path, bound_at }
        });
        Self(entries.sorted_by(|a, b| a.image.cmp(&b.image)).collect())
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = ["IMAGE", "TYPE", "PATH"].map(String::from);
        let rows = self
            .0
            .iter()
            .map(|it| [it.image.clone(), it.type_.to_owned(), it.path.iter().map(|path| path.display()).join("")]);
        f.write_str(&output::table(&[header].into_iter().chain(rows).collect_vec()))
    }
}
