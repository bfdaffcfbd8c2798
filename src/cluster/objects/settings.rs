//! Reading and writing the settings ConfigMap.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};

use super::create::{create_namespace, put};
use crate::model::{
    Settings,
    settings::{SETTINGS_NAME, SETTINGS_NAMESPACE},
};

/// The settings, if the cluster has any.
pub async fn read(client: &Client) -> Result<Option<Settings>> {
    let maps = Api::<ConfigMap>::namespaced(client.clone(), SETTINGS_NAMESPACE);
    let map = maps.get_opt(SETTINGS_NAME).await.context("cannot read the cluster's settings")?;
    Ok(map.map(|map| Settings::read(&map).0))
}

pub async fn write(client: &Client, settings: &Settings) -> Result<()> {
    create_namespace(client, SETTINGS_NAMESPACE).await?;
    put(client, &settings.to_config_map()).await
}
