//! Makes the cluster's network when the first pod needs it, and joins pods to it.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    sync::Arc,
};

use anyhow::{Context, Result};
use kube::Client;
use rustix::net::SocketType;
use tokio::{
    net::UdpSocket,
    sync::{Mutex, OnceCell, watch},
};

use super::{
    bmcs,
    bridge::Bridge,
    dial::{Dialled, Dialler},
    dns,
    interface::{Interface, Sockets},
    services,
};
use crate::{backends::containers::tools::Tools, model::network::DNS_ADDRESS};

/// What pods may reach on this machine.
#[derive(Clone, Copy)]
pub struct Endpoints {
    pub api_server: SocketAddr,
    /// The loopback address of the Redfish service, as the hosts' specs have it. Pods reach it at the same address.
    pub bmc: SocketAddrV4,
}

pub struct Network {
    tools: Tools,
    bmc: SocketAddrV4,
    /// The loopback ports on which the hosts' BMCs listen for IPMI.
    pub ipmi_ports: watch::Sender<BTreeSet<u16>>,
    dialler: Arc<Dialler>,
    bridge: OnceCell<Bridge>,
    /// How many bridge ports have been made. The lock also keeps two pods that share an address from each making an
    /// interface.
    ports: Mutex<u64>,
}

impl Network {
    pub fn new(client: Client, tools: Tools, endpoints: Endpoints) -> Self {
        let dialler = Arc::new(Dialler::new(client, endpoints.api_server));
        Self {
            tools,
            bmc: endpoints.bmc,
            ipmi_ports: watch::Sender::default(),
            dialler,
            bridge: OnceCell::new(),
            ports: Mutex::default(),
        }
    }

    /// Connects to a Service, a pod or an endpoint of the cluster.
    pub async fn dial(&self, to: SocketAddrV4) -> Result<Dialled> {
        self.dialler.dial(to).await
    }

    /// Returns the interface with this address, making it if need be. It lasts for as long as a pod holds it.
    pub(in crate::backends::containers) async fn interface(&self, address: Ipv4Addr) -> Result<Arc<Interface>> {
        if let Some(interface) = self.dialler.interface(address) {
            return Ok(interface);
        }
        let mut ports = self.ports.lock().await;
        if let Some(interface) = self.dialler.interface(address) {
            return Ok(interface);
        }
        *ports += 1;
        let port = format!("v{ports}");
        let namespace = self.bridge().await?.attach(&port, address).await?;
        let sockets = Sockets::new(namespace.clone());
        let is_partitioned = watch::Sender::new(false);
        let forwarder = tokio::spawn(futures::future::join(
            bmcs::forward_redfish(sockets.listen(self.bmc).await?, self.bmc, is_partitioned.subscribe()),
            bmcs::forward_ipmi(namespace, self.ipmi_ports.subscribe(), is_partitioned.subscribe()),
        ));
        let interface =
            Arc::new(Interface { address, port, is_partitioned, sockets, forwarder: forwarder.abort_handle() });
        self.dialler.add(&interface);
        Ok(interface)
    }

    /// Partitions an interface, so that it reaches only the other interfaces of the Node `node`. With `None`, it joins
    /// the interface to the whole network again.
    pub(in crate::backends::containers) async fn set_partition(
        &self,
        interface: &Interface,
        node: Option<&str>,
    ) -> Result<()> {
        if *interface.is_partitioned.borrow() != node.is_some() {
            self.bridge().await?.move_port(&interface.port, node).await?;
            interface.is_partitioned.send_replace(node.is_some());
        }
        Ok(())
    }

    async fn bridge(&self) -> Result<&Bridge> {
        let create = async || {
            let bridge = Bridge::create(self.tools.clone()).await?;
            let socket = bridge.namespace.sockets(SocketType::DGRAM, 1)?.pop().context("no socket was made")?;
            rustix::net::bind(&socket, &SocketAddrV4::new(DNS_ADDRESS, 53))?;
            tokio::spawn(dns::serve(UdpSocket::from_std(socket.into())?, self.dialler.client.clone()));
            services::serve(Sockets::new(bridge.namespace.clone()), self.dialler.clone()).await?;
            Ok(bridge)
        };
        self.bridge.get_or_try_init(create).await
    }
}
