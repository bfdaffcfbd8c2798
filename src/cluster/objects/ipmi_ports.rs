//! Chooses the UDP port of a new host's BMC.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, UdpSocket},
    ops::Range,
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result};
use kube::{Client, api::ListParams};

use crate::{
    api::BareMetalHost,
    engine::{Kind, RawObject},
    model::bmc::ipmi_port,
};

/// The ports to choose from. They are below Linux's range of ephemeral ports.
const RANGE: Range<u16> = 10_000..32_768;

/// The ports that no host of the cluster has, in random order, so that two clusters rarely want the same one.
pub struct IpmiPorts(Mutex<Vec<u16>>);

impl IpmiPorts {
    pub async fn unused_in(client: &Client) -> Result<Self> {
        Ok(Self::other_than(&Self::used_in(client).await?))
    }

    pub async fn used_in(client: &Client) -> Result<BTreeSet<u16>> {
        let hosts = Kind::of::<BareMetalHost>().api::<RawObject>(client, "").list(&ListParams::default()).await?;
        Ok(hosts.iter().filter_map(|host| ipmi_port(&host.decode_strictly().ok()?)).collect())
    }

    pub fn other_than(used: &BTreeSet<u16>) -> Self {
        let mut unused = Vec::from_iter(RANGE.filter(|port| !used.contains(port)));
        fastrand::shuffle(&mut unused);
        Self(Mutex::new(unused))
    }

    pub fn take(&self) -> Result<u16> {
        let mut unused = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_free = |port: &u16| UdpSocket::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
        std::iter::from_fn(|| unused.pop()).find(is_free).context("no UDP port is free for IPMI")
    }
}
