//! The inventory: the list of an installed package's objects. It is kept in a ConfigMap, for upgrades and for
//! `uninstall`.
//!
//! An inventory proves nothing about who owns an object: only the object's `operators.coreos.com/` labels do.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{DeleteParams, ListParams, ObjectMeta},
};
use serde::{Deserialize, Serialize};

use super::owner::Owner;
use crate::{
    api::meta::{Meta, ObjectKey},
    cluster::{manifests::Identity, objects::create::put},
    model::{
        settings::SETTINGS_NAMESPACE,
        shorthand::{config_map, string_map},
    },
};

const FORMAT_VERSION: u32 = 2;
const LABEL: &str = "fauxmetal.test/bundle";
const KEY: &str = "inventory";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    version: u32,
    #[serde(flatten)]
    pub owner: Owner,
    pub objects: BTreeSet<Identity>,
}

/// An inventory in version 1 of the format. That version listed no CRDs, and did not label objects with their package.
#[derive(Clone, Debug, Deserialize)]
pub struct InventoryV1 {
    pub package: String,
    pub namespace: String,
    /// The CRDs whose conversion webhook the package serves.
    pub converted: BTreeSet<String>,
    pub objects: Vec<EntryV1>,
    /// The metadata of the ConfigMap that this inventory was read from.
    #[serde(skip)]
    pub metadata: ObjectMeta,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EntryV1 {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

/// A cluster's inventories, split into those in the current format and those in version 1.
#[derive(Default)]
pub struct Stored {
    pub current: Vec<Inventory>,
    pub outdated: Vec<InventoryV1>,
}

impl Stored {
    pub async fn read(client: &Client) -> Result<Self> {
        let listed = maps(client).list(&ListParams::default().labels(LABEL)).await;
        let mut stored = Self::default();
        for map in listed.context("cannot list the installed bundles")? {
            stored.add(&map).with_context(|| format!("cannot read ConfigMap {}", map.key()))?;
        }
        Ok(stored)
    }

    fn add(&mut self, map: &ConfigMap) -> Result<()> {
        #[derive(Deserialize)]
        struct Format {
            version: u32,
        }
        let text = map.data.as_ref().and_then(|data| data.get(KEY)).map_or("", |text| text);
        match serde_json::from_str::<Format>(text)?.version {
            1 => self.outdated.push(InventoryV1 { metadata: map.metadata.clone(), ..serde_json::from_str(text)? }),
            FORMAT_VERSION => self.current.push(serde_json::from_str(text)?),
            other => bail!("it has format {other}, and this release reads up to {FORMAT_VERSION}"),
        }
        Ok(())
    }
}

impl Inventory {
    pub fn new(owner: Owner, objects: impl IntoIterator<Item = Identity>) -> Self {
        Self { version: FORMAT_VERSION, owner, objects: objects.into_iter().collect() }
    }

    pub async fn save(&self, client: &Client) -> Result<()> {
        let data = string_map(&[(KEY, &serde_json::to_string(self)?)]);
        let mut map = config_map(ObjectKey::new(SETTINGS_NAMESPACE, self.map_name()), data);
        map.metadata.labels = Some(string_map(&[(LABEL, "")]));
        put(client, &map).await
    }

    pub async fn forget(&self, client: &Client) -> Result<()> {
        Ok(maps(client).delete(&self.map_name(), &DeleteParams::default()).await.map(drop)?)
    }

    fn map_name(&self) -> String {
        format!("bundle-{}", self.owner.package)
    }
}

fn maps(client: &Client) -> Api<ConfigMap> {
    Api::namespaced(client.clone(), SETTINGS_NAMESPACE)
}
