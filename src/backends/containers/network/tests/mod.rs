//! Tests of DNS, NetworkPolicies and routing. They run on snapshots of API objects, and open no socket.

mod names;
mod policies;
mod routes;

use std::net::Ipv4Addr;

use jiff::Timestamp;
use k8s_openapi::api::{
    core::v1::{Namespace, Pod, Service},
    discovery::v1::EndpointSlice,
    networking::v1::NetworkPolicy,
};
use serde_json::{Value, from_value, json};

use crate::{
    api::meta::ObjectKey,
    engine::{Object, Snapshot, View},
    model::sandbox::Sandbox,
};

const WEB: Ipv4Addr = Ipv4Addr::new(10, 128, 1, 1);
const DB: Ipv4Addr = Ipv4Addr::new(10, 128, 1, 2);
const GUEST: Ipv4Addr = Ipv4Addr::new(10, 128, 2, 1);
const AGENT: Ipv4Addr = Ipv4Addr::new(10, 64, 0, 7);

/// A cluster with the pods `shop/web`, `shop/db`, `lab/guest` and `lab/agent`. The pod `agent` has `hostNetwork`, and
/// runs on the same Node as `db`.
struct World(Snapshot);

impl World {
    fn new() -> Self {
        let mut world = Self(Snapshot::default());
        for name in ["shop", "lab"] {
            world.put::<Namespace>(json!({"metadata": {"name": name, "labels": {"team": name}}}));
        }
        let pods = [("shop", "web", WEB, "a"), ("shop", "db", DB, "b"), ("lab", "guest", GUEST, "a")];
        for (namespace, name, address, node) in pods.into_iter().chain([("lab", "agent", AGENT, "b")]) {
            let container = json!({"name": "main", "image": name, "ports": [{"name": name, "containerPort": 5432}]});
            let pod = json!({
                "metadata": {"namespace": namespace, "name": name, "labels": {"app": name}},
                "spec": {"nodeName": node, "hostNetwork": address == AGENT, "containers": [container]},
                "status": {"podIP": address},
            });
            let spec = json!({
                "pod": pod, "address": address, "host": {"name": node}, "instance": "", "boot": uuid::Uuid::nil(),
                "kubelet": "Running", "allocatable": {}, "ephemeral": [],
                "sourceVersions": {"secrets": {}, "configMaps": {}}, "bindings": {}, "volumes": {}, "processes": {},
                "firewall": crate::model::network::Firewall::default(), "apiFaults": [],
            });
            world.put::<Sandbox>(json!({"metadata": {"name": name}, "spec": spec})).put::<Pod>(pod);
        }
        world
    }

    fn put<K: Object>(&mut self, object: Value) -> &mut Self {
        self.0.put(from_value::<K>(object).unwrap());
        self
    }

    fn policy(&mut self, key: &str, spec: Value) -> &mut Self {
        self.put::<NetworkPolicy>(json!({"metadata": ObjectKey::parse(key), "spec": spec}))
    }

    /// Adds a Service to the namespace `shop`. Its port 80, named `http`, leads to port 5432 of `endpoints`.
    fn service(&mut self, name: &str, mut spec: Value, endpoints: Value) -> &mut Self {
        spec["ports"] = json!([{"name": "http", "port": 80}]);
        self.put::<Service>(json!({"metadata": {"namespace": "shop", "name": name}, "spec": spec}));
        self.put::<EndpointSlice>(json!({
            "metadata": {"namespace": "shop", "name": name, "labels": {"kubernetes.io/service-name": name}},
            "addressType": "IPv4",
            "ports": [{"name": "http", "port": 5432}],
            "endpoints": endpoints,
        }))
    }

    fn view(&self) -> View<'_> {
        self.0.view(Timestamp::UNIX_EPOCH)
    }
}
