//! `fauxmetal run`: runs the emulator alone, in the foreground, against an existing cluster.

use std::{
    env,
    io::{self, IsTerminal},
    net::SocketAddr,
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};
use url::Url;

use super::{disable::Disable, signals};
use crate::{
    api::meta::ObjectKey,
    cluster::{ClusterName, Origin, Serve, TlsFiles, control_plane::orphans},
    emulator::server::admission::registration::Address,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The cluster to serve [default: the one that this runs in, as a pod]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Do not taint stub Nodes, so that any pod may land on them
    #[arg(long)]
    no_taint: bool,
    /// Act at once, without waiting for the Lease that keeps two emulators apart
    #[arg(long)]
    no_leader_election: bool,
    /// Where to answer the API server and Redfish clients; port 0 takes any free one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:0")]
    https_address: SocketAddr,
    /// Where to serve the dashboard, /metrics, /healthz and /readyz; port 0 takes any free one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:0")]
    http_address: SocketAddr,
    /// The PEM certificate for HTTPS [default: a self-signed one]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The PEM certificate of the authority that signed --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_ca: Option<PathBuf>,
    /// Register the admission webhooks at this URL, which must lead the API server to --https-address
    #[arg(long, value_name = "URL", value_parser = parse_webhook_url)]
    webhook_url: Option<Url>,
    /// Register the admission webhooks, which the API server reaches through this Service, at the port of --https-address
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = parse_service, conflicts_with = "webhook_url")]
    webhook_service: Option<ObjectKey>,
    #[command(flatten)]
    disable: Disable,
    /// This flag is accepted only to refuse it with an explanation, since an existing cluster cannot bind images.
    #[arg(long, hide = true, value_parser = super::image::refuse_on_existing_cluster)]
    image: Option<std::convert::Infallible>,
    /// The folder of a cluster that `up` has created, whose record replaces all other flags
    #[arg(long, hide = true, conflicts_with = "kubeconfig")]
    cluster_folder: Option<PathBuf>,
}

pub async fn run(name: ClusterName, args: Args) -> Result<()> {
    let asked = env::var("RUST_LOG").ok().filter(|text| !text.is_empty()).and_then(|text| text.parse().ok());
    let log = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()))
        // With internal errors on, the logger would report a failed write to stderr by writing to stderr again, and
        // panic. A full disk would then end the emulator.
        .log_internal_errors(false);
    let filter = asked.unwrap_or_else(|| Targets::new().with_default(LevelFilter::INFO));
    tracing_subscriber::registry().with(log).with(filter).init();
    signals::survive_file_size_limit()?;
    let serve = match args.cluster_folder {
        Some(folder) => Serve::in_folder(name, &folder)?,
        None => Serve {
            name,
            kubeconfig: args.kubeconfig,
            taint_nodes: !args.no_taint,
            elect: !args.no_leader_election,
            https: args.https_address,
            http: args.http_address,
            tls: args.tls_cert.zip(args.tls_key).map(|(cert, key)| TlsFiles { cert, key, authority: args.tls_ca }),
            webhooks: args.webhook_url.map(Address::Url).or(args.webhook_service.map(Address::Service)),
            disabled: args.disable.controllers().unwrap_or_default(),
            origin: Origin::Elsewhere,
        },
    };
    let is_own_cluster = matches!(serve.origin, Origin::Up { .. });
    let served = serve.until(signals::interrupt()?);
    if !is_own_cluster {
        return served.await;
    }
    tokio::select! {
        result = served => result,
        result = orphans::kill_when_cluster_is_removed() => result,
    }
}

/// Parses a webhook's URL, and refuses the forms that the API server would refuse.
fn parse_webhook_url(text: &str) -> Result<Url> {
    let url = Url::parse(text)?;
    let is_plain = url.username().is_empty() && url.query().is_none() && url.fragment().is_none();
    ensure!(url.scheme() == "https" && is_plain, "write it as https://HOST:PORT");
    Ok(url)
}

fn parse_service(text: &str) -> Result<ObjectKey> {
    // The namespace and the name must each be a DNS label. `ClusterName` has the same rule, so its parser is reused.
    let label = |part: &str| Some(part.to_lowercase().parse::<ClusterName>().ok()?.to_string());
    let key = text.split_once('/').and_then(|(namespace, name)| Some(ObjectKey::new(label(namespace)?, label(name)?)));
    key.context("write it as NAMESPACE/NAME")
}
