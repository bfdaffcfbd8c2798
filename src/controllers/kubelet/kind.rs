//! What a stub must do without on a cluster made by kind.
//!
//! Its network daemon adds a route to each Node's InternalIP, and crashes on one that is not on its network. And each Node
//! without a pod CIDR is given one of only 256.

use std::net::Ipv4Addr;

use k8s_openapi::api::apps::v1::DaemonSet;

use crate::{
    api::meta::{Meta, ObjectKey},
    engine::View,
};

const KINDNET: &str = "kindnet";

/// Of all other DaemonSets, only that they exist matters.
pub fn trim(set: &mut DaemonSet) {
    set.status = None;
    if set.short_name() != KINDNET {
        set.spec = None;
    }
}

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
