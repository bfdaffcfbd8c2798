//! Decides where a connection from a pod or from the API server may lead. An address that exists only in the emulated
//! cluster is never dialled on this machine's real network.

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddrV4},
    time::Duration,
};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Node;

use super::{
    endpoints::{Frontend, service_at},
    party::Party,
    policy::{self, Denial},
};
use crate::{
    api::meta::{Meta, ObjectKey},
    engine::{Index, View},
    model::{
        network::{Destination, is_host_or_pod_address, is_service_address},
        node::NodeExt,
    },
};

const NODES: Index<Node, Ipv4Addr> = Index::new("network/address", |node| {
    let addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    addresses.filter_map(|it| it.address.parse().ok()).collect()
});

#[derive(Clone, Copy)]
pub enum Caller {
    ApiServer,
    Pod(Ipv4Addr),
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ApiServer => f.write_str("the API server"),
            Self::Pod(address) => write!(f, "{address}"),
        }
    }
}

pub struct Route {
    /// The Service that was dialled, or `None` if the address is not a Service's. In that case the address itself is
    /// the only entry in `candidates`.
    pub service: Option<ObjectKey>,
    /// The timeout of the Service's session affinity, during which the caller stays with the endpoint that it last
    /// used.
    pub affinity: Option<Duration>,
    pub candidates: Vec<Candidate>,
}

pub struct Candidate {
    pub address: SocketAddrV4,
    pub holder: Holder,
    pub denial: Option<Denial>,
}

/// The owner of an IP address that a connection leads to.
#[derive(Debug, PartialEq)]
pub enum Holder {
    /// A pod on a stub, with the image of its first container.
    StubPod {
        pod: ObjectKey,
        image: String,
    },
    VmPod(ObjectKey),
    /// The address belongs to the emulated cluster, and no pod has it.
    Nobody,
    /// A program on this machine or beyond, whose address a user has put into an EndpointSlice by hand.
    Outsider,
}

pub fn find(view: &View, caller: Caller, to: Destination) -> Result<Route> {
    let from = match caller {
        Caller::ApiServer => Party::calling_api_server(),
        Caller::Pod(address) => Party::at(view, address),
    };
    let candidate = |address: SocketAddrV4| {
        let party = Party::at(view, *address.ip());
        let denial = policy::check(view, &from, &party, to.protocol, address.port()).err();
        Candidate { address, holder: holder(view, &party, *address.ip()), denial }
    };
    let (address, port) = (*to.address.ip(), to.address.port());
    if !is_service_address(address) {
        return Ok(Route { service: None, affinity: None, candidates: vec![candidate(to.address)] });
    }
    let service = service_at(view, address).with_context(|| format!("no Service has the address {address}"))?.key();
    let frontend = Frontend::at(view, to).with_context(|| format!("Service {service} has no port {port}"))?;
    let candidates = frontend.endpoints(view, from.node()).into_iter().map(candidate).collect();
    Ok(Route { service: Some(service), affinity: frontend.affinity(), candidates })
}

fn holder(view: &View, party: &Party, address: Ipv4Addr) -> Holder {
    let is_on_vm = party.node().and_then(|name| view.named::<Node>(name)).is_some_and(NodeExt::is_vm);
    match party.pods().first() {
        Some(pod) if is_on_vm => Holder::VmPod(pod.key()),
        Some(pod) => {
            let image = pod.spec.iter().flat_map(|spec| &spec.containers).find_map(|it| it.image.clone());
            Holder::StubPod { pod: pod.key(), image: image.unwrap_or_default() }
        }
        None if is_host_or_pod_address(address) || is_service_address(address) || view.count(&NODES, &address) > 0 => {
            Holder::Nobody
        }
        None => Holder::Outsider,
    }
}
