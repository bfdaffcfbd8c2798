//! Stands in for kube-proxy. Every Service's IP address is a local address in the cluster's network namespace. A
//! Service's port has a listener only while it has an endpoint, so the kernel refuses connections to a port without
//! endpoints.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    net::{SocketAddr, SocketAddrV4},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use itertools::{Itertools, chain};
use k8s_openapi::api::{core::v1::Service, discovery::v1::EndpointSlice};
use tokio::{
    net::{TcpListener, UdpSocket},
    sync::mpsc,
    task::{JoinHandle, JoinSet},
    time::sleep,
};

use super::{
    dial::Dialler,
    endpoints::{Frontend, service_of},
    interface::Sockets,
    route::Caller,
};
use crate::{
    api::meta::Meta,
    engine::{Change, Kind, ObjectId, View},
    model::network::{Destination, Protocol},
};

const LARGEST_DATAGRAM: usize = 65_535;
/// A UDP client keeps its endpoint until it has been silent for this long, as with the kernel's conntrack table.
const FLOW_TIMEOUT: Duration = Duration::from_secs(120);
/// This many of a client's datagrams may wait to be passed on. Further ones are dropped.
const FLOW_BACKLOG: usize = 256;

/// Which Services and EndpointSlices have changed: a single object, or possibly all of them after a relist.
pub enum Changed {
    One(ObjectId),
    All,
}

impl Changed {
    /// Returns `None` if the change is to neither a Service nor an EndpointSlice.
    pub fn of(kind: &Kind, change: &Change) -> Option<Self> {
        (kind.is::<Service>() || kind.is::<EndpointSlice>()).then(|| match change {
            Change::Listed(_) => Self::All,
            Change::Applied(it) | Change::Deleted(it) => Self::One(ObjectId { kind: kind.clone(), key: it.key() }),
        })
    }
}

/// Listens on each Service port that has an endpoint now. A background task then opens and closes ports as `changes`
/// arrive.
pub async fn serve(sockets: Sockets, dialler: Arc<Dialler>, mut changes: mpsc::UnboundedReceiver<Changed>) {
    let mut listeners = Listeners { sockets, dialler, open: BTreeMap::new(), concerned: BTreeMap::new() };
    listeners.follow(Changed::All).await;
    tokio::spawn(async move {
        while let Some(changed) = changes.recv().await {
            listeners.follow(changed).await;
        }
    });
}

struct Listeners {
    sockets: Sockets,
    dialler: Arc<Dialler>,
    open: BTreeMap<Destination, JoinHandle<()>>,
    /// The ports that each Service and EndpointSlice affected when it was last read. When the object changes or is
    /// deleted, its earlier ports may have to be closed, and the cache no longer has the version that names them.
    concerned: BTreeMap<ObjectId, Vec<Destination>>,
}

impl Listeners {
    async fn follow(&mut self, changed: Changed) {
        let earlier = match &changed {
            Changed::One(object) => self.concerned.remove(object).unwrap_or_default(),
            Changed::All => std::mem::take(&mut self.concerned).into_values().flatten().collect(),
        };
        let read = self.dialler.cache.read(move |view| {
            let concerned = concerned_ports(view, changed);
            let ports: BTreeSet<_> = chain(&earlier, concerned.values().flatten()).copied().collect();
            let is_served = |port| Frontend::at(view, port).is_some_and(|it| !it.endpoints(view, None).is_empty());
            (concerned, ports.into_iter().map(|port| (port, is_served(port))).collect_vec())
        });
        let Some((concerned, ports)) = read.await else { return };
        self.concerned.extend(concerned);
        for (port, is_served) in ports {
            if !is_served && let Some(listener) = self.open.remove(&port) {
                listener.abort();
                // The socket must be closed before the port can be opened again.
                let _ = listener.await;
            } else if is_served && !self.open.contains_key(&port) {
                match self.listen(port).await {
                    Ok(listener) => _ = self.open.insert(port, listener),
                    Err(error) => tracing::warn!("pods cannot reach the Service at {}: {error}", port.address),
                }
            }
        }
    }

