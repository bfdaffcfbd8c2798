//! What probes and lifecycle hooks do: run a command, or call the container by HTTP, TCP or gRPC.

use std::{
    net::{Ipv4Addr, SocketAddrV4},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::body::{Body, Bytes};
use http::{HeaderMap, HeaderName, HeaderValue, header};
use hyper_util::rt::{TokioExecutor, TokioIo};
use k8s_openapi::{
    api::core::v1::{Container, GRPCAction, HTTPGetAction, LifecycleHandler, Probe},
    apimachinery::pkg::util::intstr::IntOrString,
};
use rustls::{
    ClientConfig, DigitallySignedStruct, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use tokio::{
    io::AsyncReadExt,
    net::TcpStream,
    time::{sleep, timeout},
};
use tokio_rustls::TlsConnector;
use url::{Position, Url};

use super::{
    beside::beside,
    environment::expand,
    network::{Connection, Interface},
    process::Process,
};

/// The real kubelet quotes at most this much of a command's output.
const OUTPUT_BYTES: u64 = 10 << 10;
const PROBE_AGENT: &str = "kube-probe/1.34";
const HOOK_AGENT: &str = "kube-lifecycle/1.34";
const MOST_REQUESTS: usize = 10;

/// The error for a probe or a hook that names a port that its container lacks. The real kubelet then tries to parse the
/// name as a number, and this message copies the error that it gets.
#[derive(Debug, thiserror::Error)]
#[error("strconv.Atoi: parsing {0:?}: invalid syntax")]
pub struct UnknownPort(String);

struct Answer {
    status: u16,
    body: String,
}

/// A running container, as probes and hooks reach it.
pub struct RunningContainer<'a> {
    pub container: &'a Container,
    pub process: &'a Process,
    pub interface: &'a Interface,
}

impl RunningContainer<'_> {
    /// Makes one probe. A probe that passes may still have a warning. Errors and warnings have the real kubelet's
    /// wording.
    pub async fn probe(&self, probe: &Probe) -> Result<Option<String>> {
        let seconds = probe.timeout_seconds.unwrap_or(1).unsigned_abs();
        let limit = Duration::from_secs(seconds.into());
        match probe {
            Probe { exec: Some(exec), .. } => {
                // In a probe's command, `$(NAME)` expands only to a literal `value` of `env`, never to a `valueFrom`.
                let values = self
                    .container
                    .env
                    .iter()
                    .flatten()
                    .map(|it| (it.name.clone(), it.value.clone().unwrap_or_default()));
                let values = values.collect();
                let command = Vec::from_iter(exec.command.iter().flatten().map(|word| expand(word, &values)));
                timeout(limit, self.run(&command)).await.ok().context("command timed out")??;
            }
            Probe { http_get: Some(get), .. } => {
                let (url, late) =
                    (self.url(get)?, "context deadline exceeded (Client.Timeout exceeded while awaiting headers)");
                let answer = timeout(limit, self.get(get, PROBE_AGENT)).await.ok();
                return match answer.with_context(|| format!("Get {:?}: {late}", url.as_str()))?? {
                    Answer { status: 200..300, .. } => Ok(None),
                    Answer { status: 300..400, body } => {
                        Ok(Some(format!("Probe terminated redirects, Response body: {body}")))
                    }
                    Answer { status, .. } => bail!("HTTP probe failed with statuscode: {status}"),
                };
            }
            Probe { grpc: Some(grpc), .. } => {
                let answer = timeout(limit, self.check_health(grpc)).await.ok();
                answer.with_context(|| format!("timeout: health rpc did not complete within {seconds}s"))??;
            }
            Probe { tcp_socket: Some(tcp), .. } => {
                let address = self.address(tcp.host.as_deref(), &tcp.port)?;
                timeout(limit, self.connect(address))
                    .await
                    .ok()
                    .with_context(|| format!("dial tcp {address}: i/o timeout"))??;
            }
            _ => {}
        }
        Ok(None)
    }

    pub async fn run_hook(&self, hook: &LifecycleHandler) -> Result<()> {
        match hook {
            LifecycleHandler { exec: Some(exec), .. } => self.run(exec.command.as_deref().unwrap_or_default()).await?,
            // An HTTP hook succeeds regardless of the response's status code.
            LifecycleHandler { http_get: Some(get), .. } => _ = self.get(get, HOOK_AGENT).await?,
            LifecycleHandler { sleep: Some(it), .. } => sleep(Duration::from_secs(it.seconds.unsigned_abs())).await,
            _ => {}
        }
        Ok(())
    }

    async fn run(&self, arguments: &[String]) -> Result<()> {
        let (output, writer) = std::io::pipe()?;
        let started = self.process.execute(arguments, false, |it| Ok(it.stdout(writer.try_clone()?).stderr(writer)));
        let mut execution = started.with_context(|| format!("cannot run {arguments:?}"))?;

        let (mut output, mut said) = (tokio::net::unix::pipe::Receiver::from_owned_fd(output.into())?, Vec::new());
        let read = async {
            let _ = (&mut output).take(OUTPUT_BYTES).read_to_end(&mut said).await;
            let _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
        };
        // A process that the command has left in the background may keep the pipe open, so only the command's exit is
        // awaited.
        let status = beside(read, execution.0.wait()).await?;
        // The exit can be noticed before the last output is, so the pipe is read once more, without waiting.
        let rest = std::fs::File::from(output.into_nonblocking_fd()?);
        let _ = std::io::copy(&mut std::io::Read::take(rest, OUTPUT_BYTES - said.len() as u64), &mut said);
        ensure!(status.success(), "{}", String::from_utf8_lossy(&said));
        Ok(())
    }

    fn url(&self, get: &HTTPGetAction) -> Result<Url> {
        let (scheme, path) = (get.scheme.as_deref().unwrap_or("HTTP"), get.path.as_deref().unwrap_or_default());
        let address = self.address(get.host.as_deref(), &get.port)?;
        Ok(format!("{scheme}://{address}/{}", path.trim_start_matches('/')).parse()?)
    }

    /// Sends a GET request, and follows redirects as long as they stay on the same host.
    async fn get(&self, get: &HTTPGetAction, agent: &'static str) -> Result<Answer> {
        let mut headers = HeaderMap::new();
        for header in get.http_headers.iter().flatten() {
            headers.append(HeaderName::try_from(&header.name)?, header.value.parse()?);
        }
        headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(agent));
        // A probe can remove a default header by giving it an empty value.
        if headers.entry(header::ACCEPT).or_insert(HeaderValue::from_static("*/*")).is_empty() {
            headers.remove(header::ACCEPT);
        }
        headers.entry(header::CONNECTION).or_insert(HeaderValue::from_static("close"));

        let mut url = self.url(get)?;
        for _ in 0..MOST_REQUESTS {
            let (answer, location) =
                self.request(&url, headers.clone()).await.with_context(|| format!("Get {:?}", url.as_str()))?;
            let next =
                location.filter(|_| matches!(answer.status, 301..=303 | 307 | 308)).and_then(|it| url.join(&it).ok());
            match next.filter(|next| next.host() == url.host()) {
                Some(next) => url = next,
                None => return Ok(answer),
            }
        }
        bail!("Get {:?}: stopped after {MOST_REQUESTS} redirects", url.path())
    }

    /// Sends one request, and returns the answer and its header `Location`.
    async fn request(&self, url: &Url, mut headers: HeaderMap) -> Result<(Answer, Option<String>)> {
        let port = IntOrString::Int(url.port_or_known_default().unwrap_or_default().into());
        let address = self.address(url.host_str(), &port)?;
        let mut stream: Box<dyn Connection> = Box::new(self.connect(address).await?);
        if url.scheme() == "https" {
            let provider = CryptoProvider::get_default().context("TLS is not set up")?;
            let config = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
            let config = config.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate(provider)));
            let connector = TlsConnector::from(Arc::new(config.with_no_client_auth()));
            stream = Box::new(connector.connect((*address.ip()).into(), stream).await?);
        }
        headers.entry(header::HOST).or_insert(address.to_string().parse()?);
        let mut request = http::Request::get(&url[Position::BeforePath..Position::AfterQuery]).body(Body::empty())?;
        *request.headers_mut() = headers;

        // The real kubelet's HTTP client capitalizes header names, as in `User-Agent`, so this client does too.
        let mut client = hyper::client::conn::http1::Builder::new();
        let (mut sender, connection) = client.title_case_headers(true).handshake(TokioIo::new(stream)).await?;
        let exchange = async {
            let (head, body) = sender.send_request(request).await?.into_parts();
            let body = axum::body::to_bytes(Body::new(body), OUTPUT_BYTES as usize).await.unwrap_or_default();
            let location = head.headers.get(header::LOCATION).and_then(|it| Some(it.to_str().ok()?.to_owned()));
            Ok((Answer { status: head.status.as_u16(), body: String::from_utf8_lossy(&body).into_owned() }, location))
        };
        beside(connection, exchange).await
    }

    /// Makes the `Check` call of gRPC's health protocol. It is encoded by hand, since the request has only one string
    /// and the reply one number.
    async fn check_health(&self, grpc: &GRPCAction) -> Result<()> {
        const SERVING: &[u8] = &[0x08, 1];
        const FRAME_HEADER: usize = 5;
        let stream = self.connect(self.address(None, &IntOrString::Int(grpc.port))?).await?;
        let service = grpc.service.as_deref().unwrap_or_default();
        let length = i8::try_from(service.len()).context("the name of the gRPC service is too long")?.cast_unsigned();
        let frame = [&[0, 0, 0, 0, length + 2, 0x0a, length], service.as_bytes()].concat();
        let request = http::Request::post(format!("http://{}/grpc.health.v1.Health/Check", stream.peer_addr()?));
        let request =
            request.header("content-type", "application/grpc").header("te", "trailers").body(Body::from(frame))?;

        let (mut sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        let call = async {
            anyhow::Ok(axum::body::to_bytes(Body::new(sender.send_request(request).await?.into_body()), 1024).await?)
        };
        let reply: Bytes = beside(connection, call).await?;
        ensure!(reply.get(FRAME_HEADER..) == Some(SERVING), "service unhealthy (it did not respond with \"SERVING\")");
        Ok(())
    }

    fn address(&self, host: Option<&str>, port: &IntOrString) -> Result<SocketAddrV4> {
        let number = match port {
            IntOrString::Int(number) => *number,
            IntOrString::String(name) => {
                match self.container.ports.iter().flatten().find(|port| port.name.as_ref() == Some(name)) {
                    Some(port) => port.container_port,
                    None => bail!(UnknownPort(name.clone())),
                }
            }
        };
        let host = match host.unwrap_or_default() {
            "" => self.interface.address,
            "localhost" => Ipv4Addr::LOCALHOST,
            host => host.parse().with_context(|| format!("{host} is not an IPv4 address"))?,
        };
        Ok(SocketAddrV4::new(host, number.try_into()?))
    }

    async fn connect(&self, address: SocketAddrV4) -> Result<TcpStream> {
        self.interface.connect(address).await.map_err(|error| anyhow!("dial tcp {address}: connect: {}", error.kind()))
    }
}

/// Accepts every certificate, since the real kubelet's probes verify none either.
#[derive(Debug)]
struct AnyCertificate(&'static CryptoProvider);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
