//! The public handle with which a Rust integration test starts, uses and checks a cluster.

use std::{
    fmt,
    path::{Path, PathBuf},
    thread,
};

use anyhow::{Context, anyhow};
use clap::ValueEnum;
use futures::FutureExt;
use itertools::Itertools;
use kube::Client;
use tokio::{
    runtime::Runtime,
    sync::{mpsc, oneshot},
    task::LocalSet,
};

use crate::{
    api::{
        FaultSpec,
        duration::{self, Limit},
    },
    backends::containers::beside,
    cluster::{
        self, ClusterName, Home, Manifests, UpOptions,
        bindings::BindRequest,
        bundle::BundleSource,
        check::{self, CheckOptions},
        connection::client,
        objects::faults,
        progress,
        snapshot::SnapshotName,
    },
    diagnose::check::RuleName,
    engine::Source,
    model::{openshift::OpenShift, settings::Pace},
};

/// A throw-away cluster, which is removed when this value is dropped.
///
/// The emulator runs inside this process, so nothing need be installed; the control plane is fetched on first use. Any
/// number of clusters run side by side. If this process is killed, their processes end with it.
///
/// ```no_run
/// use fauxmetal::{Cluster, api::{FaultSpec, FaultTarget, FaultType, TargetKind}};
///
/// # async fn test() -> Result<(), fauxmetal::Error> {
/// let cluster = Cluster::builder().workers(3).start().await?;
/// let client: kube::Client = cluster.client();
/// let target = FaultTarget::new(TargetKind::Node, "worker-0");
/// let fault = cluster.add_fault(FaultSpec::new(FaultType::KubeletDown, target)).await?;
/// // See what the code under test makes of that.
/// cluster.clear_fault(&fault).await?;
/// cluster.check().await
/// # }
/// ```
pub struct Cluster {
    local: cluster::Cluster,
    client: Client,
    thread: ClusterThread,
}

/// What a [`Cluster`] starts with. The defaults are those of `fauxmetal up`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ClusterBuilder {
    options: UpOptions,
    images: Vec<(String, Option<PathBuf>)>,
    catalog: Vec<PathBuf>,
    bundles: Vec<PathBuf>,
    apply: Vec<PathBuf>,
}

/// Why a [`Cluster`] could not do what was asked, or the report of a check that failed.
#[derive(thiserror::Error)]
#[error(transparent)]
pub struct Error(anyhow::Error);

impl ClusterBuilder {
    /// Sets the version of OpenShift, as `fauxmetal up --openshift` does.
    pub fn openshift(mut self, version: OpenShift) -> Self {
        self.options.openshift = Some(version);
        self
    }

    /// Sets the number of control-plane Machines.
    pub fn masters(mut self, count: u16) -> Self {
        self.options.shape.masters = Some(count);
        self
    }

    /// Sets the replicas of the MachineSet `worker`.
    pub fn workers(mut self, count: u16) -> Self {
        self.options.shape.workers = Some(count);
        self
    }

    /// Sets the number of hosts that no Machine has claimed yet.
    pub fn spare_hosts(mut self, count: u16) -> Self {
        self.options.shape.spare_hosts = Some(count);
        self
    }

    /// Sets the speed of the emulated hardware's operations, such as provisioning a host.
    pub fn pace(mut self, pace: Pace) -> Self {
        self.options.settings.pace = Some(pace);
        self
    }

    /// Sets how long a Machine's deletion may take before it is forced. With `None` it is never forced.
    pub fn deletion_deadline(mut self, deadline: Option<std::time::Duration>) -> Self {
        self.options.settings.deletion_deadline = Some(deadline.map_or(Limit::Never, Limit::After));
        self
    }

    /// Has [`Cluster::check`] fail on warnings too, as `fauxmetal up --strict` does.
    pub fn strict(mut self) -> Self {
        self.options.flags.strict = Some(true);
        self
    }

    /// Saves time and memory, as `fauxmetal up --lean` does.
    pub fn lean(mut self) -> Self {
        self.options.flags.lean = Some(true);
        self
    }

    /// Adds the CSI driver and its classes, as `fauxmetal up --storage` does.
    pub fn storage(mut self) -> Self {
        self.options.flags.storage = true;
        self
    }

    /// Adds cert-manager, as `fauxmetal up --cert-manager` does.
    pub fn cert_manager(mut self) -> Self {
        self.options.flags.cert_manager = true;
        self
    }

