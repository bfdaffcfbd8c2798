//! `up`: creates a cluster, or starts whichever of its processes is not running.

use std::{collections::BTreeSet, fs, path::PathBuf, pin::pin, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::Client;
use strum::VariantArray;
use tokio::time::{sleep, timeout};

use super::{
    binaries::Binaries,
    bindings::BindRequest,
    bootstrap::BootstrapCache,
    bundle::{Bundle, BundleSource, InstallOptions},
    disk,
    flags::FlagsChange,
    home::Home,
    launch::Launcher,
    local::Cluster,
    lock::FolderLock,
    manifests::{Manifests, MissingKinds},
    objects::{
        create,
        essentials::{self, StillTerminating},
        etcd, health_check, identity, inventory, network, platform, pools, settings, stock, storage,
    },
    orphans, pki,
    ports::Ports,
    process::Program,
    progress,
    record::Record,
    shape::{Backend, ShapeRequest},
    vms,
};
use crate::{
    api::{
        Settings,
        domain::DEFAULT_MEMORY_MIB,
        duration::Limit,
        settings::{Pace, Step},
    },
    audit::journal,
    server::projects,
};

/// How long `up` gives an interrupted journal, which the emulator tries to resume every second.
const JOURNAL_PATIENCE: Duration = Duration::from_secs(3);

/// What the user asked of `up`. What they left out stays as it is, or gets its default.
#[derive(Clone, Debug, Default)]
pub struct UpOptions {
    pub shape: ShapeRequest,
    pub settings: SettingsChange,
    pub flags: FlagsChange,
    pub disabled: Option<BTreeSet<String>>,
    pub images: Vec<BindRequest>,
    pub manifests: Manifests,
    pub missing_kinds: MissingKinds,
    pub bundles: Vec<BundleSource>,
    pub bin_dir: Option<PathBuf>,
    pub libvirt_uri: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct SettingsChange {
    pub pace: Option<Pace>,
    pub delays: Vec<(Step, Duration)>,
    pub seed: Option<u64>,
    pub deletion_deadline: Option<Limit>,
}

impl SettingsChange {
    fn applied_to(&self, old: Settings) -> Settings {
        Settings {
            pace: self.pace.unwrap_or(old.pace),
            delays: old.delays.into_iter().chain(self.delays.iter().copied()).collect(),
            seed: self.seed.unwrap_or(old.seed),
            deletion_deadline: self.deletion_deadline.unwrap_or(old.deletion_deadline),
            ..old
        }
    }

    /// Changes the cluster's settings, which begin as `default` if it has lost them.
    async fn write(&self, client: &Client, default: Settings) -> Result<()> {
        let old = settings::read(client).await?;
        let Settings { is_strict, has_storage, .. } = default;
        let new = Settings { is_strict, has_storage, ..self.applied_to(old.clone().unwrap_or(default)) };
        if old.as_ref() == Some(&new) { Ok(()) } else { settings::write(client, &new).await }
    }
}

/// A cluster that does not exist yet, locked so that no other command can create it.
pub struct Reservation<'a> {
    cluster: &'a Cluster,
    lock: FolderLock,
}

impl Reservation<'_> {
    /// As [`Cluster::up`].
    pub async fn up(self, options: &UpOptions, interrupt: impl Future<Output = ()>) -> Result<()> {
        self.cluster.up_locked(self.lock, options, interrupt).await
    }
}

