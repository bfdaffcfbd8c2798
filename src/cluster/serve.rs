//! Running the emulator against a cluster: one that `up` has created, or any that has the CRDs.

use std::{
    collections::BTreeSet,
    fs, future,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use k8s_openapi::api::{apps::v1::Deployment, authentication::v1::SelfSubjectReview};
use kube::{Api, Client, api::PostParams};
use tokio::sync::Notify;

use super::{
    bindings, client,
    commands::ETCD_SOCKET,
    election::Election,
    name::ClusterName,
    objects::{crds, identity, pools},
    paths::{EMULATOR_READY_FILE, JOURNAL_FILE},
    pki,
    ports::loopback,
    record::Record,
    vms,
};
use crate::{
    api::NAMESPACE,
    emulator::{self, Emulator, OwnCluster},
    runtime::{
        self, Runtime,
        network::{Endpoints, Network},
    },
    server::{
        self, Certificate, Server,
        admission::registration::{Address, Registration},
        egress::Egress,
        projects::registration::Registrar,
    },
};

pub struct Serve {
    pub name: ClusterName,
    /// None for the cluster that this process is a pod of.
    pub kubeconfig: Option<PathBuf>,
    pub taint_nodes: bool,
    pub elect: bool,
    pub https: SocketAddr,
    pub http: SocketAddr,
    /// None for a self-signed certificate.
    pub tls: Option<TlsFiles>,
    pub webhooks: Option<Address>,
    pub disabled: BTreeSet<String>,
    /// Only a cluster that `up` has created has a folder, and with it a journal, VMs and pods that really run.
    pub folder: Option<PathBuf>,
}

/// In PEM.
pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
    pub authority: Option<PathBuf>,
}

impl Serve {
    /// The emulator of the cluster that `up` has created in `folder`.
    pub fn in_folder(name: ClusterName, folder: &Path) -> Result<Self> {
        let Record { ports, disabled, .. } = Record::load(folder)?;
        Ok(Self {
            name,
            kubeconfig: Some(folder.join(pki::EMULATOR_KUBECONFIG)),
            taint_nodes: false,
            // The lock on its pid file already rules out a second one, and a restart need not wait for a Lease.
            elect: false,
            https: loopback(ports.https),
            http: loopback(ports.http),
            tls: Some(TlsFiles {
                cert: folder.join(pki::EMULATOR.cert),
                key: folder.join(pki::EMULATOR.key),
                authority: Some(folder.join(pki::AUTHORITY.cert)),
            }),
            webhooks: Some(Address::Url(ports.https_url().parse()?)),
            disabled,
            folder: Some(folder.to_owned()),
        })
    }

    /// All state is in the API server, so there is no work to finish when `stop` comes.
    pub async fn until(self, stop: impl Future<Output = ()>) -> Result<()> {
        let mut election = None;
        let result = tokio::select! {
            result = self.run(&mut election) => result,
            () = stop => Ok(()),
        };
        if let Some(election) = election {
            election.resign().await;
        }
        result
    }

