//! `up`: creates a cluster, or starts whichever of its processes is not running.

use std::{fs, pin::pin, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::try_join_all;
use kube::Client;
use strum::VariantArray;
use tokio::time::{sleep, timeout};

use super::{disk, launch::Launcher, options::UpOptions, rollback::Rollback};
use crate::{
    cluster::{
        bundle::{Bundle, InstallOptions},
        control_plane::{
            binaries::Binaries,
            bootstrap::BootstrapCache,
            flags::Flags,
            go_runtime::MemoryLimit,
            orphans, pki,
            ports::{Claim, Ports},
            process::Program,
        },
        folder::{home::Home, lock::FolderLock, paths::ETCD_FOLDER, record::ClusterRecord, shape::Backend},
        local::Cluster,
        migration,
        objects::{
            create,
            essentials::{self, StillTerminating},
            etcd, health_check, identity, install_config, inventory, network, pools, settings,
            stock::{self, Expected},
            storage,
        },
        progress,
        snapshot::Archive,
        vms,
    },
    controllers::served,
    diagnose::journal,
    model::{Settings, domain::DEFAULT_MEMORY_MIB, settings::Pace},
    system::durable,
};

/// How long `up` waits for an interrupted journal to be resumed. The emulator tries to resume it every second.
const JOURNAL_TIMEOUT: Duration = Duration::from_secs(3);

/// A cluster that does not exist yet, locked so that no other command can create it.
pub struct Reservation<'a> {
    cluster: &'a Cluster,
    lock: FolderLock,
}

impl Reservation<'_> {
    /// Creates and starts the cluster whose folder this value has locked, as [`Cluster::up`] does.
    pub async fn up(self, options: &UpOptions, interrupt: impl Future<Output = ()>) -> Result<()> {
        self.cluster.up_locked(self.lock, options, interrupt, OnFailure::Undo).await
    }

    /// Like [`Self::up`], but a failure leaves the cluster running as far as it got, for the caller to examine and
    /// remove.
    pub async fn up_or_leave(self, options: &UpOptions, interrupt: impl Future<Output = ()>) -> Result<()> {
        self.cluster.up_locked(self.lock, options, interrupt, OnFailure::Leave).await
    }
}

#[derive(Clone, Copy, PartialEq)]
enum OnFailure {
    Undo,
    Leave,
}

