//! Connects to an address of the cluster, for a pod or for the API server. An address that exists only in the emulation
//! is never dialled on the real network.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::api::{
    core::v1::{Node, Pod, Service},
    discovery::v1::EndpointSlice,
};
use kube::{Api, Client, api::ListParams};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::watch,
};

use super::interface::Interface;
use crate::{
    api::meta::{Meta, ObjectKey},
    backends::containers::relay,
    model::{
        network::{API_ADDRESS, is_host_or_pod_address, is_service_address},
        node::NodeExt,
        pod::PodExt,
    },
};

pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

/// An open connection to a destination in the cluster.
pub struct Dialled {
    connection: Box<dyn Connection>,
    /// Reports when the pod at one end is partitioned from the network, so that the connection can be closed. It does
    /// not pass through the bridge, so moving the pod's bridge port would not cut it.
    is_partitioned: Option<watch::Receiver<bool>>,
}

impl Dialled {
    pub async fn directly(address: impl tokio::net::ToSocketAddrs) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self { connection: Box::new(stream), is_partitioned: None })
    }

    pub(super) fn ending_with_partition(self, is_partitioned: watch::Receiver<bool>) -> Self {
        Self { is_partitioned: Some(is_partitioned), ..self }
    }

    /// Copies bytes between this connection and `other` until both directions have ended, or the pod is partitioned.
    pub async fn relay(self, mut other: impl Connection) {
        let Self { mut connection, is_partitioned } = self;
        let cut = async {
            match is_partitioned {
                Some(mut state) => drop(state.wait_for(|is_partitioned| *is_partitioned).await),
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = cut => {}
            () = relay::both_ways(&mut connection, &mut other) => {}
        }
    }
}

/// Finds what is behind an address and connects to it. It asks the API server for each connection, so it never acts on
/// stale endpoints.
pub struct Dialler {
    pub client: Client,
    api_server: SocketAddr,
    interfaces: Mutex<BTreeMap<Ipv4Addr, Weak<Interface>>>,
}

impl Dialler {
    pub fn new(client: Client, api_server: SocketAddr) -> Self {
        Self { client, api_server, interfaces: Mutex::default() }
    }

    pub fn interface(&self, address: Ipv4Addr) -> Option<Arc<Interface>> {
        self.interfaces().get(&address)?.upgrade()
    }

    pub fn add(&self, interface: &Arc<Interface>) {
        let mut interfaces = self.interfaces();
        interfaces.retain(|_, other| other.strong_count() > 0);
        interfaces.insert(interface.address, Arc::downgrade(interface));
    }

    pub async fn dial(&self, to: SocketAddrV4) -> Result<Dialled> {
        match *to.ip() {
            API_ADDRESS => Dialled::directly(self.api_server).await,
            address if is_service_address(address) => self.dial_service(to).await,
            _ => self.dial_endpoint(to).await,
        }
    }

    /// Connects to a Service, trying its ready endpoints in a random order.
    async fn dial_service(&self, to: SocketAddrV4) -> Result<Dialled> {
        let with_address = ListParams::default().fields(&format!("spec.clusterIP={}", to.ip()));
        let services = Api::<Service>::all(self.client.clone()).list(&with_address).await?;
        let service = services.items.first().with_context(|| format!("no Service has the address {}", to.ip()))?;
        let (key, mut ports) = (service.key(), service.spec.iter().flat_map(|spec| spec.ports.iter().flatten()));
        let port = ports.find(|port| port.port == i32::from(to.port()) && port.protocol.as_deref() != Some("UDP"));
        let name =
            port.with_context(|| format!("Service {key} has no port {}", to.port()))?.name.clone().unwrap_or_default();

        let mut endpoints = Vec::new();
        for slice in slices_of(&self.client, &key).await? {
            let port = slice.ports.iter().flatten().find(|port| port.name.as_deref().unwrap_or_default() == name);
            let Some(port) = port.and_then(|port| u16::try_from(port.port?).ok()) else { continue };
            endpoints.extend(ready_addresses(&slice).map(|(address, _)| SocketAddrV4::new(address, port)));
        }
        fastrand::shuffle(&mut endpoints);
        let mut failure = anyhow!("it has no ready endpoint");
        for endpoint in endpoints {
            match self.dial_endpoint(endpoint).await {
                Ok(dialled) => return Ok(dialled),
                Err(error) => failure = error,
            }
        }
        Err(failure.context(format!("Service {key}")))
    }

