//! Lets pods reach the BMCs. The BMCs listen on this machine's loopback address, so the same ports on each pod's
//! loopback address are forwarded to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    net::{Ipv4Addr, SocketAddrV4},
    sync::Arc,
    time::Duration,
};

use rustix::net::SocketType;
use tokio::{
    net::{TcpListener, UdpSocket},
    sync::watch,
    task::{AbortHandle, JoinSet, spawn_blocking},
    time::timeout,
};

use super::dial::Dialled;
use crate::backends::containers::namespaces::Namespace;

/// Creating sockets inside a pod's namespace takes a child process. Each such child creates at most this many.
const SOCKETS_AT_ONCE: usize = 64;
/// How long to wait for a BMC's answer. An IPMI client repeats its request long before this time is up.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// Forwards each connection that the pod makes to the Redfish service.
pub async fn forward_redfish(mut listener: TcpListener, to: SocketAddrV4, is_partitioned: watch::Receiver<bool>) {
    let mut relays = JoinSet::new();
    loop {
        let ((stream, _), is_partitioned) =
            (axum::serve::Listener::accept(&mut listener).await, is_partitioned.clone());
        while relays.try_join_next().is_some() {}
        relays.spawn(async move {
            if let Ok(dialled) = Dialled::directly(to).await {
                dialled.ending_with_partition(is_partitioned).relay(stream).await;
            }
        });
    }
}

/// Forwards IPMI from the pod, keeping one socket inside it for each of the `ports` as they change.
pub async fn forward_ipmi(pod: Namespace, mut ports: watch::Receiver<BTreeSet<u16>>, is_cut: watch::Receiver<bool>) {
    let (mut tasks, mut relays) = (JoinSet::new(), BTreeMap::<u16, AbortHandle>::new());
    loop {
        let wanted = ports.borrow_and_update().clone();
        relays.extract_if(.., |port, _| !wanted.contains(port)).for_each(|(_, task)| task.abort());
        let new = Vec::from_iter(wanted.into_iter().filter(|port| !relays.contains_key(port)));
        for ports in new.chunks(SOCKETS_AT_ONCE) {
            match bind(pod.clone(), ports).await {
                Ok(bound) => relays.extend(
                    bound.into_iter().map(|(port, socket)| (port, tasks.spawn(relay(socket, port, is_cut.clone())))),
                ),
                Err(error) => tracing::warn!("a pod cannot reach all BMCs by IPMI: {error}"),
            }
        }
        if ports.changed().await.is_err() {
            return;
        }
    }
}

/// Binds a UDP socket inside the pod to each port, skipping those that the pod uses itself.
async fn bind(pod: Namespace, ports: &[u16]) -> io::Result<Vec<(u16, UdpSocket)>> {
    let count = ports.len();
    let sockets = ports.iter().zip(spawn_blocking(move || pod.sockets(SocketType::DGRAM, count)).await??);
    let bound = sockets
        .filter(|(port, socket)| rustix::net::bind(socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, **port)).is_ok());
    bound.map(|(port, socket)| Ok((*port, UdpSocket::from_std(socket.into())?))).collect()
}

/// Forwards each datagram to the BMC and its answer back. That needs no state, since an IPMI datagram has at most one
/// answer and names its own session.
async fn relay(inside: UdpSocket, port: u16, is_cut: watch::Receiver<bool>) {
    let (inside, mut exchanges, mut datagram) = (Arc::new(inside), JoinSet::new(), [0; 512]);
    loop {
        let Ok((length, client)) = inside.recv_from(&mut datagram).await else { continue };
        while exchanges.try_join_next().is_some() {}
        let inside = inside.clone();
        let exchange = async move {
            let outside = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await?;
            outside.connect((Ipv4Addr::LOCALHOST, port)).await?;
            outside.send(&datagram[..length]).await?;
            let length = outside.recv(&mut datagram).await?;
            inside.send_to(&datagram[..length], client).await
        };
        if !*is_cut.borrow() {
            exchanges.spawn(timeout(ANSWER_TIMEOUT, exchange));
        }
    }
}