impl Cluster {
    /// Reserves the cluster's name by locking its folder. Fails if the cluster exists, or another command is creating
    /// it.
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
        self.up_locked(lock, options, interrupt, OnFailure::Undo).await
    }

    async fn up_locked(
        &self,
        _lock: FolderLock,
        options: &UpOptions,
        interrupt: impl Future<Output = ()>,
        on_failure: OnFailure,
    ) -> Result<()> {
        orphans::kill_unreachable(&self.folder).await?;
        let is_new = !(self.has_lost_its_record() || self.exists() && self.record()?.installed);
        if !is_new {
            ensure!(
                options.from_snapshot.is_none(),
                "cluster {} exists, and --from-snapshot starts a new one; choose another --name, or remove it with `{}`",
                self.name,
                self.command_line("down")
            );
            self.ensure_nothing_is_lost()?;
            disk::ensure_free(&self.folder, disk::RUNNING_CLUSTER)?;
        }
        let mut rollback = Rollback::begin(self);

        let work = async {
            match &options.from_snapshot {
                Some(file) => self.create_from(&Archive::open(file)?, &mut rollback, options).await,
                None if is_new => self.create(options).await,
                None => self.resume_until_stable(&mut rollback, options).await,
            }
        };
        let error = tokio::select! {
            result = work => match result {
                Ok(()) => return Ok(()),
                // An essential CRD or namespace is still being deleted. The cluster is left running, so that the
                // deletion can go on and the user can remove whatever blocks it.
                Err(error) if error.is::<StillTerminating>() => bail!(
                    "{error}. The cluster is running: `{}` shows what is waiting; then run `{}` again",
                    self.command_line("status"),
                    self.command_line("up")
                ),
                // If the disk has filled up meanwhile, that is reported in place of `error`, since it is the likely
                // cause.
                Err(error) => disk::ensure_free(&self.folder, disk::RUNNING_CLUSTER).err().unwrap_or(error),
            },
            () = interrupt => match on_failure {
                OnFailure::Undo => anyhow!("interrupted; what this command had started is stopped"),
                OnFailure::Leave => anyhow!("interrupted during the set-up"),
            },
        };
        if on_failure == OnFailure::Leave {
            return Err(error);
        }
        let undone = if is_new { self.remove().await } else { rollback.undo().await };
        if let Err(error) = undone {
            progress::note(&format!("warning: {error:#}"));
        }
        Err(error)
    }

    async fn create(&self, options: &UpOptions) -> Result<()> {
        let shape = options.shape.complete()?;
        let openshift = Binaries::openshift_of(options.bin_dir.as_deref(), options.openshift).await?;
        self.empty_folder().await?;
        let vm_folder = self.next_vm_folder(options.libvirt_uri.as_deref())?;
        if shape.backend == Backend::Libvirt {
            vms::ensure_image_fits(openshift)?;
            vms::prepare(&vm_folder, shape.workers.into(), DEFAULT_MEMORY_MIB).await?;
        }
        let binaries = Binaries::obtain(options.bin_dir.as_deref(), openshift).await?;
        options.flags.ensure_understood(&binaries).await?;
        let memory_limit = MemoryLimit::for_hosts(shape.hosts());
        let flags = options.flags.applied_to(&Flags { memory_limit, ..Flags::default() });

        let (ports, _claim) = self.choose_ports()?;
        let mut record = ClusterRecord::new(shape, openshift, ports, options.bin_dir.clone(), flags.clone());
        record.save(&self.folder)?;
        vm_folder.save()?;
        pki::create(&self.folder, &self.name, &ports.api_url()).context("cannot create the certificates")?;

        let cache = BootstrapCache::of(&self.folder, &binaries, openshift, &flags);
        let launcher = Launcher::new(self, binaries, ports, flags);
        let client = launcher.api_server(cache).await?;
        let wanted = options.settings.applied_to(launcher.default_settings());
        // The first Machines are provisioned without the simulated hardware's delays, whatever `--pace` says, since
        // nobody wants `up` to take as long as real servers do.
        let instant = Settings { pace: Pace::Instant, delays: [].into(), ..wanted.clone() };

        let first_objects = async {
            let _step = progress::step("Creating the first objects");
            let release = openshift.first_release();
            tokio::try_join!(
                settings::write(&client, &instant),
                identity::create_missing(&client, &self.name, ports.api_url(), &release),
                identity::create_own_operators(&client, &release),
                network::create_all(&client, ports.api),
                install_config::create_missing(&client, &self.name, shape),
                etcd::create_missing(&client, shape.masters, &release),
                pools::create_missing(&client),
                pools::create_policy(&client),
                stock::create_missing(&client, Expected::None),
            )?;
            health_check::create_default(&client).await?;
            // The hosts and the masters' Machines are created before the emulator starts, so that it never sees a
            // master without its host.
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
        // The emulator's controllers that `--disable` names are turned off only now, because setting up the cluster
        // needs them. The user's own controllers then take over a complete cluster.
        launcher.emulator_without(&options.disabled, &mut record).await?;
        // The cluster itself is complete now, so `installed` is set in its record before the user's own objects are
        // added. If adding them fails and the cluster is kept, a later `up` must not create the cluster afresh.
        self.mark_as_installed(&mut record)?;
        launcher.supervise(Program::Emulator, self.add_the_users_own(&client, options, &mut record)).await?;
        record.save(&self.folder)
    }

    /// Creates a cluster from an exported snapshot. The new cluster is set up as if a restore of that snapshot had been
    /// interrupted, and is then resumed, which finishes the restore.
    async fn create_from(&self, archive: &Archive, rollback: &mut Rollback<'_>, options: &UpOptions) -> Result<()> {
        let (rebound, images): (Vec<_>, _) = options.images.iter().cloned().partition(|it| archive.binds(&it.image));
        archive.ensure_programs_exist(&rebound)?;
        let openshift = archive.record().openshift;
        ensure!(options.openshift.is_none_or(|it| it == openshift), "the snapshot is of OpenShift {openshift}");
        Binaries::openshift_of(options.bin_dir.as_deref(), Some(openshift)).await?;
        self.empty_folder().await?;
        let binaries = Binaries::obtain(options.bin_dir.as_deref(), openshift).await?;
        let (ports, _claim) = self.choose_ports()?;
        let mut record = archive.record().of_copy(ports, options.bin_dir.clone());
        record.flags = options.flags.applied_to(&record.flags);
        record.save(&self.folder)?;
        self.unpack_snapshot(archive, ports, &rebound).await?;

        let launcher = Launcher::new(self, binaries, ports, record.flags.clone());
        launcher.etcd().await?;
        launcher.supervise(Program::Etcd, self.fill_store(archive.name())).await?;
        self.resume(record, rollback, &UpOptions { images, ..options.clone() }).await?;
        self.mark_as_installed(&mut self.record()?)
    }

    /// Removes what an earlier, unfinished `up` has left, and makes sure that the disk has room for a new cluster.
    async fn empty_folder(&self) -> Result<()> {
        self.clear().await?;
        ensure!(
            fs::read_dir(&self.folder)?.next().is_none(),
            "{} holds files that are not a cluster's; move them, or choose another --name",
            self.folder.display()
        );
        disk::ensure_free(&self.folder, disk::NEW_CLUSTER)
    }

    fn choose_ports(&self) -> Result<(Ports, Claim)> {
        let others = Home::of(self).clusters()?;
        let reserved: Vec<_> = others.iter().filter_map(|other| Some(other.record().ok()?.ports)).collect();
        Ports::choose(&reserved)
    }

    fn mark_as_installed(&self, record: &mut ClusterRecord) -> Result<()> {
        durable::sync_path(&self.folder.join(ETCD_FOLDER)).context("cannot write the cluster's folder to the disk")?;
        record.installed = true;
        record.save(&self.folder)
    }

    /// Calls `resume`, which starts only the programs that are not running. If a program that seemed to be running has
    /// ended meanwhile, `resume` is called again to start that program too.
    async fn resume_until_stable(&self, rollback: &mut Rollback<'_>, options: &UpOptions) -> Result<()> {
        self.adopt_programs_of_unfinished_restore().await?;
        loop {
            let result = self.resume(self.record()?, rollback, options).await;
            if !rollback.forget_ended() {
                return result;
            }
        }
    }

    /// Starts an existing cluster. It does not wait for Machines or apply earlier manifests again, because the user may
    /// have changed them since.
    async fn resume(&self, mut record: ClusterRecord, rollback: &mut Rollback<'_>, options: &UpOptions) -> Result<()> {
        if let Some((flag, has)) = options.shape.contradiction(record.shape) {
            bail!(
                "cluster {} was created with {flag} {has}, and keeps its shape. Grow it with `oc scale` and `{}`, \
                 start afresh after `{}`, or choose another --name",
                self.name,
                self.command_line("host add"),
                self.command_line("down"),
            );
        }
        ensure!(
            options.openshift.is_none_or(|asked| asked == record.openshift),
            "cluster {} runs OpenShift {}. Upgrade it with `oc adm upgrade`, start afresh after `{}`, or choose \
             another --name",
            self.name,
            record.openshift,
            self.command_line("down"),
        );
        let vm_folder = self.next_vm_folder(options.libvirt_uri.as_deref())?;
        if record.shape.backend == Backend::Libvirt || !self.vms()?.is_empty() {
            vms::prepare(&vm_folder, 0, 0).await?;
        }
        vm_folder.save()?;
        record.bin_dir = options.bin_dir.clone().or(record.bin_dir);
        Binaries::openshift_of(record.bin_dir.as_deref(), Some(record.openshift)).await?;
        let ports = record.ports;
        let _claim = ports.claim();
        pki::restore_user_kubeconfig(&self.folder, &self.name, &ports.api_url())?;

        let binaries = record.binaries().await?;
        options.flags.ensure_understood(&binaries).await?;
        let flags = options.flags.applied_to(&record.flags);
        let is_outdated = record.is_outdated();
        if is_outdated {
            // All programs are restarted, since those that an earlier release started still have that release's
            // arguments. With those arguments etcd does not sync its writes, so the file system is synced here too.
            rollback.end_for_restart(Program::VARIANTS).await?;
            durable::sync_file_system(&self.folder).context("cannot write the cluster's files to the disk")?;
        }
        rollback.end_for_trial(&record.flags.outdated_by(&flags)).await?;

        let launcher = Launcher::new(self, binaries, ports, flags);
        self.finish_restore(&launcher).await?;
        let client = launcher.control_plane().await?;
        if record.flags.controller_manager_args != launcher.flags.controller_manager_args {
            launcher.prove_controller_manager(&client).await?;
        }
        if record.flags != launcher.flags {
            // The flags are saved only now, so that the cluster does not remember arguments with which it cannot start.
            record.flags.clone_from(&launcher.flags);
            record.save(&self.folder)?;
        }
        rollback.accept_trial();
        if is_outdated {
            let migrated = launcher.supervise(Program::KubeApiserver, migration::objects::begin(&client)).await;
            migrated.context("cannot migrate the objects of an earlier release")?;
        }
        let deleted = launcher.supervise(Program::KubeScheduler, essentials::deleted(&client)).await?;
        if deleted.iter().any(|it| it.is_terminating) {
            // The settings are written early, so that a new deletion deadline also applies to the Machines in a
            // terminating namespace or CRD. If this write fails, the second write below reports the error.
            let _ = options.settings.write(&client, launcher.default_settings()).await;
            launcher.emulator().await?;
            launcher.supervise(Program::Emulator, essentials::until_none_is_terminating(&client)).await?;
        }
        let prepare = async {
            essentials::restore(&client, &self.name, &record).await?;
            migration::inventories::migrate(&client).await.context("cannot migrate the installed bundles")?;
            options.settings.write(&client, launcher.default_settings()).await
        };
        launcher.supervise(Program::KubeScheduler, prepare).await?;
        self.raise_memory_limit(&client, &mut record, 0).await?;
        launcher.emulator_without(&options.disabled, &mut record).await?;
        if is_outdated {
            launcher.supervise(Program::Emulator, migration::objects::finish(&client)).await?;
            record.mark_as_migrated();
            record.save(&self.folder)?;
        }
        self.wait_for_journal().await;
        launcher.supervise(Program::Emulator, self.add_the_users_own(&client, options, &mut record)).await?;
        record.save(&self.folder)
    }

    /// Adds the storage, images, bundles and manifests that the user asked for. Bundles come before manifests, which
    /// may subscribe to them or hold objects of the kinds that the bundles define.
    async fn add_the_users_own(&self, client: &Client, options: &UpOptions, record: &mut ClusterRecord) -> Result<()> {
        if !record.disabled.contains(served::PROJECTS.name) {
            stock::until_projects_are_served(client).await;
        }
        if record.flags.storage {
            storage::create_missing(client).await?;
        }
        self.bind_images(&options.images).await?;
        if !options.catalog.is_empty() {
            self.offer(&try_join_all(options.catalog.iter().map(Bundle::load)).await?).await?;
        }
        for source in &options.bundles {
            let install = InstallOptions { missing_kinds: options.missing_kinds, ..InstallOptions::default() };
            self.install(&Bundle::load(source).await?, &install).await?;
        }
        options.manifests.apply(client, options.missing_kinds).await?;
        record.applied.extend(options.manifests.sources.iter().cloned());
        Ok(())
    }

    /// If the emulator has had to stop writing its journal, as on a full disk, waits briefly until it writes again.
    /// What the user does after `up` then appears in the journal.
    async fn wait_for_journal(&self) {
        let resumed = async {
            while journal::is_interrupted(&self.journal()) {
                sleep(Duration::from_millis(50)).await;
            }
        };
        let _ = timeout(JOURNAL_TIMEOUT, resumed).await;
        if let Some(problem) = self.journal_problem() {
            progress::note(&format!("warning: {problem}"));
        }
    }
}
