//! The ends of a connection, as NetworkPolicies see them.
//!
//! In fauxmetal, the API server and DNS do not run as pods. Stand-in `Pod` objects give them the namespaces, labels and
//! ports that they have on OpenShift, so that a policy which works here works there.

use std::{net::Ipv4Addr, slice, sync::LazyLock};

use k8s_openapi::api::core::v1::{Container, ContainerPort, Node, Pod, PodSpec};
use kube::api::ObjectMeta;

use crate::{
    engine::{Index, View},
    model::{
        network::Protocol,
        node::NodeExt,
        pod::{PodExt, is_sidecar},
    },
};

pub const API_NAMESPACE: &str = "openshift-kube-apiserver";
pub const API_PORT: u16 = 6443;
pub const DNS_NAMESPACE: &str = "openshift-dns";
pub const DNS_PORT: u16 = 5353;
/// OVN-Kubernetes counts traffic from a host's network as coming from a namespace that has this name and this label.
pub const HOST_NAMESPACE: &str = "openshift-host-network";
pub const HOST_NAMESPACE_LABEL: &str = "policy-group.network.openshift.io/host-network";

/// The address of the API server in a cluster that has no master.
const API_WITHOUT_MASTER: Ipv4Addr = Ipv4Addr::new(10, 64, 0, 1);
/// The source address of the API server's calls to pods. Under OVN-Kubernetes, such calls come from the address that
/// the API server's Node has on the pod network, and not from the Node's own IP address.
const API_AS_CALLER: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 2);
const DNS_POD_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 10);

static API_POD: LazyLock<Pod> = LazyLock::new(|| {
    stand_in(API_NAMESPACE, &[("app", "openshift-kube-apiserver"), ("apiserver", "true")], Vec::new())
});
static DNS_POD: LazyLock<Pod> = LazyLock::new(|| {
    let ports = [("dns", "UDP"), ("dns-tcp", "TCP")].map(|(name, protocol)| ContainerPort {
        name: Some(name.to_owned()),
        protocol: Some(protocol.to_owned()),
        container_port: DNS_PORT.into(),
        ..ContainerPort::default()
    });
    stand_in(DNS_NAMESPACE, &[("dns.operator.openshift.io/daemonset-dns", "default")], ports.into())
});

const PODS_BY_ADDRESS: Index<Pod, Ipv4Addr> = Index::new("network/address", |pod| Vec::from_iter(address_of(pod)));
const MASTERS: Index<Node, ()> =
    Index::new("network/master", |node| Vec::from_iter(node.is_control_plane().then_some(())));

pub enum Party<'a> {
    /// A pod that has an address of its own.
    Pod { address: Ipv4Addr, pod: &'a Pod },
    /// A host's network, with the pods that use it. They share its address, so no policy can tell them apart.
    Host { address: Ipv4Addr, pods: Vec<&'a Pod> },
    /// An address that no pod has.
    Other(Ipv4Addr),
    /// A BMC. Every `ipBlock` is taken to match it, because a policy names the addresses of real BMCs, which are
    /// unrelated to an emulated BMC's address.
    Bmc,
    /// An imaginary peer that matches no `from` or `to` entry of any rule. A port that is open to it is therefore open
    /// to everyone.
    Anybody,
}

impl<'a> Party<'a> {
    pub fn at(view: &View<'a>, address: Ipv4Addr) -> Self {
        let pods = view.find(&PODS_BY_ADDRESS, &address);
        match pods.first().copied() {
            None => Self::Other(address),
            Some(pod) if uses_host_network(pod) => Self::Host { address, pods },
            Some(pod) => Self::Pod { address, pod },
        }
    }

    /// Returns a pod as one end of a connection, or `None` if the pod has no address yet or has finished.
    pub fn of(view: &View<'a>, pod: &'a Pod) -> Option<Self> {
        let address = address_of(pod)?;
        Some(if uses_host_network(pod) { Self::at(view, address) } else { Self::Pod { address, pod } })
    }

    /// The endpoints of the Service `kubernetes`, one on each master.
    pub(super) fn api_servers(view: &View<'a>) -> Vec<Self> {
        let addresses = view.find(&MASTERS, &()).into_iter().filter_map(|master| {
            let addresses = master.status.as_ref()?.addresses.as_ref()?;
            addresses.iter().find(|address| address.type_ == "InternalIP")?.address.parse().ok()
        });
        let mut addresses: Vec<Ipv4Addr> = addresses.collect();
        if addresses.is_empty() {
            addresses.push(API_WITHOUT_MASTER);
        }
        addresses.into_iter().map(|address| Self::Host { address, pods: vec![&*API_POD] }).collect()
    }

    /// The API server when it calls a webhook, an aggregated API or the target of a `proxy`.
    pub fn calling_api_server() -> Self {
        Self::Host { address: API_AS_CALLER, pods: Vec::new() }
    }

    pub(super) fn dns() -> Self {
        Self::Pod { address: DNS_POD_ADDRESS, pod: &DNS_POD }
    }

    pub(super) fn address(&self) -> Option<Ipv4Addr> {
        match self {
            Self::Pod { address, .. } | Self::Host { address, .. } | Self::Other(address) => Some(*address),
            Self::Bmc | Self::Anybody => None,
        }
    }

    pub(super) fn pods(&self) -> &[&'a Pod] {
        match self {
            Self::Pod { pod, .. } => slice::from_ref(pod),
            Self::Host { pods, .. } => pods,
            Self::Other(_) | Self::Bmc | Self::Anybody => &[],
        }
    }

    pub(super) fn node(&self) -> Option<&'a str> {
        self.pods().first().copied()?.node_name()
    }
}

/// Returns the number of the port that one of a pod's containers or sidecars declares under this name.
pub fn named_port(pod: &Pod, name: &str, protocol: Protocol) -> Option<u16> {
    let spec = pod.spec.as_ref()?;
    let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten().filter(|it| is_sidecar(it)));
    let mut ports = containers.flat_map(|container| container.ports.iter().flatten());
    let port = ports.find(|it| it.name.as_deref() == Some(name) && Protocol::of(it.protocol.as_deref()) == protocol)?;
    port.container_port.try_into().ok()
}

fn address_of(pod: &Pod) -> Option<Ipv4Addr> {
    pod.status.as_ref().filter(|_| !pod.is_finished())?.pod_ip.as_ref()?.parse().ok()
}

fn uses_host_network(pod: &Pod) -> bool {
    pod.spec.as_ref().is_some_and(|spec| spec.host_network == Some(true))
}

fn stand_in(namespace: &str, labels: &[(&str, &str)], ports: Vec<ContainerPort>) -> Pod {
    let labels = labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    let containers = vec![Container { ports: Some(ports), ..Container::default() }];
    Pod {
        metadata: ObjectMeta { namespace: Some(namespace.to_owned()), labels: Some(labels), ..ObjectMeta::default() },
        spec: Some(PodSpec { containers, ..PodSpec::default() }),
        status: None,
    }
}