    /// Adds an OLM bundle to the catalog from which Subscriptions choose. `bundle` is a folder, an image or an archive.
    /// It can be called more than once.
    pub fn catalog(mut self, bundle: impl Into<PathBuf>) -> Self {
        self.catalog.push(bundle.into());
        self
    }

    /// Installs an operator from its OLM bundle: a folder, an image or an archive. It can be called more than once.
    pub fn install(mut self, bundle: impl Into<PathBuf>) -> Self {
        self.bundles.push(bundle.into());
        self
    }

    /// Makes containers with this image run as real processes, as `fauxmetal image bind IMAGE PATH` does. `path` is an
    /// executable on this machine, or an OCI or docker archive.
    pub fn image(mut self, image: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        self.images.push((image.into(), Some(path.into())));
        self
    }

    /// As [`Self::image`], but the image is pulled from its registry.
    pub fn pulled_image(mut self, image: impl Into<String>) -> Self {
        self.images.push((image.into(), None));
        self
    }

    /// Applies a YAML or JSON file, or all those below a folder. It can be called more than once.
    pub fn apply(mut self, path: impl Into<PathBuf>) -> Self {
        self.apply.push(path.into());
        self
    }

    /// Starts in the state that [`Cluster::export_snapshot`] or `fauxmetal snapshot save --output` has written to a
    /// file. The new cluster gets the snapshot's Machines and hosts, and keeps the snapshot, so that it can be restored
    /// later.
    pub fn from_snapshot(mut self, file: impl Into<PathBuf>) -> Self {
        self.options.from_snapshot = Some(file.into());
        self
    }

    /// Starts the cluster, and returns once every Machine is `Running`. It must be called within a tokio runtime.
    pub async fn start(self) -> Result<Cluster, Error> {
        let start = async {
            client::choose_crypto_provider();
            let images = self.images.iter().map(|(image, path)| BindRequest::new(image.parse()?, path.as_deref()));
            let options = UpOptions {
                images: images.try_collect()?,
                catalog: self.catalog.iter().map(|path| BundleSource::parse(path)).try_collect()?,
                bundles: self.bundles.iter().map(|path| BundleSource::parse(path)).try_collect()?,
                manifests: Manifests::read(&self.apply)?,
                ..self.options
            };
            let local = Home::from_env()?.cluster(ClusterName::random("test")).throwaway().embedded();
            let (thread, started) = ClusterThread::start(local.clone(), options)?;
            started.await.context("the cluster's thread has panicked")??;
            Ok(Cluster { client: local.client().await?, local, thread })
        };
        start.await.map_err(Error)
    }
}

impl Cluster {
    /// Starts a cluster of the default shape: 3 masters, 2 workers and 10 spare hosts.
    pub async fn start() -> Result<Self, Error> {
        Self::builder().start().await
    }

    /// Returns a builder, with which to choose the cluster's size, pace and other settings.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    /// The cluster's name, as `fauxmetal --name` takes it.
    pub fn name(&self) -> &str {
        self.local.name().as_str()
    }

    /// An administrator's client.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// An administrator's kubeconfig, for other programs.
    pub fn kubeconfig(&self) -> PathBuf {
        self.local.kubeconfig()
    }

    /// Injects a fault, and gives its name once it is in force.
    pub async fn add_fault(&self, fault: FaultSpec) -> Result<String, Error> {
        faults::inject(&self.client, fault).await.map_err(Error)
    }

    /// Ends the fault with this name, and returns once it is over. It is no error if the fault has already ended.
    pub async fn clear_fault(&self, name: &str) -> Result<(), Error> {
        let mut named = faults::read(&self.client).await.map_err(Error)?;
        named.retain(|fault| fault.metadata.name.as_deref() == Some(name));
        faults::end(&self.client, &named).await.map_err(Error)
    }

    /// Waits for the cluster's work in progress to end, and saves its state. This replaces a snapshot of the same name.
    pub async fn save_snapshot(&self, name: &str) -> Result<(), Error> {
        let save = async { self.local.save_snapshot(&name.parse()?, duration::parse(check::DEFAULT_SETTLE)?).await };
        save.await.map_err(Error)
    }

    /// Brings the cluster back to a saved state. Clients and their watches stay valid.
    pub async fn restore_snapshot(&self, name: &str) -> Result<(), Error> {
        async { self.thread.restore(name.parse()?).await }.await.map_err(Error)
    }

    /// The names of the cluster's snapshots, in alphabetical order.
    pub fn snapshots(&self) -> Result<Vec<String>, Error> {
        Ok(self.local.snapshots().map_err(Error)?.iter().map(|snapshot| snapshot.name.to_string()).collect())
    }

