//! The proxy through which the API server connects to kubelets, to the projects API, and to pods that serve webhooks,
//! aggregated APIs or proxied ports.
//!
//! The API server asks for each connection with an HTTP `CONNECT`, on a Unix socket in the cluster's private folder.

use std::{
    fs::{self, File},
    net::{SocketAddr, SocketAddrV4},
    os::fd::AsRawFd,
    path::Path,
};

use anyhow::{Context, Result};
use axum::{Router, serve::Listener};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use kube::Client;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
};
use tokio_rustls::TlsAcceptor;

use super::{kubelet, projects};
use crate::backends::containers::{Runtime, network::Dialled};

pub const SOCKET: &str = "egress.sock";

pub struct Egress {
    listener: UnixListener,
    runtime: Runtime,
}

/// Everything that the proxy can route a connection to.
#[derive(Clone)]
struct Destinations {
    runtime: Runtime,
    /// The address of every stub's kubelet.
    kubelet: SocketAddr,
    kubelet_routes: Router,
    project_routes: Router,
    tls: TlsAcceptor,
}

impl Egress {
    pub fn bind(folder: &Path, runtime: Runtime) -> Result<Self> {
        let bind = || {
            // The last emulator may have left its socket behind.
            let _ = fs::remove_file(folder.join(SOCKET));
            // The socket is bound through `/proc/self/fd`, since the folder's own path may be too long for a socket.
            let opened = File::open(folder)?;
            UnixListener::bind(format!("/proc/self/fd/{}/{SOCKET}", opened.as_raw_fd()))
        };
        Ok(Self {
            listener: bind().with_context(|| format!("cannot listen on {}", folder.join(SOCKET).display()))?,
            runtime,
        })
    }

    pub(super) async fn serve(mut self, client: Client, kubelet: SocketAddr, tls: TlsAcceptor) -> ! {
        let kubelet_routes = kubelet::routes(self.runtime.clone());
        let destinations = Destinations {
            runtime: self.runtime,
            kubelet,
            kubelet_routes,
            project_routes: projects::routes(client),
            tls,
        };
        loop {
            let (stream, _) = Listener::accept(&mut self.listener).await;
            tokio::spawn(destinations.clone().tunnel(BufReader::new(stream)));
        }
    }
}

impl Destinations {
    async fn tunnel(self, mut stream: BufReader<UnixStream>) -> Result<()> {
        const ESTABLISHED: &[u8] = b"HTTP/1.1 200 OK\r\n\r\n";
        let mut request = String::new();
        while stream.read_line(&mut request).await? > "\r\n".len() {}
        let target = request.strip_prefix("CONNECT ").and_then(|rest| rest.split(' ').next()).context("no CONNECT")?;

        let own_routes = match target.rsplit_once(':') {
            Some((projects::registration::HOST, _)) => Some(self.project_routes),
            _ => (target.parse() == Ok(self.kubelet)).then_some(self.kubelet_routes),
        };
        if let Some(routes) = own_routes {
            stream.write_all(ESTABLISHED).await?;
            let (stream, routes) = (TokioIo::new(self.tls.accept(stream).await?), TowerToHyperService::new(routes));
            let served = auto::Builder::new(TokioExecutor::new()).serve_connection_with_upgrades(stream, routes).await;
            return served.map_err(anyhow::Error::from_boxed);
        }
        let dialled = match target.parse::<SocketAddrV4>() {
            Ok(address) if !address.ip().is_loopback() => self.runtime.network().dial(address).await,
            // The target is a VM's kubelet, or the name in an ExternalName Service.
            _ => Dialled::directly(target).await,
        };
        match dialled {
            Ok(dialled) => {
                stream.write_all(ESTABLISHED).await?;
                dialled.relay(stream).await;
            }
            // The cause goes into the status line, since that is all that the API server quotes to its user.
            Err(error) => {
                let cause = format!("{error:#}").replace(char::is_control, " ");
                stream
                    .write_all(format!("HTTP/1.1 502 fauxmetal: {cause}\r\nContent-Length: 0\r\n\r\n").as_bytes())
                    .await?;
            }
        }
        Ok(())
    }
}
