//! Opens a connection from a pod or from the API server to an address in the cluster. The module [`route`] works out
//! where that address leads, from the objects in the engine's cache.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::{self, BoxFuture};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UdpSocket},
    sync::watch,
};

use super::{
    interface::Interface,
    route::{self, Caller, Candidate, Holder, Route},
};
use crate::{
    backends::containers::relay,
    engine::Handle,
    model::network::{API_ADDRESS, Destination, Protocol},
};

pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

/// An open connection to a destination in the cluster.
pub struct Dialled {
    connection: Box<dyn Connection>,
    ends: Ends,
}

/// Watches the pods at the ends of a connection, and tells when the connection must be closed.
#[derive(Default)]
pub(super) struct Ends(Vec<BoxFuture<'static, ()>>);

impl Ends {
    fn of(origin: &Interface, server: &Interface) -> Self {
        Self::default().or_partition(origin.is_partitioned.subscribe()).or_partition(server.is_partitioned.subscribe())
    }

    /// Ends the connection when a pod is partitioned. Taking the pod off the bridge is not enough, since some
    /// connections bypass the bridge. The connection also ends when the pod is gone, since an open socket would keep
    /// that pod's namespace alive.
    fn or_partition(mut self, mut is_partitioned: watch::Receiver<bool>) -> Self {
        self.0.push(Box::pin(async move { drop(is_partitioned.wait_for(|it| *it).await) }));
        self
    }

    /// Ends a connection from the API server to a pod when a NetworkPolicy closes the pod's port. The API server keeps
    /// its connections to webhooks open. The pod's firewall cannot cut them, since they are made from inside the pod's
    /// own network namespace.
    fn or_denial(mut self, server: &Interface, port: u16) -> Self {
        let mut open = server.open_to_api_server.subscribe();
        self.0.push(Box::pin(async move {
            while open.changed().await.is_ok() {
                if open.borrow().as_ref().is_some_and(|all| !all.iter().any(|it| it.contain(Protocol::Tcp, port))) {
                    break;
                }
            }
        }));
        self
    }

    pub async fn until_cut(self) {
        if self.0.is_empty() {
            return future::pending().await;
        }
        let _ = future::select_all(self.0).await;
    }
}

impl Dialled {
    pub async fn directly(address: impl tokio::net::ToSocketAddrs) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self { connection: Box::new(stream), ends: Ends::default() })
    }

    pub(super) fn ending_with_partition(self, is_partitioned: watch::Receiver<bool>) -> Self {
        Self { ends: Ends::default().or_partition(is_partitioned), ..self }
    }

    /// Copies bytes between this connection and `other` until both directions have ended, or a pod is cut off.
    pub async fn relay(self, mut other: impl Connection) {
        let Self { mut connection, ends } = self;
        tokio::select! {
            biased;
            () = ends.until_cut() => {}
            () = relay::both_ways(&mut connection, &mut other) => {}
        }
    }
}

pub struct Dialler {
    pub cache: Handle,
    client: Client,
    api_server: SocketAddr,
    interfaces: Mutex<BTreeMap<Ipv4Addr, Weak<Interface>>>,
}

impl Dialler {
    pub fn new(client: Client, cache: Handle, api_server: SocketAddr) -> Self {
        Self { cache, client, api_server, interfaces: Mutex::default() }
    }

    pub fn interface(&self, address: Ipv4Addr) -> Option<Arc<Interface>> {
        self.interfaces().get(&address)?.upgrade()
    }

    pub fn add(&self, interface: &Arc<Interface>) {
        let mut interfaces = self.interfaces();
        interfaces.retain(|_, other| other.strong_count() > 0);
        interfaces.insert(interface.address, Arc::downgrade(interface));
    }

    pub async fn dial(&self, caller: Caller, address: SocketAddrV4) -> Result<Dialled> {
        // If the destination is the API server's address, the caller is the API server itself. A pod's connection to
        // that address goes to the proxy, and never gets here.
        if *address.ip() == API_ADDRESS {
            return Dialled::directly(self.api_server).await;
        }
        self.try_candidates(caller, Destination { protocol: Protocol::Tcp, address }, |it| self.connect(caller, it))
            .await
    }

    /// Returns a UDP socket that is connected to an endpoint of the Service at `address`.
    pub(super) async fn dial_udp(&self, caller: Caller, address: SocketAddrV4) -> Result<(UdpSocket, Ends)> {
        let to = Destination { protocol: Protocol::Udp, address };
        self.try_candidates(caller, to, |it| self.connect_udp(caller, it)).await
    }

