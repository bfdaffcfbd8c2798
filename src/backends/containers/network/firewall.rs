//! Works out a pod's firewall: what [`policy`] allows between it and each peer that it can exchange packets with, such
//! as another pod or the API server.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, SocketAddrV4},
};

use itertools::{Itertools, chain};
use k8s_openapi::api::{
    core::v1::{Pod, Service},
    networking::v1::NetworkPolicy,
};

use super::{
    endpoints::Frontend,
    party::Party,
    policy::{self, Direction, Isolation},
};
use crate::{
    api::meta::Meta,
    engine::{Index, View},
    model::{
        network::{API_SERVICE, DNS_SERVICE, Destination, Firewall, Opening, Ports, Protocol},
        sandbox::Sandbox,
    },
};

/// NetworkPolicies are checked against the standard ports of real BMCs, not the ports on which the emulated BMCs
/// listen.
const REDFISH_PORT: u16 = 443;
const IPMI_PORT: u16 = 623;

const SERVICES: Index<Service, String> = Index::new("network/namespace", |service| vec![service.key().namespace]);

/// Returns a pod's firewall. In a cluster without NetworkPolicies it reads nothing else from `view`, so changes to
/// other objects do not make the calling planner run again.
pub fn of(view: &View, pod: &Pod) -> Firewall {
    let own = if view.total::<NetworkPolicy>() > 0 { Party::of(view, pod) } else { None };
    let Some(own) = own else { return Firewall::default() };
    let [ingress, egress] = [Direction::Ingress, Direction::Egress].map(|it| Isolation::of(view, &own, it));
    let is_bmc_blocked = |protocol, port| policy::check(view, &own, &Party::Bmc, protocol, port).is_err();
    Firewall {
        closed_services: closed_services(view, &own, egress.is_some()),
        blocks_redfish: is_bmc_blocked(Protocol::Tcp, REDFISH_PORT),
        blocks_ipmi: is_bmc_blocked(Protocol::Udp, IPMI_PORT),
        open_to_api_server: ingress.as_ref().map(|it| it.open_ports(view, &Party::calling_api_server())),
        ingress: ingress.map(|it| openings(view, &it)),
        egress: egress.map(|it| openings(view, &it)),
    }
}

/// Lists what is open between a pod that NetworkPolicies select and the other pods that run real processes. A port that
/// is open to everyone is listed without addresses, so that the firewall need not change whenever a pod comes or goes.
fn openings(view: &View, isolation: &Isolation) -> Vec<Opening> {
    let to_all = isolation.open_ports(view, &Party::Anybody);
    let mut to_some = BTreeMap::<Ports, BTreeSet<Ipv4Addr>>::new();
    for address in view.all::<Sandbox>().into_iter().filter_map(|sandbox| sandbox.spec.address) {
        for ports in isolation.open_ports(view, &Party::at(view, address)).difference(&to_all) {
            to_some.entry(*ports).or_default().insert(address);
        }
    }
    let to_all = to_all.into_iter().map(|ports| Opening { ports, peers: None });
    to_all.chain(to_some.into_iter().map(|(ports, peers)| Opening { ports, peers: Some(peers) })).collect()
}

/// Lists the Service ports whose endpoints are all denied to the pod by NetworkPolicies. On a real cluster, a
/// connection to such a port times out. The emulator's listener for the Service would accept the connection before it
/// dials an endpoint, so the pod's own firewall must drop the packets to cause that timeout.
fn closed_services(view: &View, own: &Party, has_egress_limits: bool) -> BTreeSet<Destination> {
    let services = if has_egress_limits {
        view.all::<Service>()
    } else {
        let namespaces = view.all::<NetworkPolicy>().into_iter().map(|policy| policy.key().namespace).dedup();
        namespaces.flat_map(|namespace| view.find(&SERVICES, &namespace)).collect()
    };
    let is_closed = |frontend: &Frontend| {
        let (endpoints, protocol) = (frontend.endpoints(view, own.node()), frontend.destination.protocol);
        let is_denied =
            |to: &SocketAddrV4| policy::check(view, own, &Party::at(view, *to.ip()), protocol, to.port()).is_err();
        !endpoints.is_empty() && endpoints.iter().all(is_denied)
    };
    let of_services = services.into_iter().flat_map(Frontend::all_of).filter(is_closed).map(|it| it.destination);
    let api_server = Destination { protocol: Protocol::Tcp, address: API_SERVICE };
    let dns = [Protocol::Udp, Protocol::Tcp].map(|protocol| Destination { protocol, address: DNS_SERVICE });
    let dns = dns.into_iter().filter(|it| policy::check_dns(view, own, it.protocol).is_err());
    chain!(of_services, policy::check_api_server(view, own).err().map(|_| api_server), dns).collect()
}
