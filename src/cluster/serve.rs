//! Runs the emulator against a cluster that `up` has created, or against any other cluster that has the CRDs.

use std::{
    fs, future,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    path::{self, Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use k8s_openapi::api::{apps::v1::Deployment, authentication::v1::SelfSubjectReview};
use kube::{Api, Client, api::PostParams};
use tokio::sync::Notify;

use super::{
    bindings,
    connection::client,
    control_plane::{
        commands::ETCD_SOCKET,
        issuer::CertificateIssuer,
        pki,
        ports::loopback,
        process::{Process, Program, limit_logs},
        static_token,
    },
    election::Election,
    folder::{
        name::ClusterName,
        paths::{EMULATOR_READY_FILE, JOURNAL_FILE, REQUESTS_FILE, RESTORING_FILE},
        record::ClusterRecord,
    },
    local::Cluster,
    objects::{crds, identity, pools},
    switching::ProgramSwitches,
    vms,
};
use crate::{
    api::NAMESPACE,
    backends::containers::{
        self, Runtime,
        network::{Endpoints, Network},
    },
    controllers::descriptor::{Abilities, ContainerRuntime, Disabled, Options},
    emulator::{
        Emulator, OwnCluster,
        control::Control,
        server::{
            self, Certificate, Server,
            admission::{
                Token,
                registration::{Address, Registration},
            },
            egress::Egress,
            projects::registration::Registrar,
            proxy::{self, Proxy},
        },
    },
    engine::Handle,
    model::openshift::OpenShift,
};

pub struct Serve {
    pub name: ClusterName,
    /// The cluster's kubeconfig, or `None` to use the cluster in which this process runs as a pod.
    pub kubeconfig: Option<PathBuf>,
    pub taint_nodes: bool,
    pub elect: bool,
    pub https: SocketAddr,
    pub http: SocketAddr,
    /// The certificate and key for HTTPS, or `None` for a self-signed certificate.
    pub tls: Option<TlsFiles>,
    pub webhooks: Option<Address>,
    pub disabled: Disabled,
    pub origin: Origin,
}

/// Who has created the cluster, which decides what the emulator can do in it.
pub enum Origin {
    /// `up` created the cluster. Its folder holds its keys, a journal, VMs and the files of pods that really run.
    Up { folder: PathBuf },
    /// Something else created the cluster. The emulator has only the rights of `deploy/rbac.yaml`, and keeps no files.
    Elsewhere,
}

impl Origin {
    fn folder(&self) -> Option<&Path> {
        match self {
            Self::Up { folder } => Some(folder),
            Self::Elsewhere => None,
        }
    }
}

/// The PEM files for the emulator's HTTPS server.
pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
    pub authority: Option<PathBuf>,
}

impl Serve {
    /// The emulator of the cluster that `up` has created in `folder`.
    pub fn in_folder(name: ClusterName, folder: &Path) -> Result<Self> {
        let ClusterRecord { ports, disabled, .. } = ClusterRecord::load(folder)?;
        Ok(Self {
            name,
            kubeconfig: Some(folder.join(pki::EMULATOR_KUBECONFIG)),
            taint_nodes: false,
            // No election is needed: the lock on the pid file already rules out a second emulator. This way a restart
            // need not wait for a Lease.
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
            origin: Origin::Up { folder: folder.to_owned() },
        })
    }

    /// Runs the emulator until `stop` completes. It needs no graceful shutdown, since all state is in the API server.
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
        let (client, api_url) = self.connect().await?;
        ensure_servable(&client).await.with_context(|| format!("cannot serve the cluster at {api_url}"))?;
        let switches = Arc::new(ProgramSwitches::default());
        let emulator = self.emulator(&client, switches.clone()).await?;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), api = api_url, "starting");
        // The objects that identify an OpenShift cluster, and the MachineConfigPools, are created here only if `up` did
        // not create the cluster, since `up` creates them itself.
        if let Origin::Elsewhere = self.origin {
            let release = OpenShift::default().first_release();
            let identity = identity::create_missing(&client, &self.name, api_url, &release);
            tokio::try_join!(identity, pools::create_missing(&client))?;
        }

        let ready = || match self.origin.folder().map(|folder| folder.join(EMULATOR_READY_FILE)) {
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
        let switching = async {
            let Some(folder) = self.origin.folder() else { return future::pending().await };
            let is_embedded = Process::new(folder, Program::Emulator).embedder().is_some();
            let (name, folder) = (self.name.clone(), path::absolute(folder)?);
            switches.serve(&Cluster { name, folder, is_embedded, is_throwaway: false }, &client).await
        };
        let limiting_logs = async {
            let Some(folder) = self.origin.folder() else { return future::pending().await };
            limit_logs(folder).await
        };
        tokio::select! {
            never = limiting_logs => match never {},
            Err(error) = switching => Err(error),
            result = emulator.run(won.notified(), ready) => result,
            result = campaign => result,
        }
    }

    /// Returns the emulator's client, and the URL of its API server.
    async fn connect(&self) -> Result<(Client, String)> {
        if let Some((folder, kubeconfig)) = self.origin.folder().zip(self.kubeconfig.as_deref())
            && let Some(token) = static_token::of_emulator(folder, &ClusterRecord::load(folder)?.flags)?
        {
            return client::connect_with_token(kubeconfig, &token);
        }
        client::connect_or_in_cluster(self.kubeconfig.as_deref()).await
    }

    async fn emulator(&self, client: &Client, switches: Arc<ProgramSwitches>) -> Result<Emulator> {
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
        let (cache, queries) = Handle::channel();
        let (own_cluster, options) = match &self.origin {
            Origin::Up { folder } => {
                let record = ClusterRecord::load(folder)?;
                let own_cluster = own_cluster(folder, &record, client, &cache, switches)?;
                let options = Options {
                    container_runtime: Some(ContainerRuntime { started: Timestamp::now() }),
                    service_authority: Arc::new(CertificateIssuer::of_cluster(folder)?),
                    ..Options::new(Abilities { has_cert_manager: record.flags.cert_manager, ..Abilities::OWN_CLUSTER })
                };
                (Some(own_cluster), options)
            }
            Origin::Elsewhere => {
                (None, Options::new(Abilities { has_callbacks: webhooks.is_some(), ..Abilities::ANY_CLUSTER }))
            }
        };
        Ok(Emulator {
            own_cluster,
            client: client.clone(),
            cache: (cache, queries),
            hypervisor: vms::hypervisor(self.origin.folder())?,
            options: Options {
                taint_nodes: self.taint_nodes,
                kubelet_endpoint: Some(endpoint),
                disabled: self.disabled.clone(),
                ..options
            },
            server,
            webhooks,
            journal: self.origin.folder().map(|folder| folder.join(JOURNAL_FILE)),
        })
    }

    /// Returns the CA certificate with which the API server verifies the emulator's `certificate`.
    fn authority(&self, certificate: Certificate) -> Result<Vec<u8>> {
        match self.tls.as_ref().map(|files| &files.authority) {
            Some(Some(path)) => fs::read(path).with_context(|| format!("cannot read {}", path.display())),
            Some(None) => bail!("the API server must be told who signed --tls-cert; add --tls-ca"),
            None => Ok(certificate.chain),
        }
    }
}

