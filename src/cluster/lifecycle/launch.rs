//! Starting a cluster's programs in order, and noticing when one of them dies.

use std::{
    collections::BTreeSet,
    fs,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use futures::future::select_all;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Client;

use crate::{
    api::cert_manager::CERT_MANAGER_NAMESPACE,
    cluster::{
        connection::{
            client,
            wait::{self, until_api_server_passes},
        },
        control_plane::{
            binaries::Binaries,
            bootstrap::BootstrapCache,
            commands,
            flags::Flags,
            pki,
            ports::{self, Ports},
            process::Program,
        },
        folder::{paths, record::ClusterRecord},
        local::Cluster,
        objects::{crds, create},
        progress,
        serve::Serve,
    },
    controllers::descriptor::Disabled,
    model::{Settings, settings::SETTINGS_NAMESPACE},
    system::log,
};

/// How often simulated Nodes renew their Leases. The period is long to keep an idle cluster quiet, since renewals are
/// its only writes. No Node counts as lost in between, since the controller manager's `--node-monitor-grace-period` is
/// set far longer still.
const LEASE_PERIOD: Duration = Duration::from_mins(10);

/// Starts a cluster's programs, both for the first `up` and for later ones.
pub struct Launcher<'a> {
    pub cluster: &'a Cluster,
    pub binaries: Binaries,
    pub ports: Ports,
    pub flags: Flags,
    /// The programs that this launcher has started, or has found running.
    started: Mutex<BTreeSet<Program>>,
}

impl<'a> Launcher<'a> {
    pub fn new(cluster: &'a Cluster, binaries: Binaries, ports: Ports, flags: Flags) -> Self {
        Self { cluster, binaries, ports, flags, started: Mutex::default() }
    }

    pub fn default_settings(&self) -> Settings {
        Settings {
            has_storage: self.flags.storage,
            has_cert_manager: self.flags.cert_manager,
            lease_period: LEASE_PERIOD,
            bmc_endpoint: Some(ports::loopback(self.ports.https).to_string()),
            ..Settings::default()
        }
    }

    pub async fn control_plane(&self) -> Result<Client> {
        let client = self.api_server(None).await?;
        self.controller_manager(&client).await.map(|()| client)
    }

    pub async fn etcd(&self) -> Result<()> {
        self.start_without(Program::Etcd, commands::ETCD_SOCKET)?;
        self.supervise(Program::Etcd, self.cluster.prove_store()).await
    }

    /// Starts etcd, the API server and the scheduler, and returns once objects can be written. `cache` is given only
    /// for a new cluster, and its entries are then copied into the empty etcd.
    pub async fn api_server(&self, cache: Option<BootstrapCache>) -> Result<Client> {
        let all_running = self.cluster.processes().all(|p| p.program == Program::Emulator || p.is_running());
        let _step = (!all_running).then(|| progress::step("Starting the control plane"));

        pki::create_missing_authorities(&self.cluster.folder, &self.cluster.name)?;

        // etcd starts first, because an API server that finds no etcd backs off for a second.
        self.etcd().await?;
        let is_restored = match &cache {
            Some(cache) => self.supervise(Program::Etcd, cache.restore()).await.context("cannot fill etcd")?,
            None => false,
        };

        self.start(Program::KubeApiserver)?;
        let client = client::connect(&self.cluster.folder.join(pki::EMULATOR_KUBECONFIG)).await?;
        let serving = async {
            if is_restored {
                // Readiness is checked without the two post-start hooks that create the default RBAC roles and priority
                // classes. Those objects have just been copied into etcd from the `BootstrapCache`, so each hook would
                // idle for a second only to find that they exist.
                let hooks = "exclude=poststarthook/rbac/bootstrap-roles&exclude=poststarthook/scheduling/bootstrap-system-priority-classes";
                return until_api_server_passes(&client, &format!("/readyz?{hooks}")).await;
            }
            // To save time, the CRDs are installed before the API server is ready. It accepts CRDs once the next two
            // checks pass, whereas full readiness also waits until it has created the default RBAC roles.
            until_api_server_passes(&client, "/readyz/poststarthook/crd-informer-synced").await?;
            until_api_server_passes(&client, "/readyz/etcd").await?;
            crds::install(&client).await?;
            until_api_server_passes(&client, "/readyz").await
        };
        self.supervise(Program::KubeApiserver, serving).await?;
        if let Some(cache) = cache.filter(|_| !is_restored) {
            // An error is ignored: without the cache, the next new cluster merely starts more slowly.
            let _ = cache.save().await;
        }
        if self.flags.cert_manager {
            self.supervise(Program::KubeApiserver, crds::install_cert_manager(&client)).await?;
            create::create_namespace(&client, CERT_MANAGER_NAMESPACE).await?;
        }
        self.start(Program::KubeScheduler).map(|()| client)
    }