    async fn dial_endpoint(&self, to: SocketAddrV4) -> Result<Dialled> {
        if let Some(interface) = self.interface(*to.ip()) {
            ensure!(!*interface.is_partitioned.borrow(), "the host of {} is cut off by a network-partition", to.ip());
            let stream = interface.connect(to).await.with_context(|| format!("dial tcp {to}"))?;
            return Ok(Dialled {
                connection: Box::new(stream),
                is_partitioned: Some(interface.is_partitioned.subscribe()),
            });
        }
        let with_address = ListParams::default().fields(&format!("status.podIP={}", to.ip()));
        let pods = Api::<Pod>::all(self.client.clone()).list(&with_address).await?;
        if let Some(pod) = pods.iter().find(|pod| !pod.is_finished()) {
            return self.dial_other_pod(pod, to.port()).await;
        }
        // The address is no pod's, so it is an endpoint that a user has written by hand, for a program on this machine
        // or beyond.
        let is_invented =
            is_host_or_pod_address(*to.ip()) || is_service_address(*to.ip()) || self.is_node_address(*to.ip()).await?;
        ensure!(!is_invented, "nothing runs at {}", to.ip());
        Dialled::directly(to).await
    }

    /// Connects to a pod that this runtime does not run. A pod on a VM is reached through its kubelet, as with
    /// `port-forward`.
    async fn dial_other_pod(&self, pod: &Pod, port: u16) -> Result<Dialled> {
        let (key, node) = (pod.key(), pod.node_name().unwrap_or_default());
        if !Api::<Node>::all(self.client.clone()).get_opt(node).await?.is_some_and(|node| node.is_vm()) {
            let image = pod
                .spec
                .iter()
                .flat_map(|spec| &spec.containers)
                .find_map(|it| it.image.as_deref())
                .unwrap_or_default();
            bail!(
                "pod {key} is on a stub Node and runs nothing; give it a program with `fauxmetal image bind {image} PATH`"
            );
        }
        let mut forwarder =
            Api::<Pod>::namespaced(self.client.clone(), &key.namespace).portforward(&key.name, &[port]).await?;
        let stream = forwarder.take_stream(port).context("the kubelet forwards no port")?;
        Ok(Dialled { connection: Box::new(stream), is_partitioned: None })
    }

    async fn is_node_address(&self, address: Ipv4Addr) -> Result<bool> {
        let nodes = Api::<Node>::all(self.client.clone()).list(&ListParams::default()).await?;
        let mut addresses = nodes.into_iter().filter_map(|node| node.status?.addresses).flatten();
        Ok(addresses.any(|own| own.address.parse() == Ok(address)))
    }

    fn interfaces(&self) -> MutexGuard<'_, BTreeMap<Ipv4Addr, Weak<Interface>>> {
        self.interfaces.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) async fn slices_of(client: &Client, service: &ObjectKey) -> kube::Result<Vec<EndpointSlice>> {
    let of_service = ListParams::default().labels(&format!("kubernetes.io/service-name={}", service.name));
    Ok(Api::namespaced(client.clone(), &service.namespace).list(&of_service).await?.items)
}

/// Returns the address and the hostname of each ready endpoint in a slice.
pub(super) fn ready_addresses(slice: &EndpointSlice) -> impl Iterator<Item = (Ipv4Addr, Option<&str>)> {
    let ready = slice.endpoints.iter().filter(|it| it.conditions.as_ref().and_then(|it| it.ready) != Some(false));
    ready.filter_map(|endpoint| Some((endpoint.addresses.first()?.parse().ok()?, endpoint.hostname.as_deref())))
}
