//! Decides what NetworkPolicies allow. Where Kubernetes leaves that open, it decides as OVN-Kubernetes does.
//!
//! [`Isolation::open_ports`] is the only code that reads a policy's rules. The pods' firewalls, the connections that
//! the emulator opens for pods and for the API server, and `why` all rely on it, so they cannot disagree.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt, slice,
};

use ipnet::Ipv4Net;
use itertools::Itertools;
use k8s_openapi::{
    api::{
        core::v1::{Namespace, Pod},
        networking::v1::{IPBlock, NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec},
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::ResourceExt;

use super::party::{API_PORT, DNS_PORT, HOST_NAMESPACE, HOST_NAMESPACE_LABEL, Party, named_port};
use crate::{
    api::{
        meta::{Meta, ObjectKey},
        selector::Selector,
    },
    engine::{Index, View},
    model::{
        network::{Ports, Protocol},
        pod::PodExt,
    },
};

const BY_NAMESPACE: Index<NetworkPolicy, String> = Index::new("namespace", |policy| vec![policy.key().namespace]);
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Direction {
    Ingress,
    Egress,
}

/// Why a connection is not allowed. It prints as the start of a sentence, which goes on to name the connection.
#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    pub direction: Direction,
    /// The policies that isolate the pod in that direction. A rule in any of them could allow the connection.
    pub policies: Vec<ObjectKey>,
    /// Whether the policies have no rule at all in that direction.
    pub is_total: bool,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.policies[..] {
            [policy] => write!(f, "NetworkPolicy {policy} allows no {}", self.direction),
            several => write!(f, "NetworkPolicies {} allow no {}", several.iter().format(", "), self.direction),
        }
    }
}

/// Decides on one connection, which both the sender's egress rules and the receiver's ingress rules must allow. For a
/// connection to a Service, `to` and `port` are those of the endpoint.
pub fn check(view: &View, from: &Party, to: &Party, protocol: Protocol, port: u16) -> Result<(), Denial> {
    for (direction, own, peer) in [(Direction::Egress, from, to), (Direction::Ingress, to, from)] {
        if let Some(isolation) = Isolation::of(view, own, direction)
            && !isolation.open_ports(view, peer).iter().any(|ports| ports.contain(protocol, port))
        {
            let policies = isolation.policies.iter().map(|(key, _)| key.clone()).collect();
            return Err(Denial { direction, policies, is_total: isolation.rules().is_empty() });
        }
    }
    Ok(())
}

/// Decides on connections to the Service `kubernetes`. Every master must be allowed, since each gets a share of them.
pub fn check_api_server(view: &View, from: &Party) -> Result<(), Denial> {
    Party::api_servers(view).iter().try_for_each(|server| check(view, from, server, Protocol::Tcp, API_PORT))
}

pub fn check_dns(view: &View, from: &Party, protocol: Protocol) -> Result<(), Denial> {
    check(view, from, &Party::dns(), protocol, DNS_PORT)
}

/// The policies that select one pod in one direction.
pub(super) struct Isolation<'a> {
    pod: &'a Pod,
    direction: Direction,
    policies: Vec<(ObjectKey, &'a NetworkPolicySpec)>,
}

/// An ingress or an egress rule. An empty list stands for all peers or all ports.
struct Rule<'a> {
    peers: &'a [NetworkPolicyPeer],
    ports: &'a [NetworkPolicyPort],
}

impl<'a> Isolation<'a> {
    /// Finds the policies that limit one end of a connection (`party`) in one direction, or returns `None` if there are
    /// none. A `hostNetwork` pod is never limited.
    pub fn of(view: &View<'a>, party: &Party<'a>, direction: Direction) -> Option<Self> {
        let Party::Pod { pod, .. } = *party else { return None };
        let policies = view.find(&BY_NAMESPACE, &pod.key().namespace).into_iter().filter_map(|policy| {
            let spec = policy.spec.as_ref()?;
            let is_selected = spec.pod_selector.as_ref().is_none_or(|selector| selects(selector, pod.labels()));
            (is_selected && governs(spec, direction)).then(|| (policy.key(), spec))
        });
        let policies = policies.collect_vec();
        (!policies.is_empty()).then_some(Self { pod, direction, policies })
    }

    /// Returns the ports that are open between the pod and `peer`: the pod's own for ingress, and the peer's for
    /// egress.
    pub fn open_ports(&self, view: &View, peer: &Party) -> BTreeSet<Ports> {
        let is_always_allowed = match peer {
            Party::Pod { pod, .. } => pod.key() == self.pod.key(),
            // Ingress from the pod's own Node is always allowed, since the kubelet could not probe the pod otherwise.
            Party::Host { .. } => {
                self.direction == Direction::Ingress && peer.node().is_some_and(|it| self.pod.node_name() == Some(it))
            }
            Party::Other(_) | Party::Bmc | Party::Anybody => false,
        };
        if is_always_allowed {
            return [Ports::All].into();
        }
        let receivers = match self.direction {
            Direction::Ingress => slice::from_ref(&self.pod),
            Direction::Egress => peer.pods(),
        };
        let mut open = BTreeSet::new();
        for Rule { peers, ports } in self.rules() {
            if peers.is_empty() || peers.iter().any(|wanted| self.matches(view, wanted, peer)) {
                open.extend(ports.is_empty().then_some(Ports::All));
                open.extend(ports.iter().flat_map(|port| resolve(port, receivers)));
            }
        }
        open
    }

