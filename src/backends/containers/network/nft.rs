//! Writes a pod's firewall as a script for `nft`, which applies the whole script or none of it.

use std::net::SocketAddrV4;

use itertools::{Itertools, chain};

use crate::model::network::{Destination, Firewall, Opening, Ports, Protocol, SERVICE_RANGE};

const TABLE: &str = "table inet fauxmetal";

/// Returns the script that replaces the pod's rules. `redfish` is the address inside the pod that leads to the BMCs.
pub fn script(firewall: &Firewall, redfish: SocketAddrV4) -> String {
    let redfish = firewall.blocks_redfish.then_some(Destination { protocol: Protocol::Tcp, address: redfish });
    let closed = chain(&firewall.closed_services, &redfish)
        .map(|Destination { protocol, address }| format!("{} . {protocol} . {}", address.ip(), address.port()))
        .join(", ");
    let closed = (!closed.is_empty()).then(|| format!("ip daddr . meta l4proto . th dport {{ {closed} }} drop"));
    let input = rules("iif", "saddr", firewall.ingress.as_deref()).join("\n");
    let output = closed.into_iter().chain(rules("oif", "daddr", firewall.egress.as_deref())).join("\n");
    // The table is added first, since deleting one that does not exist is an error.
    format!(
        "add {TABLE}
         delete {TABLE}
         {TABLE} {{
           chain input {{ type filter hook input priority 0;
             {input}
           }}
           chain output {{ type filter hook output priority 0;
             {output}
           }}
         }}"
    )
}

/// Returns the rules of one direction. `link` is nft's keyword for the interface (`iif` or `oif`), and `peer` its
/// keyword for the other end's address (`saddr` or `daddr`).
fn rules(link: &str, peer: &str, openings: Option<&[Opening]>) -> Vec<String> {
    let Some(openings) = openings else { return Vec::new() };
    let always = [
        // Loopback traffic is always allowed. That includes probes, `port-forward` and the API server's calls, since
        // they all connect from inside the pod's network namespace.
        format!("{link} lo accept"),
        // Traffic of Services is allowed here, since the emulator checks the policies itself when it passes a
        // connection on to an endpoint.
        format!("ip {peer} {SERVICE_RANGE} accept"),
        // Replies are always accepted, but packets from the side that opened a connection are checked every time. So a
        // new policy also cuts the open connections that it does not allow.
        "ct direction reply accept".to_owned(),
        "ct state related accept".to_owned(),
    ];
    let opened = openings.iter().map(|Opening { ports, peers }| {
        let peers = peers.as_ref().map(|peers| format!("ip {peer} {{ {} }} ", peers.iter().join(", ")));
        let ports = match ports {
            Ports::All => String::new(),
            Ports::Range { protocol, first, last } if first == last => format!("{protocol} dport {first} "),
            Ports::Range { protocol, first, last } => format!("{protocol} dport {first}-{last} "),
        };
        format!("{}{ports}accept", peers.unwrap_or_default())
    });
    chain!(always, opened, ["drop".to_owned()]).collect()
}
