//! The proxy through which the API server connects to kubelets, to the projects API, and to pods that serve webhooks,
//! aggregated APIs or proxied ports.
//!
//! The API server asks for each connection with an HTTP `CONNECT`, on a Unix socket in the cluster's private folder.

use std::{
    convert::Infallible,
    net::{SocketAddr, SocketAddrV4},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use axum::{Router, serve::Listener};
use http::{Method, Request, Response, StatusCode};
use hyper::{body::Incoming, ext::ReasonPhrase, server::conn::http1, service::service_fn, upgrade};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use kube::Client;
use tokio::net::UnixListener;
use tokio_rustls::TlsAcceptor;

use super::{kubelet, projects};
use crate::{
    backends::containers::{Runtime, network::Dialled},
    system::private_socket,
};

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
        Ok(Self { listener: private_socket::bind(folder, SOCKET)?, runtime })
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
            let destinations = destinations.clone();
            let answer = service_fn(move |request| destinations.clone().answer(request));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), answer).with_upgrades());
        }
    }
}

impl Destinations {
    async fn answer(self, request: Request<Incoming>) -> Result<Response<String>, Infallible> {
        let mut response = Response::default();
        if let Err(error) = self.open_tunnel(request).await {
            // The cause goes into the status line, since that is all that the API server quotes to its user.
            let cause = format!("fauxmetal: {error:#}").replace(char::is_control, " ");
            *response.status_mut() = StatusCode::BAD_GATEWAY;
            if let Ok(phrase) = ReasonPhrase::try_from(cause) {
                response.extensions_mut().insert(phrase);
            }
        }
        Ok(response)
    }

    /// Connects to the request's target, and starts a task that serves the tunnel once the `CONNECT` has been answered.
    async fn open_tunnel(self, request: Request<Incoming>) -> Result<()> {
        ensure!(request.method() == Method::CONNECT, "only CONNECT is served");
        let target = request.uri().authority().context("the request names no target")?.clone();
        let tunnel = upgrade::on(request);

        let own_routes = match target.host() {
            projects::registration::HOST => Some(self.project_routes),
            _ => (target.as_str().parse() == Ok(self.kubelet)).then_some(self.kubelet_routes),
        };
        if let Some(routes) = own_routes {
            let (tls, routes) = (self.tls, TowerToHyperService::new(routes));
            tokio::spawn(async move {
                let stream = TokioIo::new(tls.accept(TokioIo::new(tunnel.await?)).await?);
                auto::Builder::new(TokioExecutor::new()).serve_connection_with_upgrades(stream, routes).await
            });
            return Ok(());
        }
        let dialled = match target.as_str().parse::<SocketAddrV4>() {
            Ok(address) if !address.ip().is_loopback() => self.runtime.network().dial(address).await?,
            // The target is a VM's kubelet, or the name in an ExternalName Service.
            _ => Dialled::directly(target.as_str()).await?,
        };
        tokio::spawn(async move {
            if let Ok(tunnel) = tunnel.await {
                dialled.relay(TokioIo::new(tunnel)).await;
            }
        });
        Ok(())
    }
}
