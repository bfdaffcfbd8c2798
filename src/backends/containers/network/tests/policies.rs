use std::net::Ipv4Addr;

use itertools::{Itertools, iproduct};
use k8s_openapi::api::core::v1::Node;
use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use super::{AGENT, DB, GUEST, WEB, World};
use crate::{
    backends::containers::network::{firewall, party::Party, policy},
    model::network::{Firewall, Opening, Protocol},
};

const PODS: [(&str, Ipv4Addr); 4] = [("web", WEB), ("db", DB), ("guest", GUEST), ("agent", AGENT)];

impl World {
    fn allows(&self, from: Ipv4Addr, to: Ipv4Addr, protocol: Protocol, port: u16) -> bool {
        let view = self.view();
        policy::check(&view, &Party::at(&view, from), &Party::at(&view, to), protocol, port).is_ok()
    }

    fn firewall(&self, address: Ipv4Addr) -> Firewall {
        let view = self.view();
        firewall::of(&view, Party::at(&view, address).pods()[0])
    }
}

/// Lists the clients that can reach port 5432 of the pod `web` under these ingress rules.
fn callers(rules: Value) -> String {
    let mut world = World::new();
    world.policy("shop/in", json!({"podSelector": {"matchLabels": {"app": "web"}}, "ingress": rules}));
    let (view, pods) = (world.view(), PODS.iter().filter(|(_, from)| world.allows(*from, WEB, Protocol::Tcp, 5432)));
    let api = policy::check(&view, &Party::calling_api_server(), &Party::at(&view, WEB), Protocol::Tcp, 5432);
    pods.map(|(name, _)| *name).chain(api.ok().map(|()| "api")).join(" ")
}

/// Lists the destinations that the pod `web` can reach under these egress rules, in a cluster with two masters.
fn reached(rules: Value) -> String {
    let mut world = World::new();
    for last in [2, 3] {
        let labels = json!({"node-role.kubernetes.io/master": ""});
        let status = json!({"addresses": [{"type": "InternalIP", "address": format!("10.64.1.{last}")}]});
        world.put::<Node>(json!({"metadata": {"name": format!("master-{last}"), "labels": labels}, "status": status}));
    }
    world.policy("shop/out", json!({"policyTypes": ["Egress"], "egress": rules}));
    let pods = PODS[1..].iter().map(|(name, to)| (*name, world.allows(WEB, *to, Protocol::Tcp, 5432)));
    let Firewall { closed_services, blocks_redfish, blocks_ipmi, .. } = world.firewall(WEB);
    let is_open =
        |protocol, port| !closed_services.iter().any(|it| (it.protocol, it.address.port()) == (protocol, port));
    let others = [
        ("api", is_open(Protocol::Tcp, 443)),
        ("dns", is_open(Protocol::Udp, 53)),
        ("redfish", !blocks_redfish),
        ("ipmi", !blocks_ipmi),
    ];
    pods.chain(others).filter(|(_, is_reached)| *is_reached).map(|(name, _)| name).join(" ")
}

fn namespace(name: &str) -> Value {
    json!({"matchLabels": {"kubernetes.io/metadata.name": name}})
}

#[test]
fn an_ingress_rule_admits_the_peers_and_ports_that_it_names() {
    let from = |peer: Value| callers(json!([{"from": [peer]}]));
    let lab = json!({"matchLabels": {"team": "lab"}});
    let hosts = json!({"matchLabels": {"policy-group.network.openshift.io/host-network": ""}});
    assert_eq!(callers(json!([])), "web");
    assert_eq!(callers(json!([{}])), "web db guest agent api");
    assert_eq!(from(json!({"podSelector": {}})), "web db");
    assert_eq!(from(json!({"namespaceSelector": lab})), "web guest");
    assert_eq!(from(json!({"namespaceSelector": lab, "podSelector": {}})), "web guest agent");
    assert_eq!(from(json!({"namespaceSelector": {}})), "web db guest agent api");
    assert_eq!(from(json!({"namespaceSelector": hosts})), "web agent api");
    assert_eq!(from(json!({"namespaceSelector": namespace("openshift-kube-apiserver"), "podSelector": {}})), "web");
    assert_eq!(from(json!({"ipBlock": {"cidr": "10.128.0.0/16", "except": ["10.128.0.0/23"]}})), "web guest");
    assert_eq!(from(json!({"ipBlock": {"cidr": "::/0"}})), "web");

    let admits = |port: Value| callers(json!([{"ports": [port]}])) != "web";
    assert!(admits(json!({})) && admits(json!({"port": "web"})) && admits(json!({"port": 5000, "endPort": 5432})));
    assert!(!admits(json!({"protocol": "UDP"})) && !admits(json!({"port": "db"})) && !admits(json!({"port": 5000})));
}

