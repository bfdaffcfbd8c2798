//! What has been installed for a package. It is kept in a ConfigMap, for upgrades and for `uninstall`.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, ObjectMeta},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    api::{meta::Meta, settings::SETTINGS_NAMESPACE},
    cluster::{
        manifests::{Manifest, Manifests, read},
        objects::create::put,
    },
};

const FORMAT_VERSION: u32 = 1;
const LABEL: &str = "fauxmetal.test/bundle";
const KEY: &str = "inventory";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inventory {
    version: u32,
    pub package: String,
    pub namespace: String,
    /// The CRDs whose conversion webhook it serves. CRDs outlast the operator, so they are not among the objects.
    pub converted: BTreeSet<String>,
    pub objects: BTreeSet<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    api_version: String,
    kind: String,
    namespace: Option<String>,
    name: String,
}

impl Entry {
    pub fn of(Manifest { kind, object, .. }: &Manifest) -> Self {
        Self {
            api_version: kind.api_version(),
            kind: kind.kind.clone(),
            namespace: object.namespace(),
            name: object.name_any(),
        }
    }

    /// Enough of the objects to delete them.
    pub fn manifests<'a>(entries: impl Iterator<Item = &'a Self>) -> Result<Manifests> {
        let source = Arc::from(Path::new("the installed bundle"));
        let objects = entries.map(|Self { api_version, kind, namespace, name }| {
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}})
        });
        Ok(Manifests::of(objects.map(|object| read::manifest(&source, object)).try_collect()?))
    }
}

impl Inventory {
    pub fn new(package: &str, namespace: &str) -> Self {
        let (converted, objects) = Default::default();
        Self { version: FORMAT_VERSION, package: package.into(), namespace: namespace.into(), converted, objects }
    }

    pub async fn all(client: &Client) -> Result<Vec<Self>> {
        let maps = maps(client)
            .list(&ListParams::default().labels(LABEL))
            .await
            .context("cannot list the installed bundles")?;
        maps.iter().map(|map| Self::read(map).with_context(|| format!("cannot read ConfigMap {}", map.key()))).collect()
    }

    fn read(map: &ConfigMap) -> Result<Self> {
        let inventory: Self =
            serde_json::from_str(map.data.as_ref().and_then(|data| data.get(KEY)).map_or("", |text| text))?;
        ensure!(
            inventory.version == FORMAT_VERSION,
            "it has format {}, and this release reads {FORMAT_VERSION}",
            inventory.version
        );
        Ok(inventory)
    }

    pub async fn save(&self, client: &Client) -> Result<()> {
        let metadata = ObjectMeta {
            namespace: Some(SETTINGS_NAMESPACE.into()),
            name: Some(self.map_name()),
            labels: Some([(LABEL.into(), String::new())].into()),
            ..ObjectMeta::default()
        };
        put(
            client,
            &ConfigMap { metadata, data: Some([(KEY.into(), json!(self).to_string())].into()), ..ConfigMap::default() },
        )
        .await
    }

    pub async fn forget(&self, client: &Client) -> Result<()> {
        Ok(maps(client).delete(&self.map_name(), &DeleteParams::default()).await.map(drop)?)
    }

    fn map_name(&self) -> String {
        format!("bundle-{}", self.package)
    }
}

fn maps(client: &Client) -> Api<ConfigMap> {
    Api::namespaced(client.clone(), SETTINGS_NAMESPACE)
}