fn own_cluster(
    folder: &Path,
    ClusterRecord { ports, flags, .. }: &ClusterRecord,
    client: &Client,
    cache: &Handle,
    switches: Arc<ProgramSwitches>,
) -> Result<OwnCluster> {
    let tools = bindings::tools()?;
    let endpoints =
        Endpoints { api_server: loopback(ports.api), bmc: SocketAddrV4::new(Ipv4Addr::LOCALHOST, ports.https) };
    let network = Arc::new(Network::new(client.clone(), cache.clone(), tools, endpoints));
    let runtime = Runtime::new(client.clone(), containers::Folder::of_cluster(folder)?, network);
    let egress = Egress::bind(folder, runtime.clone())?;
    let [api_server, front_proxy] =
        [pki::API_SERVER, pki::FRONT_PROXY].map(|it| [it.cert, it.key].map(|file| folder.join(file)));
    let keys = proxy::KeyFiles { authority: folder.join(pki::AUTHORITY.cert), api_server, front_proxy };
    let proxy = Proxy::bind(folder, runtime.clone(), endpoints.api_server, keys, folder.join(REQUESTS_FILE))?;
    let projects = Registrar::new(client.clone(), folder, ETCD_SOCKET)?;
    let webhook_token = Token(pki::webhook_token(folder)?.into());
    let control = Control::bind(folder, folder.join(RESTORING_FILE).exists())?;
    Ok(OwnCluster { runtime, egress, control, proxy, projects, switches, webhook_token, is_lean: flags.lean })
}

async fn own_user(client: &Client) -> Result<String> {
    let reviews = Api::<SelfSubjectReview>::all(client.clone());
    let review = reviews.create(&PostParams::default(), &SelfSubjectReview::default()).await;
    let status = review.context("cannot ask the API server who this user is")?.status;
    status.and_then(|status| status.user_info?.username).context("the API server does not name this user")
}

/// Fails if the cluster has the real Machine API, or lacks the CRDs. This only reads, so that a cluster which is
/// refused stays untouched.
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
