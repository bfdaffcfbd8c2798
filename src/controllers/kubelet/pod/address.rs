//! Gives pods their IP addresses, which are unique in the cluster but cannot be reached.

use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::{Node, Pod};

use crate::{
    api::{identity::Digest, meta::Meta},
    engine::{Index, View},
    model::pod::PodExt,
};

/// Pods get their addresses from 10.128.0.0/10. It starts at the same address as OpenShift's default pod network, and
/// has room for the pods of the largest cluster.
const NETWORK: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 0);
const HOST_MASK: u32 = u32::MAX >> 10;

const HOLDERS: Index<Pod, Ipv4Addr> = Index::new("pod network address", |pod| held(pod).into_iter().collect());

pub fn of_node(node: &Node) -> Option<String> {
    let addresses = node.status.as_ref()?.addresses.as_ref()?;
    Some(addresses.iter().find(|address| address.type_ == "InternalIP")?.address.clone())
}

/// Returns the address that a pod has, or a free one.
///
/// Two kubelets can pick the same address at the same moment. Then the pod with the greater UID gets a new one.
pub fn of_pod(view: &View, pod: &Pod, node: &Node) -> Option<String> {
    if pod.uses_host_network() {
        return of_node(node);
    }
    let kept = held(pod).filter(|held| view.find(&HOLDERS, held).iter().all(|holder| pod.id() <= holder.id()));
    let mut candidates = (0..HOST_MASK).map(|attempt| {
        Ipv4Addr::from_bits(NETWORK.to_bits() | Digest::of(&[&pod.id(), &attempt]).0 as u32 & HOST_MASK)
    });
    let is_free =
        |address: &Ipv4Addr| !matches!(address.octets()[3], 0 | 255) && view.find(&HOLDERS, address).is_empty();
    kept.or_else(|| candidates.find(is_free)).map(|address| address.to_string())
}

fn held(pod: &Pod) -> Option<Ipv4Addr> {
    pod.status.as_ref().filter(|_| !pod.uses_host_network())?.pod_ip.as_ref()?.parse().ok()
}
