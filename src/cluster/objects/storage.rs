//! Creates the CSIDriver object and the StorageClasses of the emulated CSI driver.

use anyhow::Result;
use k8s_openapi::api::storage::v1::{CSIDriver, CSIDriverSpec, StorageClass};
use kube::{Api, Client, api::ListParams};

use super::create::create;
use crate::{
    api::meta::Meta,
    model::{
        shorthand::{named, string_map},
        storage::{DEFAULT_CLASS, DRIVER, LOCAL_CLASS, LOCAL_PARAMETER},
    },
};

const IS_DEFAULT: &str = "storageclass.kubernetes.io/is-default-class";

/// Creates the driver and its classes, leaving alone those that exist. If the cluster already has a default
/// StorageClass, that class stays the default.
pub async fn create_missing(client: &Client) -> Result<()> {
    let spec = CSIDriverSpec { attach_required: Some(true), ..CSIDriverSpec::default() };
    create(client, &CSIDriver { metadata: named(DRIVER), spec }).await?;

    let classes = Api::<StorageClass>::all(client.clone());
    let class = |name| StorageClass {
        metadata: named(name),
        provisioner: DRIVER.into(),
        allow_volume_expansion: Some(true),
        ..StorageClass::default()
    };
    let mut anywhere = class(DEFAULT_CLASS);
    if classes.list(&ListParams::default()).await?.iter().all(|class| class.annotation(IS_DEFAULT) != Some("true")) {
        anywhere.annotate(IS_DEFAULT, true);
    }
    let local = StorageClass {
        parameters: Some(string_map(&[(LOCAL_PARAMETER, "true")])),
        volume_binding_mode: Some("WaitForFirstConsumer".into()),
        ..class(LOCAL_CLASS)
    };
    tokio::try_join!(create(client, &anywhere), create(client, &local)).map(drop)
}
