//! Stores OLM bundles in ConfigMaps. An *offered* bundle is in the catalog, and any Subscription may choose it. A
//! bundle that `install` stores is used only by the Subscription that is *pinned* to it, by an annotation that names
//! the bundle's ConfigMap.

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::{Bundle, installed::list};
use crate::{
    api::{identity::Digest, meta::Meta, olm::Subscription},
    cluster::{
        local::Cluster,
        objects::create::{delete, put},
    },
    model::{
        olm::{
            catalog::{BUNDLE_ANNOTATION, Entry, LABEL},
            range,
        },
        settings::SETTINGS_NAMESPACE,
    },
};

impl Cluster {
    /// Adds bundles to the catalog, where a Subscription finds them whichever CatalogSource it names. Each bundle
    /// replaces any bundle in the catalog that has the same package and name.
    pub async fn offer(&self, bundles: &[Bundle]) -> Result<()> {
        for bundle in bundles {
            let name = format!("offered-{}-{:08x}", bundle.package, Digest::of(&[&bundle.name]).0 as u32);
            store(&self.client().await?, bundle, &name, true).await?;
        }
        Ok(())
    }

    /// The bundles in the catalog, which any Subscription may choose, sorted by package and version.
    pub async fn offered(&self) -> Result<Vec<Entry>> {
        let entries = stored(&self.client().await?).await?.into_iter().map(|(_, entry)| entry);
        let offered = entries.filter(|entry| entry.is_offered);
        Ok(offered.sorted_by_key(|it| (it.package.clone(), range::version(&it.version))).collect())
    }

    /// Removes the bundle with this name, or all bundles of this package, from the catalog. What is installed stays.
    pub async fn withdraw(&self, name: &str) -> Result<()> {
        let client = self.client().await?;
        let offered = stored(&client).await?.into_iter().filter(|(_, entry)| entry.is_offered);
        let (named, others): (Vec<_>, Vec<_>) =
            offered.partition(|(_, it)| it.name.eq_ignore_ascii_case(name) || it.package.eq_ignore_ascii_case(name));
        match (&named[..], &others[..]) {
            ([], []) => bail!("{name} is not in the catalog, which is empty"),
            ([], _) => {
                bail!("{name} is not in the catalog; these are: {}", others.iter().map(|it| &it.1.name).join(", "))
            }
            _ => {}
        }
        for (map, _) in named {
            delete::<ConfigMap>(&client, SETTINGS_NAMESPACE, &map).await?;
        }
        Ok(())
    }
}

/// Stores a bundle for `install`, and returns the name of its ConfigMap. The caller then *pins* a Subscription to the
/// bundle, by putting that name in the Subscription's `BUNDLE_ANNOTATION`. The name is new each time, so that
/// installing the same version again makes a new InstallPlan.
pub async fn store_for_pin(client: &Client, bundle: &Bundle) -> Result<String> {
    let name = format!("installed-{}-{:08x}", bundle.package, fastrand::u32(..));
    store(client, bundle, &name, false).await?;
    Ok(name)
}

/// Deletes the bundles of a package that `install` has stored, except those that a Subscription still names in its
/// `BUNDLE_ANNOTATION`.
pub async fn remove_unpinned(client: &Client, package: &str) -> Result<()> {
    let subscriptions = list::<Subscription>(client, "").await?;
    for (name, entry) in stored(client).await? {
        let is_pinned = subscriptions.iter().any(|it| it.annotation(BUNDLE_ANNOTATION) == Some(&name));
        if entry.package == package && !entry.is_offered && !is_pinned {
            delete::<ConfigMap>(client, SETTINGS_NAMESPACE, &name).await?;
        }
    }
    Ok(())
}

async fn store(client: &Client, bundle: &Bundle, name: &str, is_offered: bool) -> Result<()> {
    let map = Entry { is_offered, ..bundle.entry.clone() }.to_config_map(name, &bundle.content())?;
    put(client, &map).await.with_context(|| format!("cannot store the bundle {}", bundle.name))
}

/// Every stored bundle, with the name of its ConfigMap.
async fn stored(client: &Client) -> Result<Vec<(String, Entry)>> {
    let maps = Api::<ConfigMap>::namespaced(client.clone(), SETTINGS_NAMESPACE);
    let maps = maps.list(&ListParams::default().labels(LABEL)).await.context("cannot read the catalog")?;
    Ok(maps.iter().filter_map(|map| Some((map.name_any(), Entry::read(map)?))).collect())
}
