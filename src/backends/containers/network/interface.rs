//! Defines a pod's network interface, and opens sockets and connections inside the pod's network namespace.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    net::{Ipv4Addr, SocketAddrV4},
    os::fd::OwnedFd,
    sync::PoisonError,
    time::{Duration, Instant},
};

use rustix::net::SocketType;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream, UdpSocket},
    sync::{Mutex, watch},
    task::{AbortHandle, spawn_blocking},
};

use super::bridge::Attachment;
use crate::{
    backends::containers::namespaces::Namespace,
    model::network::{Destination, Firewall, Ports},
};

/// Making sockets inside a namespace costs a fork, so several are made at a time.
const SOCKETS_AT_ONCE: usize = 4;

/// A pod's network interface. All `hostNetwork` pods of a Node share one interface.
pub struct Interface {
    pub address: Ipv4Addr,
    pub(super) port: String,
    /// The bridge and the firewall that the kernel now has for this interface. The lock is held while they change.
    pub(super) applied: Mutex<(Attachment, Firewall)>,
    pub(super) is_partitioned: watch::Sender<bool>,
    /// Whether a partition or a policy keeps the pod's IPMI datagrams from the BMCs.
    pub(super) is_ipmi_cut: watch::Sender<bool>,
    /// The ports that the firewall opens to the API server. The API server's open connections watch this value, and end
    /// when their port closes.
    pub(super) open_to_api_server: watch::Sender<Option<BTreeSet<Ports>>>,
    pub(super) sockets: Sockets,
    /// For each Service with session affinity, the endpoint that the pod last used, and when.
    pub(super) affinities: std::sync::Mutex<BTreeMap<Destination, (SocketAddrV4, Instant)>>,
    /// The task that forwards the pod's traffic to the BMCs.
    pub(super) forwarder: AbortHandle,
}

impl Interface {
    pub(in crate::backends::containers) fn namespace(&self) -> &Namespace {
        &self.sockets.namespace
    }

    /// Connects from inside the pod, so this also reaches a server that listens only on the pod's loopback address.
    pub async fn connect(&self, to: SocketAddrV4) -> io::Result<TcpStream> {
        let stream = self.sockets.tcp().await?.connect(to.into()).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    pub(super) fn endpoint_used_within(&self, time: Duration, service: Destination) -> Option<SocketAddrV4> {
        let (endpoint, used) = *self.affinities.lock().unwrap_or_else(PoisonError::into_inner).get(&service)?;
        (used.elapsed() < time).then_some(endpoint)
    }

    pub(super) fn remember_endpoint(&self, service: Destination, endpoint: SocketAddrV4) {
        self.affinities.lock().unwrap_or_else(PoisonError::into_inner).insert(service, (endpoint, Instant::now()));
    }
}

impl Drop for Interface {
    fn drop(&mut self) {
        self.forwarder.abort();
    }
}

/// A stock of unused sockets that were created inside one network namespace.
pub(super) struct Sockets {
    namespace: Namespace,
    spare_tcp: Mutex<Vec<OwnedFd>>,
    spare_udp: Mutex<Vec<OwnedFd>>,
}

impl Sockets {
    pub fn new(namespace: Namespace) -> Self {
        Self { namespace, spare_tcp: Mutex::default(), spare_udp: Mutex::default() }
    }

    pub async fn listen(&self, address: SocketAddrV4) -> io::Result<TcpListener> {
        let socket = self.tcp().await?;
        socket.set_reuseaddr(true)?;
        socket.bind(address.into())?;
        socket.listen(1024)
    }

    /// Returns a UDP socket, which is bound to `address` if one is given.
    pub async fn udp(&self, address: Option<SocketAddrV4>) -> io::Result<UdpSocket> {
        let socket = self.take(&self.spare_udp, SocketType::DGRAM).await?;
        address.map_or(Ok(()), |address| rustix::net::bind(&socket, &address))?;
        UdpSocket::from_std(socket.into())
    }

    async fn tcp(&self) -> io::Result<TcpSocket> {
        Ok(TcpSocket::from_std_stream(self.take(&self.spare_tcp, SocketType::STREAM).await?.into()))
    }

    async fn take(&self, spare: &Mutex<Vec<OwnedFd>>, type_: SocketType) -> io::Result<OwnedFd> {
        let mut spare = spare.lock().await;
        if spare.is_empty() {
            let namespace = self.namespace.clone();
            *spare = spawn_blocking(move || namespace.sockets(type_, SOCKETS_AT_ONCE)).await??;
        }
        spare.pop().ok_or_else(|| io::Error::other("this process has too many open files"))
    }
}
