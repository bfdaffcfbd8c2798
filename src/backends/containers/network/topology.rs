//! Makes the cluster's network when the first pod needs it, and joins pods to it.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    sync::{Arc, PoisonError},
};

use anyhow::{Context, Result};
use k8s_openapi::api::{
    core::v1::{Namespace, Node, Pod, Service},
    discovery::v1::EndpointSlice,
    networking::v1::NetworkPolicy,
};
use kube::Client;
use tokio::{
    net::TcpListener,
    sync::{Mutex, OnceCell, mpsc, watch},
};

use super::{
    bmcs,
    bridge::{Attachment, Bridge},
    dial::{Dialled, Dialler},
    dns,
    interface::{Interface, Sockets},
    nft,
    route::Caller,
    services::{self, Changed},
};
use crate::{
    backends::containers::tools::Tools,
    engine::{Change, Handle, Kind, Watch},
    model::network::{API_SERVICE, Firewall},
};

/// The kinds that the network reads from the cache.
pub fn watches() -> Vec<Watch> {
    vec![
        Watch::of::<Pod>(),
        Watch::of::<Node>(),
        Watch::of::<Namespace>(),
        Watch::of::<Service>(),
        Watch::of::<EndpointSlice>(),
        Watch::of::<NetworkPolicy>(),
    ]
}

/// The addresses of the servers on this machine that pods may reach.
#[derive(Clone, Copy)]
pub struct Endpoints {
    pub api_server: SocketAddr,
    /// The loopback address of the Redfish service, as written in the BareMetalHosts' specs. Pods reach it at the same
    /// address.
    pub bmc: SocketAddrV4,
}

pub struct Network {
    tools: Tools,
    bmc: SocketAddrV4,
    /// The loopback ports on which the hosts' BMCs listen for IPMI.
    pub ipmi_ports: watch::Sender<BTreeSet<u16>>,
    dialler: Arc<Dialler>,
    bridge: OnceCell<Bridge>,
    /// The listener at the API server's address, from the time that the network is made until the proxy takes it.
    api_listener: watch::Sender<Option<TcpListener>>,
    /// Sends changes of Services and EndpointSlices to the task that opens and closes the Services' ports. It is `None`
    /// until the first pod needs the network.
    changes: std::sync::Mutex<Option<mpsc::UnboundedSender<Changed>>>,
    /// How many bridge ports have been made. This lock is held while an interface is created, so that two pods with the
    /// same address do not each create one.
    ports: Mutex<u64>,
}

impl Network {
    pub fn new(client: Client, cache: Handle, tools: Tools, endpoints: Endpoints) -> Self {
        let dialler = Arc::new(Dialler::new(client, cache, endpoints.api_server));
        Self {
            tools,
            bmc: endpoints.bmc,
            ipmi_ports: watch::Sender::default(),
            dialler,
            bridge: OnceCell::new(),
            api_listener: watch::Sender::default(),
            changes: Default::default(),
            ports: Mutex::default(),
        }
    }

    /// The engine's cache.
    pub fn cache(&self) -> &Handle {
        &self.dialler.cache
    }

    /// Passes a watch event on to the task that opens and closes the Services' ports. That task then reads the changed
    /// object from the engine's cache. The read always sees the change, since the engine applies the event to its cache
    /// before it answers another read.
    pub fn observe(&self, kind: &Kind, change: &Change) {
        if let Some(listeners) = &*self.changes.lock().unwrap_or_else(PoisonError::into_inner)
            && let Some(changed) = Changed::of(kind, change)
        {
            let _ = listeners.send(changed);
        }
    }

    /// Waits until a pod needs the network, and hands over the listener at which pods call the API server. A pod that
    /// may not reach the API server never gets to this listener, because its firewall drops the connection.
    pub async fn api_listener(&self) -> TcpListener {
        loop {
            drop(self.api_listener.subscribe().wait_for(Option::is_some).await);
            if let Some(listener) = self.api_listener.send_replace(None) {
                return listener;
            }
        }
    }

    /// Connects the API server to a Service, a pod or an endpoint of the cluster.
    pub async fn dial(&self, to: SocketAddrV4) -> Result<Dialled> {
        self.dialler.dial(Caller::ApiServer, to).await
    }

    /// Returns the interface with this address, creating it if need be. The interface exists for as long as some pod
    /// holds the returned `Arc`.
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
        let (is_partitioned, is_ipmi_cut) = (watch::Sender::new(false), watch::Sender::new(false));
        let forwarder = tokio::spawn(futures::future::join(
            bmcs::forward_redfish(sockets.listen(self.bmc).await?, self.bmc, is_partitioned.subscribe()),
            bmcs::forward_ipmi(namespace, self.ipmi_ports.subscribe(), is_ipmi_cut.subscribe()),
        ));
        let interface = Arc::new(Interface {
            address,
            port,
            applied: Mutex::default(),
            is_partitioned,
            is_ipmi_cut,
            open_to_api_server: watch::Sender::default(),
            sockets,
            affinities: Default::default(),
            forwarder: forwarder.abort_handle(),
        });
        self.dialler.add(&interface);
        Ok(interface)
    }

    /// Gives an interface its firewall. If `partitioned_node` is given, the interface can reach only the other
    /// interfaces on that Node.
    ///
    /// An interface whose firewall cannot be applied is cut off from everything, so that no policy goes unenforced.
    pub(in crate::backends::containers) async fn configure(
        &self,
        interface: &Interface,
        partitioned_node: Option<&str>,
        wanted: &Firewall,
    ) -> Result<()> {
        let (bridge, mut applied) = (self.bridge().await?, interface.applied.lock().await);
        let (attachment, firewall) = &mut *applied;
        let mut filtered = Ok(());
        if firewall != wanted {
            filtered = bridge.filter(interface.namespace(), &nft::script(wanted, self.bmc)).await;
        }
        let place = match filtered {
            Ok(()) => {
                firewall.clone_from(wanted);
                partitioned_node.map_or(Attachment::Cluster, |node| Attachment::Island(node.to_owned()))
            }
            Err(_) => Attachment::Nothing,
        };
        let is_partitioned = place != Attachment::Cluster;
        if *attachment != place {
            bridge.move_port(&interface.port, &place).await?;
            interface.is_partitioned.send_replace(is_partitioned);
            *attachment = place;
        }
        interface.is_ipmi_cut.send_replace(is_partitioned || wanted.blocks_ipmi);
        if *interface.open_to_api_server.borrow() != wanted.open_to_api_server {
            interface.open_to_api_server.send_replace(wanted.open_to_api_server.clone());
        }
        filtered.context("cannot enforce the NetworkPolicies")
    }

    async fn bridge(&self) -> Result<&Bridge> {
        let create = async || {
            let bridge = Bridge::create(self.tools.clone()).await?;
            let (sockets, (sender, changes)) = (Sockets::new(bridge.namespace.clone()), mpsc::unbounded_channel());
            *self.changes.lock().unwrap_or_else(PoisonError::into_inner) = Some(sender);
            dns::serve(&sockets, self.cache()).await?;
            self.api_listener.send_replace(Some(sockets.listen(API_SERVICE).await?));
            services::serve(sockets, self.dialler.clone(), changes).await;
            Ok(bridge)
        };
        self.bridge.get_or_try_init(create).await
    }
}
