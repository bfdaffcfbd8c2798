//! The objects that pods on VMs need: an EndpointSlice that leads to the API server, and RBAC rules for their DNS
//! server.

use anyhow::Result;
use k8s_openapi::api::{
    discovery::v1::EndpointSlice,
    rbac::v1::{ClusterRole, ClusterRoleBinding},
};
use kube::{Api, Client};
use serde_json::{from_value, json};

use super::create::create;
use crate::cluster::control_plane::pki::{COREDNS_USER, HOST_FROM_GUEST};

pub async fn create_all(client: &Client, api_port: u16) -> Result<()> {
    let slice: EndpointSlice = from_value(json!({
        "metadata": {"name": "kubernetes", "labels": {"kubernetes.io/service-name": "kubernetes"}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [HOST_FROM_GUEST], "conditions": {"ready": true}}],
        "ports": [{"name": "https", "port": api_port, "protocol": "TCP"}],
    }))?;
    let role: ClusterRole = from_value(json!({
        "metadata": {"name": COREDNS_USER},
        "rules": [
            {"apiGroups": [""], "resources": ["endpoints", "services", "namespaces"], "verbs": ["list", "watch"]},
            {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["list", "watch"]},
        ],
    }))?;
    let binding: ClusterRoleBinding = from_value(json!({
        "metadata": {"name": COREDNS_USER},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": COREDNS_USER},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": COREDNS_USER}],
    }))?;
    let (roles, bindings) = (Api::all(client.clone()), Api::all(client.clone()));
    let slices = Api::namespaced(client.clone(), "default");
    tokio::try_join!(create(&slices, &slice), create(&roles, &role), create(&bindings, &binding)).map(drop)
}