#[test]
fn the_api_server_dns_and_the_bmcs_are_where_openshift_has_them() {
    let to = |peer: Value| reached(json!([{"to": [peer]}]));
    let on = |port: Value, protocol| reached(json!([{"ports": [{"port": port, "protocol": protocol}]}]));
    assert_eq!(reached(json!([])), "");
    assert_eq!(reached(json!([{}])), "db guest agent api dns redfish ipmi");
    assert_eq!([on(json!(53), "UDP"), on(json!(5353), "UDP"), on(json!("dns"), "UDP")], ["", "dns", "dns"]);
    assert_eq!([on(json!(443), "TCP"), on(json!(6443), "TCP"), on(json!(623), "UDP")], ["redfish", "api", "ipmi"]);
    assert_eq!(on(json!("guest"), "TCP"), "guest");
    assert_eq!(to(json!({"namespaceSelector": {}})), "db guest dns");
    assert_eq!(to(json!({"namespaceSelector": namespace("openshift-kube-apiserver")})), "");
    assert_eq!(to(json!({"namespaceSelector": namespace("openshift-kube-apiserver"), "podSelector": {}})), "api");
    let blocks = ["172.30.0.1/32", "10.64.1.2/32", "10.64.1.0/24"].map(|cidr| to(json!({"ipBlock": {"cidr": cidr}})));
    assert_eq!(blocks, ["redfish ipmi", "redfish ipmi", "api redfish ipmi"]);
}

#[test]
fn a_hosts_network_is_never_isolated_and_reaches_the_pods_of_its_own_node() {
    let mut world = World::new();
    world.policy("shop/none", json!({})).policy("lab/none", json!({"policyTypes": ["Ingress", "Egress"]}));
    let allows = |from, to| world.allows(from, to, Protocol::Tcp, 1);
    assert!(allows(WEB, AGENT) && allows(AGENT, DB) && !allows(AGENT, WEB) && !allows(GUEST, AGENT));
}

#[test]
fn a_denial_names_each_policy_that_isolates_the_pod() {
    let mut world = World::new();
    world.policy("shop/a", json!({"egress": [{"ports": [{"port": 1}]}]})).policy("shop/b", json!({"egress": []}));
    let view = world.view();
    let denial = |port| policy::check(&view, &Party::at(&view, WEB), &Party::at(&view, DB), Protocol::Tcp, port);
    assert_eq!(denial(2).unwrap_err().to_string(), "NetworkPolicy shop/a allows no egress");
    assert_eq!(denial(1).unwrap_err().to_string(), "NetworkPolicies shop/a, shop/b allow no ingress");
}

#[test]
fn a_service_is_closed_only_if_every_endpoint_is_denied() {
    let mut world = World::new();
    world.service("db", json!({"clusterIP": "172.30.1.1"}), json!([{"addresses": [DB]}]));
    world.service("both", json!({"clusterIP": "172.30.1.2"}), json!([{"addresses": [DB]}, {"addresses": [WEB]}]));
    world.service("empty", json!({"clusterIP": "172.30.1.3"}), json!([]));
    assert_eq!(world.firewall(GUEST), Firewall::default());
    let ingress = json!([{"from": [{"podSelector": {}}], "ports": [{"port": 5432}]}]);
    world.policy("shop/db", json!({"podSelector": {"matchLabels": {"app": "db"}}, "ingress": ingress}));
    let closed = world.firewall(GUEST).closed_services;
    assert_eq!(closed.iter().map(|it| it.address.to_string()).collect_vec(), ["172.30.1.1:80"]);
    assert_eq!(world.firewall(WEB), Firewall::default());
}

