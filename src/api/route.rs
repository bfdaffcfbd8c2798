//! The fields of a `Route`, of `route.openshift.io/v1`, that admission fills in.

use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::partial::resource;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Route {
    pub metadata: ObjectMeta,
    pub spec: RouteSpec,
}

resource!(Route, "route.openshift.io" / "v1", "Route", "routes", NamespaceResourceScope);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RouteSpec {
    pub host: String,
    pub subdomain: String,
    pub wildcard_policy: String,
    pub to: Option<Backend>,
    pub alternate_backends: Vec<Backend>,
    pub tls: Option<Tls>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Backend {
    pub kind: String,
    pub name: String,
    pub weight: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tls {
    pub termination: String,
    #[serde(rename = "destinationCACertificate")]
    pub destination_ca_certificate: String,
}
