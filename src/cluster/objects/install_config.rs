//! The ConfigMap in which OpenShift's installer leaves its configuration. Scripts read the cluster's size and domain
//! from it.

use anyhow::Result;
use kube::Client;
use serde_json::json;

use super::create::{create_if_missing, create_namespace};
use crate::{
    api::meta::ObjectKey,
    cluster::folder::{name::ClusterName, shape::Shape},
    model::{
        network::SERVICE_RANGE,
        shorthand::{config_map, string_map},
    },
};

const NAMESPACE: &str = "kube-system";

pub async fn create_missing(client: &Client, cluster: &ClusterName, shape: Shape) -> Result<()> {
    let config = serde_saphyr::to_string(&json!({
        "apiVersion": "v1",
        "baseDomain": "fauxmetal.test",
        "metadata": {"name": cluster.as_str()},
        "controlPlane": {"name": "master", "replicas": shape.masters},
        "compute": [{"name": "worker", "replicas": shape.workers}],
        "networking": {
            "networkType": "OVNKubernetes",
            "clusterNetwork": [{"cidr": "10.128.0.0/9", "hostPrefix": 23}],
            "serviceNetwork": [SERVICE_RANGE.to_string()],
        },
        "platform": {"baremetal": {"provisioningNetwork": "Disabled"}},
        "publish": "External",
        "pullSecret": "",
    }))?;
    let map = config_map(ObjectKey::new(NAMESPACE, "cluster-config-v1"), string_map(&[("install-config", &config)]));
    // The API server creates this namespace itself, but perhaps only after it has become ready.
    create_namespace(client, NAMESPACE).await?;
    create_if_missing(client, &map).await.map(drop)
}
