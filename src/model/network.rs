//! The cluster's address ranges. They are routed only inside the network namespaces of the pods that really run.

use std::net::Ipv4Addr;

pub const SERVICE_RANGE: &str = "172.30.0.0/16";
/// The address of the Service `kubernetes`.
pub const API_ADDRESS: Ipv4Addr = Ipv4Addr::new(172, 30, 0, 1);
pub const DNS_ADDRESS: Ipv4Addr = Ipv4Addr::new(172, 30, 0, 10);
pub const CLUSTER_DOMAIN: &str = "cluster.local";

pub fn is_service_address(address: Ipv4Addr) -> bool {
    matches!(address.octets(), [172, 30, ..])
}

/// Whether an address is in the range of hosts, 10.64.0.0/10, or in that of pods, 10.128.0.0/9.
pub fn is_host_or_pod_address(address: Ipv4Addr) -> bool {
    matches!(address.octets(), [10, 64..=255, ..])
}
