//! The objects that pods on VMs need: an EndpointSlice that leads to the API server, and RBAC rules for their DNS
//! server.

use anyhow::Result;
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointConditions, EndpointPort, EndpointSlice};
use kube::{Client, api::ObjectMeta};

use super::create::create;
use crate::{
    cluster::control_plane::pki::{COREDNS_USER, HOST_FROM_GUEST},
    model::shorthand::{cluster_role, cluster_role_binding, named_in, rule, string_map, subject},
};

pub async fn create_all(client: &Client, api_port: u16) -> Result<()> {
    let labels = Some(string_map(&[("kubernetes.io/service-name", "kubernetes")]));
    let conditions = Some(EndpointConditions { ready: Some(true), ..EndpointConditions::default() });
    let port = EndpointPort { name: Some("https".into()), port: Some(api_port.into()), ..EndpointPort::default() };
    let slice = EndpointSlice {
        metadata: ObjectMeta { labels, ..named_in("default", "kubernetes") },
        address_type: "IPv4".into(),
        endpoints: vec![Endpoint { addresses: vec![HOST_FROM_GUEST.into()], conditions, ..Endpoint::default() }],
        ports: Some(vec![port]),
    };
    let rules = vec![
        rule("", &["endpoints", "services", "namespaces"], &["list", "watch"]),
        rule("discovery.k8s.io", &["endpointslices"], &["list", "watch"]),
    ];
    let role = cluster_role(COREDNS_USER, rules);
    let binding = cluster_role_binding(COREDNS_USER, COREDNS_USER, subject("User", COREDNS_USER));
    tokio::try_join!(create(client, &slice), create(client, &role), create(client, &binding)).map(drop)
}
