use std::{net::Ipv4Addr, time::Duration};

use k8s_openapi::api::core::v1::Node;
use serde_json::{Value, json};

use super::{DB, GUEST, WEB, World};
use crate::{
    api::meta::ObjectKey,
    backends::containers::network::route::{self, Caller, Holder, Route},
    model::network::{Destination, Protocol},
};

fn find(world: &World, caller: Caller, to: &str) -> anyhow::Result<Route> {
    route::find(&world.view(), caller, Destination { protocol: Protocol::Tcp, address: to.parse().unwrap() })
}

/// Returns the endpoints that `guest` may be sent to by a Service with this spec.
fn endpoints(mut spec: Value, endpoints: Value) -> Vec<Ipv4Addr> {
    spec["clusterIP"] = json!("172.30.1.1");
    let route = find(World::new().service("db", spec, endpoints), Caller::Pod(GUEST), "172.30.1.1:80").unwrap();
    route.candidates.iter().inspect(|it| assert_eq!(it.address.port(), 5432)).map(|it| *it.address.ip()).collect()
}

#[test]
fn a_terminating_endpoint_that_still_serves_is_used_only_if_none_is_ready() {
    let leaving =
        |serving| json!({"addresses": [DB], "conditions": {"ready": false, "serving": serving, "terminating": true}});
    let web = |ready| json!({"addresses": [WEB], "conditions": {"ready": ready}});
    assert_eq!(endpoints(json!({}), json!([leaving(true), web(true)])), [WEB]);
    assert_eq!(endpoints(json!({}), json!([leaving(true), web(false)])), [DB]);
    assert!(endpoints(json!({}), json!([leaving(false), web(false)])).is_empty());
}

#[test]
fn a_local_service_leads_only_to_the_clients_node() {
    let both = json!([{"addresses": [WEB], "nodeName": "a"}, {"addresses": [DB], "nodeName": "b"}]);
    assert_eq!(endpoints(json!({}), both.clone()), [WEB, DB]);
    assert_eq!(endpoints(json!({"internalTrafficPolicy": "Local"}), both), [WEB]);
}

#[test]
fn a_route_tells_of_affinity_and_of_what_does_not_exist() {
    let mut world = World::new();
    let config = json!({"clientIP": {"timeoutSeconds": 60}});
    let spec = json!({"clusterIP": "172.30.1.1", "sessionAffinity": "ClientIP", "sessionAffinityConfig": config});
    world.service("db", spec, json!([]));
    assert_eq!(find(&world, Caller::ApiServer, "172.30.1.1:80").unwrap().affinity, Some(Duration::from_secs(60)));
    let error = |to| find(&world, Caller::ApiServer, to).err().unwrap().to_string();
    assert_eq!(error("172.30.1.1:81"), "Service shop/db has no port 81");
    assert_eq!(error("172.30.1.2:80"), "no Service has the address 172.30.1.2");
}

#[test]
fn an_invented_address_is_never_an_outsiders() {
    let mut world = World::new();
    let addresses = json!([{"type": "InternalIP", "address": "192.0.2.7"}]);
    world.put::<Node>(json!({"metadata": {"name": "c"}, "status": {"addresses": addresses}}));
    let holder = |to| find(&world, Caller::ApiServer, to).unwrap().candidates.remove(0).holder;
    assert_eq!(holder("10.128.1.2:80"), Holder::StubPod { pod: ObjectKey::new("shop", "db"), image: "db".to_owned() });
    assert_eq!(["10.128.9.9:80", "192.0.2.7:80"].map(holder), [Holder::Nobody, Holder::Nobody]);
    assert_eq!(holder("192.0.2.8:80"), Holder::Outsider);
}