    /// Deletes a snapshot. Snapshots that are never deleted are removed with the cluster.
    pub async fn delete_snapshot(&self, name: &str) -> Result<(), Error> {
        async { self.local.delete_snapshot(&name.parse()?).await }.await.map_err(Error)
    }

    /// Writes a saved snapshot to a file for [`ClusterBuilder::from_snapshot`]. The file holds the cluster's Secrets
    /// and keys.
    pub fn export_snapshot(&self, name: &str, file: impl AsRef<Path>) -> Result<(), Error> {
        name.parse().and_then(|name| self.local.export_snapshot(&name, file.as_ref())).map_err(Error)
    }

    /// As `fauxmetal check`: waits for work in flight, and fails with the findings if the history breaks a rule.
    pub async fn check(&self) -> Result<(), Error> {
        self.check_allowing(&[]).await
    }

    /// As [`Self::check`], but the findings of these rules, such as `forced-deletion`, do not fail it.
    pub async fn check_allowing(&self, rules: &[&str]) -> Result<(), Error> {
        let parse = |rule: &&str| {
            let known = || RuleName::value_variants().iter().join(", ");
            RuleName::from_str(rule, true).map_err(|_| anyhow!("there is no rule {rule}; the rules are {}", known()))
        };
        let check = async {
            let allowed: Vec<_> = rules.iter().map(parse).try_collect()?;
            let settle = duration::parse(check::DEFAULT_SETTLE)?;
            let report = check::run(
                &Source::Cluster(self.client.clone()),
                Some(&self.local),
                CheckOptions { settle, allowed: &allowed, is_strict: false, is_since_restore: false },
            )
            .await?;
            if report.passed { Ok(()) } else { Err(anyhow!("{report}")) }
        };
        check.await.map_err(Error)
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// Prints the message and its causes, since `unwrap` and a test's `?` show an error through `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

/// The thread that runs a cluster. It has its own tokio runtime, so that the emulator keeps working while a test
/// blocks.
struct ClusterThread {
    running: Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>,
    restores: mpsc::UnboundedSender<(SnapshotName, oneshot::Sender<anyhow::Result<()>>)>,
}

impl ClusterThread {
    /// Starts the thread. The receiver that is returned with it tells whether the cluster has come up.
    fn start(
        cluster: cluster::Cluster,
        options: UpOptions,
    ) -> anyhow::Result<(Self, oneshot::Receiver<anyhow::Result<()>>)> {
        let ((report, started), (keep_running, dropped)) = (oneshot::channel(), oneshot::channel());
        let (restores, mut asked) = mpsc::unbounded_channel::<(_, oneshot::Sender<_>)>();
        let run_cluster = async move || {
            let dropped = dropped.map(drop).shared();
            let outcome = async { cluster.reserve()?.up(&options, dropped.clone()).await }.await;
            let is_up = outcome.is_ok();
            let _ = report.send(outcome);
            if is_up {
                let serve = async {
                    while let Some((name, answer)) = asked.recv().await {
                        let _ = answer.send(cluster.restore_snapshot(&name).await);
                    }
                };
                beside(serve, dropped).await;
                if let Err(error) = cluster.down().await {
                    progress::note(&format!("warning: cannot remove cluster {}: {error:#}", cluster.name()));
                }
            }
        };
        let runtime = Runtime::new().context("cannot start a runtime")?;
        let thread = thread::Builder::new().name("fauxmetal".to_owned()).stack_size(8 << 20);
        let thread =
            thread.spawn(move || LocalSet::new().block_on(&runtime, run_cluster())).context("cannot start a thread")?;
        Ok((Self { running: Some((keep_running, thread)), restores }, started))
    }

    /// Restores a snapshot on the cluster's own thread. A restore starts programs, and each of them ends when the
    /// thread that started it ends.
    async fn restore(&self, name: SnapshotName) -> anyhow::Result<()> {
        let (answer, answered) = oneshot::channel();
        // If the thread has ended, `answer` is dropped, and the next line reports that.
        let _ = self.restores.send((name, answer));
        answered.await.context("the cluster's thread has panicked")?
    }
}

impl Drop for ClusterThread {
    fn drop(&mut self) {
        if let Some((keep_running, thread)) = self.running.take() {
            drop(keep_running);
            // A panic of the thread is ignored: it has already been printed, and the cluster's processes have ended
            // with the thread.
            let _ = thread.join();
        }
    }
}