    async fn run(self, election: &mut Option<Election>) -> Result<()> {
        let (client, api_url) = client::connect_or_in_cluster(self.kubeconfig.as_deref()).await?;
        ensure_servable(&client).await.with_context(|| format!("cannot serve the cluster at {api_url}"))?;
        let emulator = self.emulator(&client).await?;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), api = api_url, "starting");
        // For a cluster with a folder, `up` creates these.
        if self.folder.is_none() {
            tokio::try_join!(identity::create_missing(&client, &self.name, api_url), pools::create_missing(&client))?;
        }

        let ready = || match self.folder.as_ref().map(|folder| folder.join(EMULATOR_READY_FILE)) {
            Some(path) => fs::write(&path, "").with_context(|| format!("cannot write {}", path.display())),
            None => Ok(()),
        };
        if self.elect {
            *election = Some(Election::join(&client).await?);
        }
        let won = Notify::new();
        let campaign = async {
            let Some(election) = election else {
                won.notify_one();
                return future::pending().await;
            };
            election.until_won().await?;
            won.notify_one();
            Err(election.until_lost().await)
        };
        tokio::select! {
            result = emulator.run(won.notified(), ready) => result,
            result = campaign => result,
        }
    }

    async fn emulator(&self, client: &Client) -> Result<Emulator> {
        let certificate = match &self.tls {
            Some(files) => Certificate::read(&files.cert, &files.key)?,
            None => Certificate::self_signed(self.webhooks.as_ref().map(Address::host))?,
        };
        let config = server::Config { https: self.https, http: self.http, certificate: certificate.clone() };
        let server = Server::bind(config).await?;
        let endpoint = server.kubelet_endpoint();
        let webhooks = match self.webhooks.clone() {
            Some(address) => Some(Registration {
                address,
                port: endpoint.port(),
                authority: self.authority(certificate)?,
                own_user: own_user(client).await?,
            }),
            None => None,
        };
        let own_cluster = self.folder.as_deref().map(|folder| own_cluster(folder, client)).transpose()?;
        let runtime_started = own_cluster.as_ref().map(|_| Timestamp::now());
        Ok(Emulator {
            own_cluster,
            client: client.clone(),
            hypervisor: vms::hypervisor(self.folder.as_deref())?,
            options: emulator::Options {
                taint_nodes: self.taint_nodes,
                kubelet_endpoint: Some(endpoint),
                runtime_started,
            },
            disabled: self.disabled.clone(),
            server,
            webhooks,
            journal: self.folder.as_ref().map(|folder| folder.join(JOURNAL_FILE)),
        })
    }

    /// What the API server checks `certificate` against.
    fn authority(&self, certificate: Certificate) -> Result<Vec<u8>> {
        match self.tls.as_ref().map(|files| &files.authority) {
            Some(Some(path)) => fs::read(path).with_context(|| format!("cannot read {}", path.display())),
            Some(None) => bail!("the API server must be told who signed --tls-cert; add --tls-ca"),
            None => Ok(certificate.chain),
        }
    }
}

fn own_cluster(folder: &Path, client: &Client) -> Result<OwnCluster> {
    let (Record { ports, flags, .. }, tools) = (Record::load(folder)?, bindings::tools()?);
    let endpoints =
        Endpoints { api_server: loopback(ports.api), bmc: SocketAddrV4::new(Ipv4Addr::LOCALHOST, ports.https) };
    let network = Arc::new(Network::new(client.clone(), tools.clone(), endpoints));
    let runtime = Runtime::new(client.clone(), runtime::Folder::of_cluster(folder)?, tools, network);
    let (egress, service_authority) =
        (Egress::bind(folder, runtime.clone())?, Arc::new(pki::service_authority(folder)?));
    let projects = Registrar::new(client.clone(), folder, ETCD_SOCKET)?;
    Ok(OwnCluster { runtime, egress, service_authority, projects, is_strict: flags.strict, is_lean: flags.lean })
}

async fn own_user(client: &Client) -> Result<String> {
    let reviews = Api::<SelfSubjectReview>::all(client.clone());
    let review = reviews.create(&PostParams::default(), &SelfSubjectReview::default()).await;
    let status = review.context("cannot ask the API server who this user is")?.status;
    status.and_then(|status| status.user_info?.username).context("the API server does not name this user")
}

/// Only reads, so that a cluster which is refused stays untouched.
async fn ensure_servable(client: &Client) -> Result<()> {
    let deployments = Api::<Deployment>::namespaced(client.clone(), NAMESPACE);
    for name in ["machine-api-controllers", "machine-api-operator"] {
        ensure!(
            deployments.get_metadata_opt(name).await?.is_none(),
            "it has the real Machine API (Deployment {NAMESPACE}/{name}), and the emulator would fight it over \
             real hosts; name another cluster, or create one with `fauxmetal up`"
        );
    }
    let missing = crds::missing(client).await?;
    ensure!(
        missing.is_empty(),
        "it lacks the CRDs {}; install them with `fauxmetal crds | kubectl create -f -`",
        missing.join(", ")
    );
    Ok(())
}
