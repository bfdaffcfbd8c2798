//! The loopback ports of a cluster, which it keeps for life.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// The ports to choose from. They are below Kubernetes' NodePort range. They are also below Linux's ephemeral range,
/// where any outgoing connection could take a stopped cluster's port.
const RANGE: Range<u16> = 20000..29999;
const PER_CLUSTER: u16 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ports {
    pub api: u16,
    /// The port on which the emulator serves Redfish, its admission webhooks, and the kubelet API of simulated Nodes.
    pub https: u16,
    /// The port of the emulator's health, metrics and dashboard.
    pub http: u16,
}

/// A reservation that keeps any other `up` on this machine from choosing the same ports before this cluster listens on
/// them.
///
/// The reservation is a UDP socket bound to the API port's number. Only one process can bind that UDP port, and the TCP
/// port of the same number stays free.
pub struct Claim(#[expect(dead_code, reason = "closing the socket ends the claim")] UdpSocket);

impl Ports {
    /// Chooses free ports, and returns them with a `Claim`, which keeps any other `up` from choosing them while it
    /// exists. It avoids `reserved`, the ports that stopped clusters will need again.
    pub fn choose(reserved: &[Ports]) -> Result<(Self, Claim)> {
        let mut blocks: Vec<u16> = RANGE.step_by(PER_CLUSTER.into()).collect();
        // The order is random to make collisions rare, because we cannot see the ports of stopped clusters under
        // another `FAUXMETAL_HOME`.
        fastrand::shuffle(&mut blocks);
        blocks
            .into_iter()
            .map(|first| Self { api: first, https: first + 1, http: first + 2 })
            .filter(|ports| !reserved.contains(ports))
            .find_map(|ports| {
                let claim = ports.claim()?;
                [ports.api, ports.https, ports.http].into_iter().all(is_free).then_some((ports, claim))
            })
            .with_context(|| format!("no free ports between {} and {}", RANGE.start, RANGE.end))
    }

    pub fn claim(self) -> Option<Claim> {
        UdpSocket::bind(loopback(self.api)).ok().map(Claim)
    }

    pub fn api_url(self) -> String {
        format!("https://{}", loopback(self.api))
    }

    pub fn https_url(self) -> String {
        format!("https://{}", loopback(self.https))
    }

    pub fn http_url(self) -> String {
        format!("http://{}", loopback(self.http))
    }
}

pub fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

pub fn is_free(port: u16) -> bool {
    TcpListener::bind(loopback(port)).is_ok()
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn claimed_ports_are_not_chosen_again() {
        // If `choose` did not hold a `Claim` on the ports that it returns, two of 300 choices would almost certainly
        // collide.
        let chosen: Vec<_> = (0..300).map(|_| Ports::choose(&[]).unwrap()).collect();
        assert!(chosen.iter().map(|(ports, _)| ports.api).all_unique());
        assert!(chosen.iter().all(|(ports, _)| RANGE.contains(&ports.http)));
    }
}