impl Cluster {
    /// Fails if the cluster exists, or another command is creating it.
    pub fn reserve(&self) -> Result<Reservation<'_>> {
        let lock = FolderLock::try_acquire(&self.folder);
        match lock.with_context(|| format!("cannot use {}", self.folder.display()))? {
            Some(lock) if !self.exists() => Ok(Reservation { cluster: self, lock }),
            _ => bail!(
                "cluster {} exists already; choose another --name, or remove it with `{}`",
                self.name,
                self.command_line("down")
            ),
        }
    }

    /// Brings the cluster up. If that fails, or `interrupt` comes first, things are left as they were found.
    pub async fn up(&self, options: &UpOptions, interrupt: impl Future<Output = ()>) -> Result<()> {
        let mut interrupt = pin!(interrupt);
        let lock = tokio::select! {
            lock = self.lock() => lock?,
            () = &mut interrupt => bail!("interrupted"),
        };
        self.up_locked(lock, options, interrupt).await
    }

    async fn up_locked(
        &self,
        _lock: FolderLock,
        options: &UpOptions,
        interrupt: impl Future<Output = ()>,
    ) -> Result<()> {
        orphans::kill_unreachable(&self.folder).await?;
        let is_new = !(self.has_lost_its_record() || self.exists() && self.record()?.installed);
        if !is_new {
            self.ensure_nothing_is_lost()?;
            disk::ensure_free(&self.folder, disk::RUNNING_CLUSTER)?;
        }
        let mut found: Vec<_> = Program::VARIANTS.iter().copied().filter(|p| self.process(*p).is_running()).collect();

        let work = async {
            if is_new { self.create(options).await } else { self.resume_until_stable(&mut found, options).await }
        };
        let error = tokio::select! {
            result = work => match result {
                Ok(()) => return Ok(()),
                // The deletion can go on, and the user can release it, only while the cluster runs.
                Err(error) if error.is::<StillTerminating>() => bail!(
                    "{error}. The cluster is running: `{}` shows what is waiting; then run `{}` again",
                    self.command_line("status"),
                    self.command_line("up")
                ),
                // If the disk has filled up meanwhile, that is the cause of whatever went wrong.
                Err(error) => disk::ensure_free(&self.folder, disk::RUNNING_CLUSTER).err().unwrap_or(error),
            },
            () = interrupt => anyhow!("interrupted; what this command had started is stopped"),
        };
        let started: Vec<_> = Program::VARIANTS.iter().copied().filter(|p| !found.contains(p)).collect();
        let undone = if is_new { self.remove().await } else { self.stop_programs(&started).await };
        if let Err(error) = undone {
            progress::note(&format!("warning: {error:#}"));
        }
        Err(error)
    }

    async fn create(&self, options: &UpOptions) -> Result<()> {
        let shape = options.shape.complete()?;
        self.clear().await?;
        ensure!(
            fs::read_dir(&self.folder)?.next().is_none(),
            "{} holds files that are not a cluster's; move them, or choose another --name",
            self.folder.display()
        );
        disk::ensure_free(&self.folder, disk::NEW_CLUSTER)?;
        let vm_folder = self.next_vm_folder(options.libvirt_uri.as_deref())?;
        if shape.backend == Backend::Libvirt {
            vms::prepare(&vm_folder, shape.workers.into(), DEFAULT_MEMORY_MIB).await?;
        }
        let binaries = Binaries::obtain(options.bin_dir.as_deref()).await?;
        options.flags.ensure_understood(&binaries).await?;
        let flags = options.flags.applied_to(&Default::default());

        let others = Home::of(self).clusters()?;
        let reserved: Vec<_> = others.iter().filter_map(|other| Some(other.record().ok()?.ports)).collect();
        let (ports, _claim) = Ports::choose(&reserved)?;
        let mut record = Record::new(shape, ports, options.bin_dir.clone(), flags.clone());
        record.save(&self.folder)?;
        vm_folder.save()?;
        pki::create(&self.folder, &self.name, &ports.api_url()).context("cannot create the certificates")?;

        let cache = BootstrapCache::of(&self.folder, &binaries, &flags);
        let launcher = Launcher::new(self, binaries, ports, flags);
        let client = launcher.api_server(cache).await?;
        let wanted = options.settings.applied_to(launcher.default_settings());
        // A cluster comes installed: nobody wants to sit through its first Machines at the real pace.
        let instant = Settings { pace: Pace::Instant, delays: [].into(), ..wanted.clone() };

        let first_objects = async {
            let _step = progress::step("Creating the first objects");
            tokio::try_join!(
                settings::write(&client, &instant),
                identity::create_missing(&client, &self.name, ports.api_url()),
                network::create_all(&client, ports.api),
                platform::create_all(&client),
                etcd::create_all(&client, shape.masters, wanted.is_strict),
                pools::create_missing(&client),
                pools::create_policy(&client),
                stock::create_missing(&client, wanted.is_strict),
            )?;
            health_check::create_default(&client).await?;
            // Before the emulator runs, so that it never sees a master without its host.
            inventory::create_hosts_and_masters(&client, &self.name, shape, &instant).await
        };
        let machines = async {
            launcher.supervise(Program::KubeApiserver, first_objects).await?;
            launcher.emulator().await?;
            launcher.supervise(Program::Emulator, inventory::bring_up_machines(&client, &self.name, shape)).await
        };
        tokio::try_join!(machines, launcher.controller_manager(&client))?;

        let install = async {
            create::until_pods_are_admitted(&client, "default").await?;
            etcd::until_guarded(&client, shape.masters).await?;
            pools::until_updated(&client, shape).await?;
            settings::write(&client, &wanted).await
        };
        launcher.supervise(Program::Emulator, install).await?;
        // Only now, so that a stand-in for a controller takes over an installed cluster.
        launcher.emulator_without(&options.disabled, &mut record).await?;
        launcher.supervise(Program::Emulator, self.add_the_users_own(&client, options, &mut record)).await?;
        record.installed = true;
        record.save(&self.folder)
    }

    /// Resumes, and does so again if one of the programs that were `found` running has ended meanwhile:
    /// a process that has just been killed still counts as running until the kernel has closed its files.
    async fn resume_until_stable(&self, found: &mut Vec<Program>, options: &UpOptions) -> Result<()> {
        loop {
            let result = self.resume(self.record()?, options).await;
            let before = found.len();
            found.retain(|program| self.process(*program).is_running());
            if found.len() == before {
                return result;
            }
        }
    }

    /// Does not wait for Machines or apply earlier manifests again, because the user may have changed them since.
    async fn resume(&self, mut record: Record, options: &UpOptions) -> Result<()> {
        if let Some((flag, has)) = options.shape.contradiction(record.shape) {
            bail!(
                "cluster {} was created with {flag} {has}, and keeps its shape. Grow it with `oc scale` and `{}`, \
                 start afresh after `{}`, or choose another --name",
                self.name,
                self.command_line("host add"),
                self.command_line("down"),
            );
        }
        let vm_folder = self.next_vm_folder(options.libvirt_uri.as_deref())?;
        if record.shape.backend == Backend::Libvirt || !self.vms()?.is_empty() {
            vms::prepare(&vm_folder, 0, 0).await?;
        }
        vm_folder.save()?;
        record.bin_dir = options.bin_dir.clone().or(record.bin_dir);
        let ports = record.ports;
        let _claim = ports.claim();
        pki::restore_user_kubeconfig(&self.folder, &self.name, &ports.api_url())?;

        let binaries = Binaries::obtain(record.bin_dir.as_deref()).await?;
        options.flags.ensure_understood(&binaries).await?;
        let flags = options.flags.applied_to(&record.flags);
        for program in record.flags.outdated_by(&flags) {
            // None of them has state, and the API server would wait for its watchers to leave.
            self.process(program).kill().await?;
        }

        let launcher = Launcher::new(self, binaries, ports, flags);
        let client = launcher.control_plane().await?;
        if record.flags != launcher.flags {
            // Only now, so that the cluster does not remember arguments with which it cannot start.
            record.flags.clone_from(&launcher.flags);
            record.save(&self.folder)?;
        }
        let deleted = launcher.supervise(Program::KubeScheduler, essentials::deleted(&client)).await?;
        if deleted.iter().any(|it| it.is_terminating) {
            // A new deadline must apply to this deletion too. If the write fails, the one below reports that.
            let _ = options.settings.write(&client, launcher.default_settings()).await;
            launcher.emulator().await?;
            launcher.supervise(Program::Emulator, essentials::until_none_is_terminating(&client)).await?;
        }
        let prepare = async {
            essentials::restore(&client, &self.name, ports.api_url(), launcher.flags.strict).await?;
            etcd::follow(&client, record.shape.masters, launcher.flags.strict).await?;
            options.settings.write(&client, launcher.default_settings()).await
        };
        launcher.supervise(Program::KubeScheduler, prepare).await?;
        launcher.emulator_without(&options.disabled, &mut record).await?;
        self.wait_for_journal().await;
        launcher.supervise(Program::Emulator, self.add_the_users_own(&client, options, &mut record)).await?;
        record.save(&self.folder)
    }

    /// The bundles come before the manifests, which may hold objects of their kinds.
    async fn add_the_users_own(&self, client: &Client, options: &UpOptions, record: &mut Record) -> Result<()> {
        if !record.disabled.contains(projects::CONTROLLER) {
            stock::until_projects_are_served(client).await;
        }
        if record.flags.storage {
            storage::create_missing(client).await?;
        }
        self.bind_images(&options.images).await?;
        for source in &options.bundles {
            let install = InstallOptions { missing_kinds: options.missing_kinds, ..InstallOptions::default() };
            self.install(&Bundle::load(source).await?, &install).await?;
        }
        options.manifests.apply(client, options.missing_kinds).await?;
        record.applied.extend(options.manifests.sources.iter().cloned());
        Ok(())
    }

    /// So that what the user does after `up` is recorded, also when the disk was full a moment ago.
    async fn wait_for_journal(&self) {
        let resumed = async {
            while journal::is_interrupted(&self.journal()) {
                sleep(Duration::from_millis(50)).await;
            }
        };
        let _ = timeout(JOURNAL_PATIENCE, resumed).await;
        if let Some(problem) = self.journal_problem() {
            progress::note(&format!("warning: {problem}"));
        }
    }
}
