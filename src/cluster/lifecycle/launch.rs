//! Starting a cluster's programs in order, and noticing when one of them dies.

use std::{
    collections::BTreeSet,
    fs,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use futures::future::select_all;
use kube::Client;

use super::{
    binaries::Binaries,
    bootstrap::BootstrapCache,
    client, commands,
    flags::Flags,
    local::Cluster,
    log,
    objects::crds,
    paths, pki,
    ports::{self, Ports},
    process::Program,
    progress,
    record::Record,
    serve::Serve,
    wait,
};
use crate::api::Settings;

/// How often Nodes renew their leases: seldom, because an idle cluster writes nothing else.
/// The controller manager's grace period is far longer.
const LEASE_PERIOD: Duration = Duration::from_mins(10);

/// The steps that the first `up` and a later one share.
pub struct Launcher<'a> {
    pub cluster: &'a Cluster,
    pub binaries: Binaries,
    pub ports: Ports,
    pub flags: Flags,
    /// The programs that it has started, or found running.
    started: Mutex<BTreeSet<Program>>,
}

impl<'a> Launcher<'a> {
    pub fn new(cluster: &'a Cluster, binaries: Binaries, ports: Ports, flags: Flags) -> Self {
        Self { cluster, binaries, ports, flags, started: Mutex::default() }
    }

    pub fn default_settings(&self) -> Settings {
        Settings {
            is_strict: self.flags.strict,
            has_storage: self.flags.storage,
            lease_period: LEASE_PERIOD,
            bmc_endpoint: Some(ports::loopback(self.ports.https).to_string()),
            ..Settings::default()
        }
    }

    pub async fn control_plane(&self) -> Result<Client> {
        let client = self.api_server(None).await?;
        self.controller_manager(&client).await.map(|()| client)
    }

    /// Starts all of the control plane but the controller manager, and returns once objects can be written.
    /// `cache` is for a new cluster.
    pub async fn api_server(&self, cache: Option<BootstrapCache>) -> Result<Client> {
        let all_running = self.cluster.processes().all(|p| p.program == Program::Emulator || p.is_running());
        let _step = (!all_running).then(|| progress::step("Starting the control plane"));

        pki::create_missing_authorities(&self.cluster.folder, &self.cluster.name)?;

        // We wait for the socket, because an API server that finds none backs off for a second.
        self.start_until_it_creates(Program::Etcd, commands::ETCD_SOCKET).await?;
        let is_restored = match &cache {
            Some(cache) => self.supervise(Program::Etcd, cache.restore()).await.context("cannot fill etcd")?,
            None => false,
        };

        self.start(Program::KubeApiserver)?;
        let client = client::connect(&self.cluster.folder.join(pki::EMULATOR_KUBECONFIG)).await?;
        let serving = async {
            if is_restored {
                // These two idle for a second, only to find their objects there.
                let hooks = "exclude=poststarthook/rbac/bootstrap-roles&exclude=poststarthook/scheduling/bootstrap-system-priority-classes";
                return passes(&client, &format!("/readyz?{hooks}")).await;
            }
            // It accepts CRDs well before it is ready, because readiness also waits for its default RBAC roles.
            passes(&client, "/readyz/poststarthook/crd-informer-synced").await?;
            passes(&client, "/readyz/etcd").await?;
            crds::install(&client, self.flags.strict).await?;
            passes(&client, "/readyz").await
        };
        self.supervise(Program::KubeApiserver, serving).await?;
        if let Some(cache) = cache.filter(|_| !is_restored) {
            // A cache that cannot be written only costs the next cluster some time.
            let _ = cache.save().await;
        }
        self.start(Program::KubeScheduler).map(|()| client)
    }

    /// It comes after the CRDs, because its garbage collector looks for new kinds only every 30 s. And it would back off
    /// for a second from an API server that is not quite ready.
    pub async fn controller_manager(&self, client: &Client) -> Result<()> {
        self.supervise(Program::KubeApiserver, passes(client, "/readyz")).await?;
        self.start(Program::KubeControllerManager)
    }

