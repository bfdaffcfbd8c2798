//! One pod's end of the network, and connections that are made from inside it.

use std::{
    io,
    net::{Ipv4Addr, SocketAddrV4},
    os::fd::OwnedFd,
};

use rustix::net::SocketType;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::{Mutex, watch},
    task::{AbortHandle, spawn_blocking},
};

use crate::backends::containers::namespaces::Namespace;

/// Making sockets inside a namespace costs a fork, so several are made at a time.
const SOCKETS_AT_ONCE: usize = 4;

/// A pod's network interface. All `hostNetwork` pods of a Node share one interface.
pub struct Interface {
    pub address: Ipv4Addr,
    pub(super) port: String,
    pub(super) is_partitioned: watch::Sender<bool>,
    pub(super) sockets: Sockets,
    /// The task that forwards the pod's traffic to the BMCs.
    pub(super) forwarder: AbortHandle,
}

impl Interface {
    pub(in crate::backends::containers) fn namespace(&self) -> &Namespace {
        &self.sockets.namespace
    }

    /// Connects from inside the pod, so this also reaches what listens only on its loopback address.
    pub async fn connect(&self, to: SocketAddrV4) -> io::Result<TcpStream> {
        let stream = self.sockets.take().await?.connect(to.into()).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

impl Drop for Interface {
    fn drop(&mut self) {
        self.forwarder.abort();
    }
}

/// A stock of unused TCP sockets that were created inside one network namespace.
pub(super) struct Sockets {
    namespace: Namespace,
    spare: Mutex<Vec<OwnedFd>>,
}

impl Sockets {
    pub fn new(namespace: Namespace) -> Self {
        Self { namespace, spare: Mutex::default() }
    }

    pub async fn listen(&self, address: SocketAddrV4) -> io::Result<TcpListener> {
        let socket = self.take().await?;
        socket.set_reuseaddr(true)?;
        socket.bind(address.into())?;
        socket.listen(1024)
    }

    async fn take(&self) -> io::Result<TcpSocket> {
        let mut spare = self.spare.lock().await;
        if spare.is_empty() {
            let namespace = self.namespace.clone();
            *spare = spawn_blocking(move || namespace.sockets(SocketType::STREAM, SOCKETS_AT_ONCE)).await??;
        }
        let socket = spare.pop().ok_or_else(|| io::Error::other("this process has too many open files"))?;
        Ok(TcpSocket::from_std_stream(socket.into()))
    }
}
