//! What probes and lifecycle hooks do: run a command, or call the container by HTTP, TCP or gRPC.

use std::{
    net::{Ipv4Addr, SocketAddrV4},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use axum::body::{Body, Bytes};
use hyper_util::rt::{TokioExecutor, TokioIo};
use k8s_openapi::{
    api::core::v1::{Container, ExecAction, GRPCAction, HTTPGetAction, LifecycleHandler, Probe},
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

use super::{
    beside::beside,
    network::{Connection, Interface},
    process::{Execution, Process},
};

/// The real kubelet quotes at most this much of a command's output.
const OUTPUT_BYTES: u64 = 10 << 10;
const USER_AGENT: &str = "kube-probe/1.34";

/// A running container, as probes and hooks reach it.
pub struct RunningContainer<'a> {
    pub container: &'a Container,
    pub process: &'a Process,
    pub interface: &'a Interface,
}

impl RunningContainer<'_> {
    pub async fn probe(&self, probe: &Probe) -> Result<()> {
        let attempt = async {
            match probe {
                Probe { exec: Some(exec), .. } => self.run(exec).await,
                Probe { http_get: Some(get), .. } => self.get(get).await,
                Probe { grpc: Some(grpc), .. } => self.check_health(grpc).await,
                Probe { tcp_socket: Some(tcp), .. } => self.connect(tcp.host.as_deref(), &tcp.port).await.map(drop),
                _ => Ok(()),
            }
        };
        let limit = probe.timeout_seconds.unwrap_or(1).unsigned_abs();
        timeout(Duration::from_secs(limit.into()), attempt)
            .await
            .ok()
            .with_context(|| format!("timed out after {limit}s"))?
    }

    pub async fn run_hook(&self, hook: &LifecycleHandler) -> Result<()> {
        match hook {
            LifecycleHandler { exec: Some(exec), .. } => self.run(exec).await?,
            LifecycleHandler { http_get: Some(get), .. } => self.get(get).await?,
            LifecycleHandler { sleep: Some(it), .. } => sleep(Duration::from_secs(it.seconds.unsigned_abs())).await,
            _ => {}
        }
        Ok(())
    }

    async fn run(&self, exec: &ExecAction) -> Result<()> {
        let (output, writer) = std::io::pipe()?;
        let arguments = exec.command.as_deref().unwrap_or_default();
        let mut command = self.process.command(arguments, false)?;
        let started = command.stdout(writer.try_clone()?).stderr(writer).spawn();
        let mut execution = Execution(started.with_context(|| format!("cannot run {arguments:?}"))?);
        drop(command);

        let (mut output, mut said) = (tokio::net::unix::pipe::Receiver::from_owned_fd(output.into())?, Vec::new());
        let read = async {
            let _ = (&mut output).take(OUTPUT_BYTES).read_to_end(&mut said).await;
            let _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
        };
        // A process that the command has left in the background may keep the pipe open, so only the command's exit is
        // awaited.
        let status = beside(read, execution.0.wait()).await?;
        ensure!(
            status.success(),
            "{}",
            Some(String::from_utf8_lossy(&said).trim()).filter(|it| !it.is_empty()).unwrap_or(&status.to_string())
        );
        Ok(())
    }

    async fn get(&self, get: &HTTPGetAction) -> Result<()> {
        let stream = self.connect(get.host.as_deref(), &get.port).await?;
        let host = stream.peer_addr()?;
        let stream: Box<dyn Connection> = match get.scheme.as_deref() {
            Some("HTTPS") => {
                let provider = CryptoProvider::get_default().context("TLS is not set up")?;
                let config =
                    ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
                let config = config.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate(provider)));
                Box::new(
                    TlsConnector::from(Arc::new(config.with_no_client_auth()))
                        .connect(host.ip().into(), stream)
                        .await?,
                )
            }
            _ => Box::new(stream),
        };
        let path = format!("/{}", get.path.as_deref().unwrap_or_default().trim_start_matches('/'));
        let mut request = http::Request::get(path)
            .header("host", host.to_string())
            .header("user-agent", USER_AGENT)
            .body(Body::empty())?;
        for header in get.http_headers.iter().flatten() {
            request.headers_mut().insert(http::HeaderName::try_from(&header.name)?, header.value.parse()?);
        }
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let status = beside(connection, sender.send_request(request)).await?.status().as_u16();
        ensure!((200..400).contains(&status), "HTTP probe failed with statuscode: {status}");
        Ok(())
    }

    /// Makes the `Check` call of gRPC's health protocol. It is encoded by hand, since the request has only one string
    /// and the reply one number.
    async fn check_health(&self, grpc: &GRPCAction) -> Result<()> {
        const SERVING: &[u8] = &[0x08, 1];
        const FRAME_HEADER: usize = 5;
        let stream = self.connect(None, &IntOrString::Int(grpc.port)).await?;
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

    async fn connect(&self, host: Option<&str>, port: &IntOrString) -> Result<TcpStream> {
        let number = match port {
            IntOrString::Int(number) => *number,
            IntOrString::String(name) => {
                match self.container.ports.iter().flatten().find(|port| port.name.as_ref() == Some(name)) {
                    Some(port) => port.container_port,
                    None => bail!("the container has no port named {name:?}"),
                }
            }
        };
        let host = match host.unwrap_or_default() {
            "" => self.interface.address,
            "localhost" => Ipv4Addr::LOCALHOST,
            host => host.parse().with_context(|| format!("{host} is not an IPv4 address"))?,
        };
        let address = SocketAddrV4::new(host, number.try_into()?);
        self.interface.connect(address).await.with_context(|| format!("dial tcp {address}"))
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