    async fn listen(&self, Destination { protocol, address }: Destination) -> io::Result<JoinHandle<()>> {
        let dialler = self.dialler.clone();
        match protocol {
            Protocol::Tcp => Ok(tokio::spawn(accept(self.sockets.listen(address).await?, address, dialler))),
            Protocol::Udp => Ok(tokio::spawn(receive(self.sockets.udp(Some(address)).await?, address, dialler))),
            Protocol::Sctp => Err(io::Error::other("SCTP is not relayed")),
        }
    }
}

/// Returns each changed object that still exists, with the ports of its Service.
fn concerned_ports(view: &View, changed: Changed) -> BTreeMap<ObjectId, Vec<Destination>> {
    let objects = match changed {
        Changed::One(object) => vec![object],
        Changed::All => {
            let services = view.all::<Service>().into_iter().map(ObjectId::of);
            services.chain(view.all::<EndpointSlice>().into_iter().map(ObjectId::of)).collect()
        }
    };
    let with_ports = objects.into_iter().filter_map(|object| {
        let service =
            if object.kind.is::<Service>() { object.key.clone() } else { service_of(view.get(&object.key)?)? };
        Some((object, Frontend::all_of(view.get(&service)?).map(|it| it.destination).collect()))
    });
    with_ports.collect()
}

async fn accept(mut listener: TcpListener, service: SocketAddrV4, dialler: Arc<Dialler>) {
    loop {
        let (stream, SocketAddr::V4(client)) = axum::serve::Listener::accept(&mut listener).await else { continue };
        let dialler = dialler.clone();
        tokio::spawn(async move {
            let _ = stream.set_nodelay(true);
            match dialler.dial(Caller::Pod(*client.ip()), service).await {
                Ok(dialled) => dialled.relay(stream).await,
                Err(error) => tracing::info!("a pod cannot reach {service}: {error:#}"),
            }
        });
    }
}

/// Relays a Service's UDP port. Each client gets its own task, called a flow, which sends all of that client's
/// datagrams to the same endpoint.
async fn receive(socket: UdpSocket, service: SocketAddrV4, dialler: Arc<Dialler>) {
    let (mut tasks, mut flows) = (JoinSet::new(), BTreeMap::<SocketAddrV4, mpsc::Sender<Vec<u8>>>::new());
    let (answers, mut answered) = mpsc::channel::<(SocketAddrV4, Vec<u8>)>(FLOW_BACKLOG);
    let mut buffer = vec![0; LARGEST_DATAGRAM];
    loop {
        tokio::select! {
            Some((client, answer)) = answered.recv() => {
                let _ = socket.send_to(&answer, client).await;
            }
            Some(_) = tasks.join_next() => flows.retain(|_, flow| !flow.is_closed()),
            received = socket.recv_from(&mut buffer) => {
                let Ok((length, SocketAddr::V4(client))) = received else { continue };
                let flow = flows.entry(client).or_insert_with(|| {
                    let (flow, datagrams) = mpsc::channel(FLOW_BACKLOG);
                    let (dialler, answers) = (dialler.clone(), answers.clone());
                    tasks.spawn(async move {
                        if let Err(error) = relay_flow(&dialler, client, service, datagrams, answers).await {
                            tracing::info!("a pod cannot reach {service} by UDP: {error:#}");
                        }
                    });
                    flow
                });
                let _ = flow.try_send(buffer[..length].to_vec());
            }
        }
    }
}

async fn relay_flow(
    dialler: &Dialler,
    client: SocketAddrV4,
    service: SocketAddrV4,
    mut datagrams: mpsc::Receiver<Vec<u8>>,
    answers: mpsc::Sender<(SocketAddrV4, Vec<u8>)>,
) -> Result<()> {
    let (endpoint, ends) = dialler.dial_udp(Caller::Pod(*client.ip()), service).await?;
    let (mut cut, mut buffer) = (std::pin::pin!(ends.until_cut()), vec![0; LARGEST_DATAGRAM]);
    loop {
        tokio::select! {
            Some(datagram) = datagrams.recv() => {
                endpoint.send(&datagram).await?;
            }
            length = endpoint.recv(&mut buffer) => answers.send((client, buffer[..length?].to_vec())).await?,
            () = &mut cut => return Ok(()),
            () = sleep(FLOW_TIMEOUT) => return Ok(()),
        }
    }
}