    /// Starts the controller manager once the API server is ready. If started earlier, it would back off for a second.
    /// Call this after the CRDs are installed, because the garbage collector looks for new kinds only every 30 s.
    pub async fn controller_manager(&self, client: &Client) -> Result<()> {
        self.supervise(Program::KubeApiserver, until_api_server_passes(client, "/readyz")).await?;
        self.start(Program::KubeControllerManager)
    }

    /// Checks that the controller manager works. That it has started is not enough: a bad file in its arguments makes
    /// it fail only later, while it starts its controllers.
    pub async fn prove_controller_manager(&self, client: &Client) -> Result<()> {
        self.supervise(Program::KubeControllerManager, until_controller_manager_works(client)).await
    }

    pub async fn emulator(&self) -> Result<()> {
        self.start_without(Program::Emulator, paths::EMULATOR_READY_FILE)?;
        let ready = self.cluster.folder.join(paths::EMULATOR_READY_FILE);
        let has_started = wait::until("emulator has started", async || Ok(ready.metadata().map(drop)?));
        self.supervise(Program::Emulator, has_started).await
    }

    /// Starts the emulator. A running one is restarted if the set of disabled controllers changes.
    pub async fn emulator_without(&self, disabled: &Option<Disabled>, record: &mut ClusterRecord) -> Result<()> {
        if let Some(disabled) = disabled.as_ref().filter(|disabled| **disabled != record.disabled) {
            self.cluster.process(Program::Emulator).terminate().await?;
            record.disabled.clone_from(disabled);
            record.save(&self.cluster.folder)?;
        }
        self.emulator().await
    }

    /// Starts a program unless it is running. First it removes `file`, which the program creates as it starts and which
    /// its last run may have left behind.
    fn start_without(&self, program: Program, file: &str) -> Result<()> {
        if !self.cluster.process(program).is_running() {
            let _ = fs::remove_file(self.cluster.folder.join(file));
        }
        self.start(program)
    }

    /// Starts a program unless it is running, and does not wait for it.
    pub fn start(&self, program: Program) -> Result<()> {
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
            // An emulator that runs inside this process has no pid to send a signal to, so it stops when etcd ends.
            let (serve, etcd) = (Serve::in_folder(name.clone(), folder)?, self.cluster.process(Program::Etcd));
            return process.start_as_task(serve.until(async move { etcd.ended().await }));
        }
        self.cluster.start(program, commands::command(program, self.cluster, &self.binaries, self.ports, &self.flags)?)
    }

    /// Runs `work`, but fails if any of the started programs ends meanwhile. If `work` times out, the error quotes the
    /// log of the program `latest`, which may explain why.
    pub async fn supervise<T>(&self, latest: Program, work: impl Future<Output = Result<T>>) -> Result<T> {
        let started = self.started.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let started: Vec<_> = started.into_iter().map(|program| self.cluster.process(program)).collect();
        let result = tokio::select! {
            result = work => Some(result),
            _ = select_all(started.iter().map(|process| Box::pin(process.ended()))) => None,
        };
        if let Some(dead) = started.iter().find(|process| !process.is_running()) {
            let (program, last_lines) = (dead.program, log::tail(dead.log_file()));
            let damage = self.cluster.damage_shown_by(&last_lines).filter(|_| program == Program::Etcd);
            return Err(damage
                .unwrap_or_else(|| anyhow!("{program} has ended unexpectedly. The end of its log:\n{last_lines}")));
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

/// Waits until the controller manager works. It has no health port, so this deletes a service account and waits until
/// the account is recreated. That proves that all of its controllers have started, since none of them begins work until
/// they all have.
pub async fn until_controller_manager_works(client: &Client) -> Result<()> {
    create::create_namespace(client, SETTINGS_NAMESPACE).await?;
    create::delete::<ServiceAccount>(client, SETTINGS_NAMESPACE, "default").await?;
    create::until_pods_are_admitted(client, SETTINGS_NAMESPACE).await
}
