//! Adapts stub Nodes to a cluster that was made by the tool `kind` (Kubernetes in Docker).
//!
//! kind's network daemon adds a route to each Node's InternalIP, and crashes on an address outside its network, so
//! stubs get no InternalIP there. The cluster has only 256 pod CIDRs to give to Nodes, so all stubs share one CIDR.

use std::net::Ipv4Addr;

use k8s_openapi::api::apps::v1::DaemonSet;

use crate::{api::meta::ObjectKey, controllers::trimmed::KINDNET, engine::View};

fn kindnet<'a>(view: &View<'a>) -> Option<&'a DaemonSet> {
    view.get(&ObjectKey::new("kube-system", KINDNET))
}

pub fn is_kind(view: &View) -> bool {
    kindnet(view).is_some()
}

/// The last /24 of the pods' network, which all stubs share.
pub fn pod_cidr(view: &View) -> Option<String> {
    let containers = &kindnet(view)?.spec.as_ref()?.template.spec.as_ref()?.containers;
    let subnet =
        containers.iter().flat_map(|it| it.env.iter().flatten()).find(|it| it.name == "POD_SUBNET")?.value.as_ref()?;
    let (network, length) = subnet.split_once('/')?;
    let (network, length) =
        (network.parse::<Ipv4Addr>().ok()?, length.parse::<u32>().ok().filter(|length| *length < 24)?);
    Some(format!("{}/24", Ipv4Addr::from_bits((network.to_bits() | (u32::MAX >> length)) & !0xff)))
}
