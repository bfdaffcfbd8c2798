//! Builds Kubernetes clients. Every client is built here, so that every request has a deadline.

use std::{env, fs, net::IpAddr, path::Path};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use itertools::Itertools;
use kube::{
    Client, Config,
    config::{AuthInfo, Kubeconfig},
};
use rustls::{
    NamedGroup,
    pki_types::{CertificateDer, pem::PemObject},
};

use super::deadline::Deadlines;

pub fn choose_crypto_provider() {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is the one provider that kube and rcgen use"
    )]
    let mut provider = rustls::crypto::ring::default_provider();
    // X25519 is preferred for key exchange. The provider's default, P-384, costs both sides several times as much CPU
    // time, which adds up because each watch has its own connection.
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    // reqwest does not choose a crypto provider by itself. Installing fails only if a provider is already installed.
    let _ = provider.install_default();
}

/// A client for the current context of a kubeconfig. Nothing is sent yet.
pub async fn connect(kubeconfig: &Path) -> Result<Client> {
    build(config(kubeconfig)?, Deadlines::from_env()?).with_context(|| unusable(kubeconfig))
}

/// Like [`connect`], but the client retries when the API server says that it is too busy, as a stock API server does
/// while its caches are cold. The CLI's commands use this.
pub async fn connect_patiently(kubeconfig: &Path) -> Result<Client> {
    let mut config = config(kubeconfig)?;
    config.default_retry = true;
    build(config, Deadlines::from_env()?).with_context(|| unusable(kubeconfig))
}

/// Like [`connect`], but the client signs in with this token, and not as the kubeconfig's user.
pub fn connect_with_token(kubeconfig: &Path, token: &str) -> Result<(Client, String)> {
    let mut config = config(kubeconfig)?;
    config.auth_info = AuthInfo { token: Some(token.into()), ..AuthInfo::default() };
    let url = url_of(&config);
    Ok((build(config, Deadlines::from_env()?).with_context(|| unusable(kubeconfig))?, url))
}

/// Returns a client and the URL of its API server. Without a kubeconfig it uses this pod's service account. It never
/// uses `~/.kube/config`, which may point to a production cluster.
pub async fn connect_or_in_cluster(kubeconfig: Option<&Path>) -> Result<(Client, String)> {
    if let Some(kubeconfig) = kubeconfig {
        return Ok((connect(kubeconfig).await?, api_url(kubeconfig).await?));
    }
    let mut config =
        Config::incluster().context("name a cluster with --kubeconfig, since this is not running in a pod")?;
    config.default_retry = false;
    let url = url_of(&config);
    Ok((build(config, Deadlines::from_env()?).context("cannot use this pod's service account")?, url))
}

/// The API server of a kubeconfig's current context.
pub async fn api_url(kubeconfig: &Path) -> Result<String> {
    Ok(url_of(&config(kubeconfig)?))
}

fn build(config: Config, deadlines: Deadlines) -> kube::Result<Client> {
    let server = url_of(&config);
    deadlines.client(config, &server)
}

fn url_of(config: &Config) -> String {
    config.cluster_url.to_string().trim_end_matches('/').to_owned()
}

fn config(kubeconfig: &Path) -> Result<Config> {
    let read = || of_current_context(&Kubeconfig::read_from(kubeconfig)?);
    read().with_context(|| unusable(kubeconfig))
}

/// Builds the configuration by hand, because kube's own loader fails on a `NO_PROXY` that kubectl accepts, and lets
/// `NO_PROXY` overrule a cluster's `proxy-url`.
fn of_current_context(file: &Kubeconfig) -> Result<Config> {
    let current = file.current_context.as_ref().context("it has no current-context")?;
    let context = file.contexts.iter().find(|it| it.name == *current).and_then(|it| it.context.as_ref());
    let context = context.with_context(|| format!("it has no context {current}"))?;
    let cluster = file.clusters.iter().find(|it| it.name == context.cluster).and_then(|it| it.cluster.as_ref());
    let cluster = cluster.with_context(|| format!("it has no cluster {}", context.cluster))?;
    let user = file.auth_infos.iter().find(|it| Some(&it.name) == context.user.as_ref());

    let mut config = Config::new(cluster.server.as_ref().context("its cluster has no server")?.parse()?);
    config.auth_info = user.and_then(|it| it.auth_info.clone()).unwrap_or_default();
    if let Some(exec) = config.auth_info.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(cluster.try_into()?);
    }
    let authority = match (&cluster.certificate_authority_data, &cluster.certificate_authority) {
        (Some(data), _) => Some(BASE64_STANDARD.decode(String::from_iter(data.split_whitespace()))?),
        (None, path) => {
            path.as_ref().map(|path| fs::read(path).with_context(|| format!("cannot read {path}"))).transpose()?
        }
    };
    let certificates = |pem: Vec<u8>| CertificateDer::pem_slice_iter(&pem).map_ok(|it| it.to_vec()).try_collect();
    config.root_cert = authority.map(certificates).transpose()?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    config.default_namespace = context.namespace.clone().unwrap_or(config.default_namespace);
    let proxy =
        cluster.proxy_url.clone().filter(|url| !url.is_empty()).or_else(|| proxy_from_environment(&config.cluster_url));
    config.proxy_url = proxy.map(|url| url.parse()).transpose().context("its proxy is no URL")?;
    // Retries are off, because 429 is the normal answer to a blocked eviction, and retrying that would hang for
    // minutes.
    config.default_retry = false;
    Ok(config)
}

fn proxy_from_environment(server: &Uri) -> Option<String> {
    let variable = |name: &str| {
        [name.to_owned(), name.to_lowercase()].iter().find_map(|it| env::var(it).ok().filter(|it| !it.is_empty()))
    };
    let proxy = variable("HTTPS_PROXY").filter(|_| !server.host().is_some_and(is_loopback))?;
    Matcher::builder().all(&proxy).no(variable("NO_PROXY").unwrap_or_default()).build().intercept(server).map(|_| proxy)
}

fn unusable(kubeconfig: &Path) -> String {
    format!("cannot use the kubeconfig {}", kubeconfig.display())
}

/// Whether a URL's host is a loopback address. Requests to such a host must bypass any proxy.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}