    pub async fn emulator(&self) -> Result<()> {
        self.start_until_it_creates(Program::Emulator, paths::EMULATOR_READY_FILE).await
    }

    /// Starts the emulator. A running one is restarted if the set of disabled controllers changes.
    pub async fn emulator_without(&self, disabled: &Option<BTreeSet<String>>, record: &mut Record) -> Result<()> {
        if let Some(disabled) = disabled.as_ref().filter(|disabled| **disabled != record.disabled) {
            self.cluster.process(Program::Emulator).terminate().await?;
            record.disabled.clone_from(disabled);
            record.save(&self.cluster.folder)?;
        }
        self.emulator().await
    }

    async fn start_until_it_creates(&self, program: Program, file: &str) -> Result<()> {
        let file = self.cluster.folder.join(file);
        if !self.cluster.process(program).is_running() {
            // Left by its last run, if there was one.
            let _ = fs::remove_file(&file);
        }
        self.start(program)?;
        let what = format!("{program} has started");
        self.supervise(program, wait::until(&what, async || Ok(file.metadata().map(drop)?))).await
    }

    fn start(&self, program: Program) -> Result<()> {
        self.started.lock().unwrap_or_else(PoisonError::into_inner).insert(program);
        let process = self.cluster.process(program);
        if process.is_running() {
            return Ok(());
        }
        let listens_on: &[u16] = match program {
            Program::KubeApiserver => &[self.ports.api],
            Program::Emulator => &[self.ports.https, self.ports.http],
            Program::Etcd | Program::KubeControllerManager | Program::KubeScheduler => &[],
        };
        if let Some(port) = listens_on.iter().find(|port| !ports::is_free(**port)) {
            bail!(
                "another program listens on port {port}, which belongs to this cluster's {program}; \
                 end that program, or start afresh after `{}`",
                self.cluster.command_line("down")
            );
        }
        let Cluster { name, folder, is_embedded, .. } = self.cluster;
        if *is_embedded && program == Program::Emulator {
            // It has no pid to be signalled by, so it ends with etcd.
            let (serve, etcd) = (Serve::in_folder(name.clone(), folder)?, self.cluster.process(Program::Etcd));
            return process.start_as_task(serve.until(async move { etcd.ended().await }));
        }
        let command = commands::command(program, self.cluster, &self.binaries, self.ports, &self.flags)?;
        if *is_embedded { process.start_tied(command) } else { process.start(command) }
    }

    /// Does `work`, unless one of the programs that are started ends. If it times out, the log of `latest` may tell why.
    pub async fn supervise<T>(&self, latest: Program, work: impl Future<Output = Result<T>>) -> Result<T> {
        let started = self.started.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let started: Vec<_> = started.into_iter().map(|program| self.cluster.process(program)).collect();
        let result = tokio::select! {
            result = work => Some(result),
            _ = select_all(started.iter().map(|process| Box::pin(process.ended()))) => None,
        };
        if let Some(dead) = started.iter().find(|process| !process.is_running()) {
            bail!("{} has ended unexpectedly. The end of its log:\n{}", dead.program, log::tail(dead.log_file()));
        }
        result.context("a process ended unexpectedly")?.map_err(|error| match error.downcast::<wait::TimedOut>() {
            Ok(timed_out) => {
                anyhow!(
                    "{timed_out}\nThe end of the {latest} log:\n{}",
                    log::tail(self.cluster.process(latest).log_file())
                )
            }
            Err(other) => other,
        })
    }
}

async fn passes(client: &Client, probe: &str) -> Result<()> {
    let ask = async || Ok(client.request_text(http::Request::get(probe).body(Vec::new())?).await.map(drop)?);
    wait::until("the API server is ready", ask).await
}