    fn rules(&self) -> Vec<Rule<'a>> {
        let rule = |peers: &'a Option<Vec<NetworkPolicyPeer>>, ports: &'a Option<Vec<NetworkPolicyPort>>| Rule {
            peers: peers.as_deref().unwrap_or_default(),
            ports: ports.as_deref().unwrap_or_default(),
        };
        let specs = self.policies.iter().map(|(_, spec)| *spec);
        match self.direction {
            Direction::Ingress => {
                specs.flat_map(|spec| spec.ingress.iter().flatten()).map(|it| rule(&it.from, &it.ports)).collect()
            }
            Direction::Egress => {
                specs.flat_map(|spec| spec.egress.iter().flatten()).map(|it| rule(&it.to, &it.ports)).collect()
            }
        }
    }

    fn matches(&self, view: &View, wanted: &NetworkPolicyPeer, peer: &Party) -> bool {
        if let Some(block) = &wanted.ip_block {
            return matches!(peer, Party::Bmc) || is_in_block(block, peer);
        }
        let is_wanted_namespace = |name: &str| match &wanted.namespace_selector {
            Some(selector) => selects(selector, &namespace_labels(view, name)),
            None => name == self.pod.key().namespace,
        };
        match (&wanted.pod_selector, peer) {
            // In OVN-Kubernetes, a peer without a `podSelector` does not match the `hostNetwork` pods of the namespaces
            // that it selects. It matches their traffic only for ingress, and only if it selects `HOST_NAMESPACE`.
            (None, Party::Host { .. }) => self.direction == Direction::Ingress && is_wanted_namespace(HOST_NAMESPACE),
            (selector, _) => peer.pods().iter().any(|pod| {
                selector.as_ref().is_none_or(|selector| selects(selector, pod.labels()))
                    && is_wanted_namespace(&pod.key().namespace)
            }),
        }
    }
}

/// Whether a policy limits this direction. A policy without `policyTypes` limits ingress, and also egress if it has an
/// egress rule.
fn governs(spec: &NetworkPolicySpec, direction: Direction) -> bool {
    match (spec.policy_types.as_deref().unwrap_or_default(), direction) {
        ([], Direction::Ingress) => true,
        ([], Direction::Egress) => spec.egress.as_ref().is_some_and(|rules| !rules.is_empty()),
        (types, Direction::Ingress) => types.iter().any(|it| it == "Ingress"),
        (types, Direction::Egress) => types.iter().any(|it| it == "Egress"),
    }
}

fn selects(selector: &LabelSelector, labels: &BTreeMap<String, String>) -> bool {
    Selector::parse(selector).is_ok_and(|selector| selector.matches(labels))
}

/// Returns a namespace's labels. The namespaces of the API server, DNS and the host network get OpenShift's labels even
/// if they do not exist in this cluster.
fn namespace_labels(view: &View, name: &str) -> BTreeMap<String, String> {
    let mut labels = view.named::<Namespace>(name).map(|namespace| namespace.labels().clone()).unwrap_or_default();
    labels.insert(NAME_LABEL.to_owned(), name.to_owned());
    labels.extend((name == HOST_NAMESPACE).then(|| (HOST_NAMESPACE_LABEL.to_owned(), String::new())));
    labels
}

fn is_in_block(block: &IPBlock, peer: &Party) -> bool {
    let has_peer =
        |cidr: &String| cidr.parse::<Ipv4Net>().ok().zip(peer.address()).is_some_and(|(range, it)| range.contains(&it));
    has_peer(&block.cidr) && !block.except.iter().flatten().any(has_peer)
}

/// Turns a rule's port into port numbers. A named port gives the number that each receiving pod declares for that name.
fn resolve(port: &NetworkPolicyPort, receivers: &[&Pod]) -> Vec<Ports> {
    let protocol = Protocol::of(port.protocol.as_deref());
    let range = |first, last| Ports::Range { protocol, first, last };
    match &port.port {
        None => vec![range(0, u16::MAX)],
        Some(IntOrString::Int(first)) => {
            let ends = u16::try_from(*first).ok().zip(u16::try_from(port.end_port.unwrap_or(*first)).ok());
            Vec::from_iter(ends.map(|(first, last)| range(first, last)))
        }
        Some(IntOrString::String(name)) => {
            receivers.iter().filter_map(|pod| named_port(pod, name, protocol)).map(|it| range(it, it)).collect()
        }
    }
}
