//! The cluster's address ranges, and the firewall of a pod that runs a real program. The ranges are routed only inside
//! the network namespaces of such pods.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddrV4},
};

use serde::{Deserialize, Serialize};

pub const SERVICE_RANGE: &str = "172.30.0.0/16";
/// The address of the Service `kubernetes`.
pub const API_ADDRESS: Ipv4Addr = Ipv4Addr::new(172, 30, 0, 1);
pub const API_SERVICE: SocketAddrV4 = SocketAddrV4::new(API_ADDRESS, 443);
pub const DNS_ADDRESS: Ipv4Addr = Ipv4Addr::new(172, 30, 0, 10);
pub const DNS_SERVICE: SocketAddrV4 = SocketAddrV4::new(DNS_ADDRESS, 53);
pub const CLUSTER_DOMAIN: &str = "cluster.local";

pub fn is_service_address(address: Ipv4Addr) -> bool {
    matches!(address.octets(), [172, 30, ..])
}

/// Whether an address is in the range of hosts, 10.64.0.0/10, or in that of pods, 10.128.0.0/9.
pub fn is_host_or_pod_address(address: Ipv4Addr) -> bool {
    matches!(address.octets(), [10, 64..=255, ..])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

impl Protocol {
    /// Reads the field `protocol` of a port, which defaults to TCP.
    pub fn of(field: Option<&str>) -> Self {
        match field {
            Some("UDP") => Self::Udp,
            Some("SCTP") => Self::Sctp,
            _ => Self::Tcp,
        }
    }
}

/// Where a connection is addressed to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Destination {
    pub protocol: Protocol,
    pub address: SocketAddrV4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ports {
    /// Every port of every protocol.
    All,
    Range {
        protocol: Protocol,
        first: u16,
        last: u16,
    },
}

impl Ports {
    pub fn contain(self, protocol: Protocol, port: u16) -> bool {
        match self {
            Self::All => true,
            Self::Range { protocol: own, first, last } => own == protocol && (first..=last).contains(&port),
        }
    }
}

/// The traffic that NetworkPolicies allow to and from one pod. The default allows all traffic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Firewall {
    /// The connections that other pods may make to this one, or `None` if no policy limits them.
    pub ingress: Option<Vec<Opening>>,
    /// The connections that this pod may make to others, or `None` if no policy limits them.
    pub egress: Option<Vec<Opening>>,
    /// The ports that the API server may call, or `None` if no policy limits them.
    pub open_to_api_server: Option<BTreeSet<Ports>>,
    /// The Service ports that are blocked for this pod, because it may not reach any of their endpoints.
    pub closed_services: BTreeSet<Destination>,
    pub blocks_redfish: bool,
    pub blocks_ipmi: bool,
}

/// One entry of a [`Firewall`]: it allows connections with `peers`, if their destination port is in `ports`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opening {
    pub ports: Ports,
    /// The addresses that the other end may have, or `None` for any.
    pub peers: Option<BTreeSet<Ipv4Addr>>,
}