fn any_rule() -> impl Strategy<Value = Value> {
    let peers = vec![
        json!({"podSelector": {}}),
        json!({"namespaceSelector": {}}),
        json!({"namespaceSelector": namespace("lab")}),
        json!({"namespaceSelector": {}, "podSelector": {"matchLabels": {"app": "agent"}}}),
        json!({"ipBlock": {"cidr": "10.0.0.0/8", "except": ["10.128.1.0/24"]}}),
    ];
    let ports = vec![
        json!({"port": "db"}),
        json!({"port": 80}),
        json!({"port": 81, "endPort": 6000}),
        json!({"protocol": "UDP"}),
    ];
    (vec(select(peers), 0..3), vec(select(ports), 0..3))
        .prop_map(|(peers, ports)| json!({"from": peers, "to": peers, "ports": ports}))
}

/// Generates a random NetworkPolicy, as its namespace and its spec.
fn any_policy() -> impl Strategy<Value = (&'static str, Value)> {
    let selectors = vec![json!({}), json!({"matchLabels": {"app": "db"}})];
    let types = vec![json!(["Ingress"]), json!(["Egress"]), json!(["Ingress", "Egress"])];
    let rules = || vec(any_rule(), 0..3);
    (select(vec!["shop", "lab"]), select(selectors), select(types), rules(), rules()).prop_map(
        |(namespace, selector, types, ingress, egress)| {
            (namespace, json!({"podSelector": selector, "policyTypes": types, "ingress": ingress, "egress": egress}))
        },
    )
}

fn connections() -> impl Iterator<Item = (usize, usize, Protocol, u16)> {
    iproduct!(0..PODS.len(), 0..PODS.len(), [Protocol::Tcp, Protocol::Udp], [80, 5432, 6001])
}

fn with_policies(policies: &[(&str, Value)]) -> World {
    let mut world = World::new();
    for (number, (namespace, spec)) in policies.iter().enumerate() {
        world.policy(&format!("{namespace}/{number}"), spec.clone());
    }
    world
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        cases: 64,
        ..Default::default()
    })]

    #[test]
    fn two_pods_firewalls_pass_exactly_what_the_policies_allow(policies in vec(any_policy(), 0..4)) {
        let world = with_policies(&policies);
        let firewalls = PODS.map(|(_, address)| world.firewall(address));
        for (from, to, protocol, port) in connections() {
            let passes = |openings: &Option<Vec<Opening>>, peer: Ipv4Addr| {
                let is_for = |it: &Opening| it.peers.as_ref().is_none_or(|peers| peers.contains(&peer));
                openings.as_ref().is_none_or(|all| all.iter().any(|it| is_for(it) && it.ports.contain(protocol, port)))
            };
            let is_passed = passes(&firewalls[from].egress, PODS[to].1) && passes(&firewalls[to].ingress, PODS[from].1);
            prop_assert_eq!(is_passed, world.allows(PODS[from].1, PODS[to].1, protocol, port));
            prop_assert!(is_passed || from != to);
        }
    }

    #[test]
    fn a_further_rule_never_forbids_anything(mut policies in vec(any_policy(), 1..4), rule in any_rule()) {
        let before = with_policies(&policies);
        for direction in ["ingress", "egress"] {
            policies[0].1[direction].as_array_mut().unwrap().push(rule.clone());
        }
        let after = with_policies(&policies);
        for (from, to, protocol, port) in connections() {
            let allows = |world: &World| world.allows(PODS[from].1, PODS[to].1, protocol, port);
            prop_assert!(allows(&after) || !allows(&before));
        }
    }
}
