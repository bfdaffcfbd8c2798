//! Terminates a pod's TLS connection with the API server's own certificate, and forwards the pod's requests as the same
//! user.
//!
//! A token is a header, and passes through the proxy. A client certificate cannot pass through, so the proxy verifies
//! it and names its user in `X-Remote-*` headers. The API server trusts those headers on a connection that has the
//! front proxy's certificate.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::body::Body;
use http::{HeaderMap, HeaderValue, Request, Response, Uri, Version, header, uri::Authority};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use itertools::Itertools;
use rustls::{
    ClientConfig, DigitallySignedStruct, DistinguishedName, RootCertStore, ServerConfig, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    server::{
        WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

/// How long the proxy keeps an idle connection to the API server. The server closes such a connection after 90 s, and
/// closing it earlier ensures that no request is sent just as the server closes it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const IDENTITY_PREFIX: &str = "x-remote-";

/// The PEM files that the proxy needs. Each pair is a certificate and its key.
pub struct KeyFiles {
    pub authority: PathBuf,
    pub api_server: [PathBuf; 2],
    pub front_proxy: [PathBuf; 2],
}

/// A pool of connections to the API server. They use HTTP/1.1, so that each watch has a connection of its own, and
/// holding back one watch stalls no other.
type Pool = Client<HttpsConnector<HttpConnector>, Body>;

pub struct Tls {
    acceptor: TlsAcceptor,
    verifier: Arc<dyn ClientCertVerifier>,
    api_server: Authority,
    without_certificate: Pool,
    as_front_proxy: Pool,
}

/// Forwards the requests of one of a pod's connections to the API server.
pub struct Upstream {
    tls: Arc<Tls>,
    user: Option<CertifiedUser>,
}

struct CertifiedUser {
    headers: HeaderMap,
    /// When the certificate expires, in seconds since 1970.
    expiry: i64,
}

impl Tls {
    pub fn load(files: &KeyFiles, api_server: SocketAddr) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(read(&files.authority)?)?;
        let (roots, provider) = (Arc::new(roots), CryptoProvider::get_default().context("TLS is not set up")?.clone());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build()?;

        let [certificate, key] = &files.api_server;
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(Arc::new(AnyCertificate(verifier.clone())))
            .with_single_cert(vec![read(certificate)?], read::<PrivateKeyDer>(key)?)?;
        server.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];

        let [certificate, key] = &files.front_proxy;
        let client = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let client = client.with_root_certificates(roots);
        Ok(Self {
            acceptor: Arc::new(server).into(),
            verifier,
            api_server: api_server.to_string().parse()?,
            without_certificate: pool(client.clone().with_no_client_auth()),
            as_front_proxy: pool(client.with_client_auth_cert(vec![read(certificate)?], read(key)?)?),
        })
    }

    pub async fn accept(self: Arc<Self>, stream: TcpStream) -> std::io::Result<(TlsStream<TcpStream>, Upstream)> {
        let stream = self.acceptor.accept(stream).await?;
        let user = stream.get_ref().1.peer_certificates().and_then(|chain| self.user_of(chain));
        Ok((stream, Upstream { tls: self, user }))
    }

    /// Returns the user that a client certificate names, or `None` unless the cluster's authority has issued the
    /// certificate.
    fn user_of(&self, chain: &[CertificateDer]) -> Option<CertifiedUser> {
        let (own, intermediates) = chain.split_first()?;
        self.verifier.verify_client_cert(own, intermediates, UnixTime::now()).ok()?;
        let (_, certificate) = x509_parser::parse_x509_certificate(own).ok()?;
        let (subject, mut headers) = (certificate.subject(), HeaderMap::new());
        headers.insert("x-remote-user", HeaderValue::from_bytes(subject.iter_common_name().last()?.as_slice()).ok()?);
        for group in subject.iter_organization() {
            headers.append("x-remote-group", HeaderValue::from_bytes(group.as_slice()).ok()?);
        }
        Some(CertifiedUser { headers, expiry: certificate.validity().not_after.timestamp() })
    }
}

impl Upstream {
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>> {
        // HTTP/2 has the host in the URL, and HTTP/1.1 in a header.
        if let Some(host) = request.uri().authority().map(|host| HeaderValue::from_str(host.as_str())) {
            request.headers_mut().insert(header::HOST, host?);
        }
        let path = request.uri().path_and_query().context("the request has no path")?.clone();
        let url = Uri::builder().scheme("https").authority(self.tls.api_server.clone()).path_and_query(path);
        (*request.uri_mut(), *request.version_mut()) = (url.build()?, Version::HTTP_11);

        let pool = match self.user.as_ref().filter(|user| jiff::Timestamp::now().as_second() <= user.expiry) {
            None => &self.tls.without_certificate,
            Some(user) => {
                // The request goes out with the front proxy's certificate, so the API server trusts all of its identity
                // headers. Any that the pod has set itself are therefore removed.
                let headers = request.headers_mut();
                let claimed = headers.keys().filter(|name| name.as_str().starts_with(IDENTITY_PREFIX));
                claimed.cloned().collect_vec().into_iter().for_each(|name| _ = headers.remove(name));
                headers.extend(user.headers.clone());
                &self.tls.as_front_proxy
            }
        };
        Ok(pool.request(request).await?)
    }
}

fn read<T: PemObject>(path: &Path) -> Result<T> {
    T::from_pem_file(path).with_context(|| format!("cannot read {}", path.display()))
}

fn pool(tls: ClientConfig) -> Pool {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_only().enable_http1().wrap_connector(tcp);
    Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT).build(connector)
}

/// Lets a handshake succeed with any certificate whose key the client has, or with none, as the API server does. A
/// client whose certificate is from an unknown authority may still have a valid token, and otherwise gets 401.
#[derive(Debug)]
struct AnyCertificate(Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for AnyCertificate {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.0.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
