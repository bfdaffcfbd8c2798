//! `image bind`, `unbind` and `list`. A binding names the program or image that really runs for a container image on
//! stub Nodes.
//!
//! The bindings are kept in one ConfigMap, which a command changes only while it holds the lock on the images' folder.

mod archive;
mod layers;
pub(super) mod pull;
mod request;

use std::fs;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};

pub use self::request::BindRequest;
use self::request::Origin;
use super::{
    control_plane::binaries,
    folder::{lock::FolderLock, paths},
    local::Cluster,
    objects::create::put,
};
use crate::{
    backends::containers::{
        Folder,
        ownership::Owners,
        remove_tree,
        tools::{Tool, Tools},
    },
    model::image::{Binding, Bindings, ImageName, ImageSource},
};

impl Cluster {
    /// Binds each image name to a program or an unpacked image, which stub Nodes then really run for containers with
    /// that image name. Existing containers with these images are restarted.
    pub async fn bind_images(&self, requests: &[BindRequest]) -> Result<()> {
        if requests.is_empty() {
            return Ok(());
        }
        let (client, tools) = (self.client().await?, tools()?);
        binaries::obtain_tool(&tools, Tool::Ip).await?;
        let (_lock, mut bindings) = self.lock_bindings(&client).await?;
        for request @ BindRequest { image, .. } in requests {
            let source = self.image_source(request).await?;
            bindings.remove(image);
            bindings.bindings.push(Binding { image: image.clone(), bound_at: Timestamp::now(), source });
        }
        put(&client, &bindings.to_config_map()).await
    }

    /// Returns what will run for the request's image name: a program of this machine, or an unpacked image. If the
    /// request names an archive or a registry's image, this unpacks it.
    pub(super) async fn image_source(&self, BindRequest { image, origin }: &BindRequest) -> Result<ImageSource> {
        let (tools, images) = (tools()?, Folder::of_cluster(&self.folder)?.images());
        let source = match origin {
            Origin::Program(path) => Ok(ImageSource::Program { path: path.clone() }),
            Origin::Archive(path) => pull::unpack(&tools, image, Some(path), &images).await,
            Origin::Registry => pull::unpack(&tools, image, None, &images).await,
        };
        source.with_context(|| format!("cannot bind {image}"))
    }

    /// Unbinds an image. The containers that ran it are restarted as simulated containers, with no real process.
    pub async fn unbind_image(&self, image: &ImageName) -> Result<()> {
        let client = self.client().await?;
        let (_lock, mut bindings) = self.lock_bindings(&client).await?;
        ensure!(bindings.remove(image), "{image} is not bound; `{}` shows what is", self.command_line("image list"));
        put(&client, &bindings.to_config_map()).await
    }

    /// Locks the folder of unpacked images, and reads the image bindings from their ConfigMap. It also removes each
    /// unpacked image that neither a binding nor a snapshot needs. The command that unbound such an image could not
    /// remove it, because the image's containers were still running.
    async fn lock_bindings(&self, client: &Client) -> Result<(FolderLock, Bindings)> {
        let images = Folder::of_cluster(&self.folder)?.images();
        let lock =
            FolderLock::acquire(&images, "Waiting for another fauxmetal command, which is binding an image").await?;
        let bindings = read(client).await?;
        let mut needed = self.images_of_snapshots()?;
        needed.extend(bindings.bindings.iter().filter_map(|binding| binding.source.image_id().map(str::to_owned)));
        for entry in fs::read_dir(&images)? {
            let path = entry?.path();
            if !needed.iter().any(|id| path == images.join(id) || path == Owners::file(&images, id)) {
                let removed = if path.is_dir() { remove_tree(&path) } else { fs::remove_file(&path) };
                removed.with_context(|| format!("cannot remove {}", path.display()))?;
            }
        }
        Ok((lock, bindings))
    }
}

pub(super) fn tools() -> Result<Tools> {
    Ok(Tools { fetched: paths::cache()?.join("tools") })
}

pub async fn read(client: &Client) -> Result<Bindings> {
    let key = Bindings::key();
    let Some(map) = maps(client).get_opt(&key.name).await.context("cannot read the bindings")? else {
        return Ok(Bindings::default());
    };
    Bindings::read(&map)
        .map_err(|cause| anyhow!("cannot read ConfigMap {key}: {cause}; deleting it unbinds every image"))
}

fn maps(client: &Client) -> Api<ConfigMap> {
    Api::namespaced(client.clone(), &Bindings::key().namespace)
}
