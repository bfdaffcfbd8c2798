//! Reads a bundle from a folder or an image.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use kube::ResourceExt;

use super::metadata::Metadata;
use crate::{
    api::{masked::MaskedUrl, olm::CsvSpec},
    backends::containers::remove_tree,
    cluster::{
        bindings::{self, pull},
        manifests::{Manifest, read},
    },
    controllers::olm::ownership::BUNDLE_KINDS,
    model::{
        image::{ImageName, ImageSource},
        json,
        olm::catalog::{Content, Entry},
    },
};

/// One version of an operator, as OLM would be given it.
#[derive(Clone, Debug)]
pub struct Bundle {
    pub package: String,
    /// The name of the bundle's ClusterServiceVersion (CSV).
    pub name: String,
    pub(super) entry: Entry,
    pub(super) csv: Manifest,
    pub(super) spec: CsvSpec,
    /// The bundle's objects other than the CSV.
    pub(super) manifests: Vec<Manifest>,
}

/// The folder, image archive or registry image that a user has named as a bundle. A folder is read at once, so that
/// mistakes in it are found before the cluster starts.
#[derive(Clone, Debug)]
pub enum BundleSource {
    Folder(Box<Bundle>),
    Archive(PathBuf),
    Registry(ImageName),
}

impl BundleSource {
    pub fn parse(path: &Path) -> Result<Self> {
        let text = path.to_string_lossy();
        // As in container tools, the first part names a registry if it is `localhost` or contains a dot or a colon.
        let names_a_host = text
            .split_once('/')
            .is_some_and(|(host, _)| host == "localhost" || (host.contains(['.', ':']) && !host.starts_with('.')));
        match () {
            () if path.is_dir() => Bundle::read(path).map(|bundle| Self::Folder(Box::new(bundle))),
            () if path.is_file() => Ok(Self::Archive(path.to_owned())),
            () if names_a_host => Ok(Self::Registry(text.parse()?)),
            () => bail!(
                "there is no folder or file {}; name an image with its registry, as in quay.io/acme/bundle:v1",
                MaskedUrl(&text)
            ),
        }
    }
}

impl Bundle {
    pub async fn load(source: &BundleSource) -> Result<Self> {
        let (image, archive) = match source {
            BundleSource::Folder(bundle) => return Ok(*bundle.clone()),
            BundleSource::Archive(path) => ("bundle".parse()?, Some(path.as_path())),
            BundleSource::Registry(image) => (image.clone(), None),
        };
        let work = tempfile::tempdir()?;
        let unpacked = pull::unpack(&bindings::tools()?, &image, archive, work.path()).await;
        let ImageSource::Image { id, .. } = unpacked.with_context(|| format!("cannot get the image {image}"))? else {
            bail!("{image} is no image")
        };
        let bundle = Self::read(&work.path().join(id)).with_context(|| format!("cannot use the image {image}"));
        // The image's folders may be read-only, so dropping `work` would not remove them.
        remove_tree(work.path())?;
        bundle
    }

    fn read(folder: &Path) -> Result<Self> {
        let metadata = Metadata::read(folder)?;
        let mut all = read::path(&folder.join("manifests"))?;
        // Tools that generate manifests often write fields with the value null. These are removed, as OLM removes them,
        // because the API server would refuse them in a server-side apply.
        all.iter_mut().for_each(|it| it.object.data = json::without_nulls(it.object.data.take()));
        let (csvs, manifests): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| it.kind.kind == "ClusterServiceVersion");
        let count = csvs.len();
        let Ok(mut csv) = csvs.into_iter().exactly_one() else {
            bail!("{} holds {count} ClusterServiceVersions, and a bundle has one", folder.display())
        };
        let unsupported = manifests.iter().filter(|it| BUNDLE_KINDS.iter().all(|(kind, _)| *kind != it.kind.kind));
        let unsupported = unsupported.map(|it| format!("\n  {it}")).join("");
        ensure!(
            unsupported.is_empty(),
            "OLM would refuse this bundle (UnsupportedResource), because it does not install the kinds of{unsupported}\n\
             Take them out of the bundle, and apply them separately"
        );
        let spec: CsvSpec =
            json::decode(&csv.object.data["spec"]).with_context(|| format!("the spec of {csv} is malformed"))?;
        let apis = spec.api_services.owned.iter().map(|api| &api.deployment_name);
        for name in spec.webhooks.iter().map(|webhook| &webhook.deployment_name).chain(apis) {
            let exists = spec.install.spec.deployments.iter().any(|deployment| deployment.name == *name);
            ensure!(exists, "{csv} has a webhook or an API in the Deployment {name:?}, which it does not install");
        }
        let entry = metadata.describe(&mut csv.object, &spec).with_context(|| format!("{csv} is malformed"))?;
        Ok(Self { package: entry.package.clone(), name: csv.object.name_any(), entry, csv, spec, manifests })
    }

    pub(super) fn content(&self) -> Content {
        Content { csv: self.csv.object.clone(), manifests: self.manifests.iter().map(|it| it.object.clone()).collect() }
    }

    /// The images of all the Deployments' containers, each once.
    pub(super) fn images(&self) -> impl Iterator<Item = &str> {
        let pods = self.spec.install.spec.deployments.iter().flat_map(|deployment| &deployment.spec.template.spec);
        let containers = pods.flat_map(|pod| pod.init_containers.iter().flatten().chain(&pod.containers));
        containers.filter_map(|container| container.image.as_deref()).unique()
    }
}