    /// Tries the addresses that a destination may lead to, such as a Service's endpoints, in a random order. Under
    /// session affinity, the endpoint that the caller last used comes first.
    async fn try_candidates<T, F: Future<Output = Result<T>>>(
        &self,
        caller: Caller,
        to: Destination,
        connect: impl Fn(Candidate) -> F,
    ) -> Result<T> {
        let route = self.cache.read(move |view| route::find(view, caller, to)).await;
        let Route { service, affinity, mut candidates } = route.context("the emulator is stopping")??;
        let loyal = affinity.zip(self.interface_of(caller));
        let last = loyal.as_ref().and_then(|(time, client)| client.endpoint_used_within(*time, to));
        fastrand::shuffle(&mut candidates);
        candidates.sort_by_key(|candidate| Some(candidate.address) != last);

        let mut failure = anyhow!("it has no ready endpoint");
        for candidate in candidates {
            let address = candidate.address;
            // No other endpoint is tried after a denial, since a retry would hide a NetworkPolicy that blocks only some
            // of the endpoints.
            if let Some(denial) = &candidate.denial {
                failure = anyhow!("{denial} for a connection from {caller} to {address}");
                break;
            }
            match connect(candidate).await {
                Ok(connected) => {
                    if let Some((_, client)) = &loyal {
                        client.remember_endpoint(to, address);
                    }
                    return Ok(connected);
                }
                Err(error) => failure = error,
            }
        }
        Err(match service {
            Some(service) => failure.context(format!("Service {service}")),
            None => failure,
        })
    }

    async fn connect(&self, caller: Caller, Candidate { address, holder, .. }: Candidate) -> Result<Dialled> {
        if let Some([origin, server]) = self.interfaces_between(caller, address)? {
            let stream = origin.connect(address).await.with_context(|| format!("dial tcp {address}"))?;
            let ends = match caller {
                Caller::ApiServer => Ends::of(&origin, &server).or_denial(&server, address.port()),
                Caller::Pod(_) => Ends::of(&origin, &server),
            };
            return Ok(Dialled { connection: Box::new(stream), ends });
        }
        match holder {
            Holder::StubPod { pod, image } => bail!(
                "pod {pod} is on a stub Node and runs nothing; give it a program with `fauxmetal image bind {image} PATH`"
            ),
            // A pod on a VM is reached through its kubelet, as with `port-forward`.
            Holder::VmPod(pod) => {
                let pods = Api::<Pod>::namespaced(self.client.clone(), &pod.namespace);
                let mut forwarder = pods.portforward(&pod.name, &[address.port()]).await?;
                let stream = forwarder.take_stream(address.port()).context("the kubelet forwards no port")?;
                Ok(Dialled { connection: Box::new(stream), ends: Ends::default() })
            }
            Holder::Nobody => bail!("nothing runs at {}", address.ip()),
            Holder::Outsider => Dialled::directly(address).await,
        }
    }

    async fn connect_udp(&self, caller: Caller, candidate: Candidate) -> Result<(UdpSocket, Ends)> {
        let (socket, ends) = match (self.interfaces_between(caller, candidate.address)?, candidate.holder) {
            (Some([origin, server]), _) => (origin.sockets.udp(None).await?, Ends::of(&origin, &server)),
            (None, Holder::Outsider) => (UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?, Ends::default()),
            (None, _) => bail!("no pod on a stub Node runs at {}", candidate.address.ip()),
        };
        socket.connect(candidate.address).await?;
        Ok((socket, ends))
    }

    /// Returns the interface to connect from and the one to connect to, or `None` if no pod really runs at `to`.
    ///
    /// A pod connects from its own network namespace, so the destination sees the pod's address, and the firewalls of
    /// both pods apply. The API server has no such namespace, so it connects from inside the destination pod's network
    /// namespace.
    fn interfaces_between(&self, caller: Caller, to: SocketAddrV4) -> Result<Option<[Arc<Interface>; 2]>> {
        let Some(server) = self.interface(*to.ip()) else { return Ok(None) };
        ensure!(
            !*server.is_partitioned.borrow(),
            "{} is cut off, by a network-partition or for want of a firewall",
            to.ip()
        );
        let origin = match caller {
            Caller::ApiServer => server.clone(),
            Caller::Pod(_) => self.interface_of(caller).context("the calling pod is gone")?,
        };
        Ok(Some([origin, server]))
    }

    fn interface_of(&self, caller: Caller) -> Option<Arc<Interface>> {
        if let Caller::Pod(address) = caller { self.interface(address) } else { None }
    }

    fn interfaces(&self) -> MutexGuard<'_, BTreeMap<Ipv4Addr, Weak<Interface>>> {
        self.interfaces.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
