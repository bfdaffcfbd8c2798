//! The emulator's two listeners: HTTPS for the API server and Redfish clients, and plain HTTP for people and probes.

pub mod admission;
pub mod bmc;
mod dashboard;
pub mod egress;
mod health;
pub mod ipmi;
mod kubelet;
pub mod metrics;
pub mod projects;
pub mod proxy;
mod redfish;

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use axum_server::tls_rustls::RustlsConfig;
use futures::future::OptionFuture;
use kube::Client;

use self::egress::Egress;
use crate::{backends::containers::beside, engine::Handle};

/// Where to listen. Port 0 stands for any free one.
pub struct Config {
    pub https: SocketAddr,
    pub http: SocketAddr,
    pub certificate: Certificate,
}

/// The server's certificate, in PEM.
#[derive(Clone)]
pub struct Certificate {
    pub chain: Vec<u8>,
    key: Vec<u8>,
}

impl Certificate {
    pub fn read(chain: &Path, key: &Path) -> Result<Self> {
        let read = |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        Ok(Self { chain: read(chain)?, key: read(key)? })
    }

    /// Makes a self-signed certificate that is valid for loopback, and for `name` if it is given.
    pub fn self_signed(name: Option<String>) -> Result<Self> {
        let names = ["localhost".to_owned(), Ipv4Addr::LOCALHOST.to_string()].into_iter().chain(name);
        let made = rcgen::generate_simple_self_signed(Vec::from_iter(names)).context("cannot make a certificate")?;
        Ok(Self { chain: made.cert.pem().into(), key: made.signing_key.serialize_pem().into() })
    }
}

/// The emulator's listeners. They are bound at the start, so that a port in use is reported before any work is done.
pub struct Server {
    https: Listener,
    http: Listener,
    tls: RustlsConfig,
}

struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Server {
    pub async fn bind(config: Config) -> Result<Self> {
        let Certificate { chain, key } = config.certificate;
        let tls = RustlsConfig::from_pem(chain, key).await;
        let tls = tls.context("cannot use --tls-cert and --tls-key as a PEM certificate and its key")?;
        Ok(Self { https: Listener::bind(config.https)?, http: Listener::bind(config.http)?, tls })
    }

    /// Where the API server finds the kubelet of every stub.
    pub fn kubelet_endpoint(&self) -> SocketAddr {
        match self.https.address {
            anywhere if anywhere.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, anywhere.port()).into(),
            address => address,
        }
    }

    /// Runs until it is dropped.
    pub async fn serve(
        self,
        cache: Handle,
        client: Client,
        counters: metrics::Counters,
        journal: Option<PathBuf>,
        egress: Option<Egress>,
        webhooks: admission::Webhooks,
    ) -> Result<()> {
        let (kubelet, tls) = (self.kubelet_endpoint(), self.tls.get_inner().into());
        let egress = OptionFuture::from(egress.map(|egress| egress.serve(client.clone(), kubelet, tls)));
        tracing::info!(https = %self.https.address, http = %self.http.address, "listening");
        let https = axum_server::from_tcp_rustls(self.https.socket, self.tls)?;
        let http = axum_server::from_tcp(self.http.socket)?;
        let secure = kubelet::stub::routes()
            .merge(admission::routes(&cache, &client, webhooks))
            .merge(redfish::routes(bmc::Bmcs { cache: cache.clone(), client: client.clone() }));
        let plain = health::routes(cache.clone())
            .merge(metrics::routes(cache.clone(), counters))
            .merge(dashboard::routes(cache, client, journal));
        let listeners =
            async { tokio::try_join!(https.serve(secure.into_make_service()), http.serve(plain.into_make_service())) };
        beside(egress, listeners).await?;
        Ok(())
    }
}

impl Listener {
    fn bind(address: SocketAddr) -> Result<Self> {
        let socket = TcpListener::bind(address)
            .with_context(|| format!("cannot listen on {address}; free the port or choose another address"))?;
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket })
    }
}
