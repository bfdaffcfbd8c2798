//! Stands in for kube-proxy. Every Service's address is a local one in the cluster's namespace, so one listener for
//! each port number takes the connections to all Services.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    pin::pin,
    sync::Arc,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Service;
use kube::{
    Api,
    runtime::{WatchStreamExt, watcher},
};
use tokio::net::TcpListener;

use super::{dial::Dialler, interface::Sockets};

const API_PORT: u16 = 443;

/// Starts listening for Services. It returns once pods can reach the API server, and opens the other ports in the
/// background.
pub async fn serve(sockets: Sockets, dialler: Arc<Dialler>) -> std::io::Result<()> {
    let everywhere = |port| SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, port);
    tokio::spawn(accept(sockets.listen(everywhere(API_PORT)).await?, dialler.clone()));
    tokio::spawn(async move {
        let services = watcher(Api::<Service>::all(dialler.client.clone()), watcher::Config::default());
        let (mut services, mut open) = (pin!(services.default_backoff().applied_objects()), BTreeSet::from([API_PORT]));
        while let Some(service) = services.next().await {
            let ports = service.ok().and_then(|service| service.spec?.ports).unwrap_or_default();
            for port in ports.iter().filter_map(|port| u16::try_from(port.port).ok()) {
                if open.contains(&port) {
                    continue;
                }
                match sockets.listen(everywhere(port)).await {
                    Ok(listener) => _ = (open.insert(port), tokio::spawn(accept(listener, dialler.clone()))),
                    Err(error) => tracing::warn!("pods cannot reach Services on port {port}: {error}"),
                }
            }
        }
    });
    Ok(())
}

async fn accept(mut listener: TcpListener, dialler: Arc<Dialler>) {
    loop {
        let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
        let (Ok(SocketAddr::V4(service)), dialler) = (stream.local_addr(), dialler.clone()) else { continue };
        tokio::spawn(async move {
            let _ = stream.set_nodelay(true);
            match dialler.dial(service).await {
                Ok(dialled) => dialled.relay(stream).await,
                Err(error) => tracing::info!("a pod cannot reach {service}: {error:#}"),
            }
        });
    }
}
