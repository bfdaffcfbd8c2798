//! `snapshot restore`: writes a snapshot's objects straight into etcd, beneath an API server that keeps running.
//!
//! No controller may act on a cluster that is half restored, or on what it remembers of the time after the save.
//!
//! - The emulator is *held*, which means that its planners are stopped. It forgets everything but its cache, and goes
//!   on once that cache has caught up. Its containers are killed, and started anew.
//! - The controller manager and the scheduler are killed, and started anew. Pausing them would not do: they would go on
//!   with work that they had begun, such as emptying a namespace. The garbage collector also remembers which UIDs are
//!   gone, and the attach-detach controller remembers where each volume is.
//! - The API server's own controllers cannot be stopped, so etcd is compared with the snapshot again until no other
//!   program has written in between.
//!
//! A marker file with the snapshot's name exists from before the first change until after the last. Every step can be
//! repeated, so a command that finds the marker finishes the restore by doing it again.

use std::{fs, time::Duration};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::{
    clock,
    name::SnapshotName,
    rewrite::Rewriter,
    shelf::{DATA_FOLDER, Snapshot},
};
use crate::{
    backends::containers::Folder,
    cluster::{
        connection::wait::STALL_TIMEOUT,
        control_plane::{binaries::Binaries, process::Program},
        folder::{paths::RESTORING_FILE, record::ClusterRecord},
        lifecycle::launch::Launcher,
        local::Cluster,
        progress,
    },
    emulator::control::Remote,
    system::durable,
};

const RESTARTED: [Program; 2] = [Program::KubeControllerManager, Program::KubeScheduler];
const SHORTEST_PAUSE: Duration = Duration::from_millis(3);
/// The longest that a restore waits for the bound pods (those whose containers really run) to be ready again before it
/// starts the controller manager. If the controller manager saw them unready, it would take them out of their Services.
/// The wait is limited, since a pod may need the controller manager to become ready.
const HEAD_START: Duration = Duration::from_secs(15);

impl Cluster {
    /// Restores a snapshot. Returns once the cluster is as it was saved, and each container of a bound image that was
    /// ready is ready again or has ended. The journal gets an entry for the restore, followed by the restored state of
    /// every object.
    ///
    /// If the emulator runs inside this process, call this on the cluster's own thread, since the programs that the
    /// restore starts end with the calling thread.
    pub async fn restore_snapshot(&self, name: &SnapshotName) -> Result<()> {
        self.ensure_exists()?;
        let _lock = self.lock().await?;
        let (snapshot, mut record) = (self.open_snapshot(name)?, self.record()?);
        self.ensure_has_no_vms()?;
        self.ensure_running(Program::Etcd).and(self.ensure_running(Program::KubeApiserver))?;
        let is_restarted = self.adopt_programs(&mut record, &snapshot).await?;
        let launcher = Launcher::new(self, record.binaries().await?, record.ports, record.flags);
        if is_restarted {
            launcher.api_server(None).await?;
        }
        self.restore_with(&launcher, &snapshot).await
    }

    /// Copies the snapshot's OpenShift version and cert-manager setting into the cluster's record, since the snapshot's
    /// objects work only with those. Ends each program that must restart because one of the two has changed, and
    /// returns whether there were any.
    async fn adopt_programs(&self, record: &mut ClusterRecord, snapshot: &Snapshot) -> Result<bool> {
        let saved = &snapshot.manifest.cluster;
        let is_other_version = saved.openshift != record.openshift;
        let is_other_emulator = saved.flags.cert_manager != record.flags.cert_manager;
        if is_other_version {
            Binaries::obtain(None, saved.openshift).await?;
            self.begin_restore(&snapshot.manifest.name)?;
            self.change_version(record, saved.openshift).await?;
        }
        if is_other_emulator {
            self.begin_restore(&snapshot.manifest.name)?;
            self.end_programs(&[Program::Emulator]).await?;
            record.flags.cert_manager = saved.flags.cert_manager;
            record.save(&self.folder)?;
        }
        Ok(is_other_version || is_other_emulator)
    }

    /// If a restore was interrupted, switches the cluster to the OpenShift version and the cert-manager setting of that
    /// restore's snapshot. The caller must hold the cluster's lock.
    pub(in crate::cluster) async fn adopt_programs_of_unfinished_restore(&self) -> Result<()> {
        let Some(name) = self.unfinished_restore()? else { return Ok(()) };
        self.adopt_programs(&mut self.record()?, &self.open_snapshot(&name)?).await.map(drop)
    }

    /// Finishes a restore that was interrupted, if there is one. The caller must hold the cluster's lock (see
    /// `Cluster::lock`).
    pub(in crate::cluster) async fn finish_restore(&self, launcher: &Launcher<'_>) -> Result<()> {
        let Some(name) = self.unfinished_restore()? else { return Ok(()) };
        let snapshot = self.open_snapshot(&name)?;
        launcher.api_server(None).await?;
        let _step = progress::step(format!("Restoring snapshot {name}"));
        self.restore_with(launcher, &snapshot).await
    }

    pub(super) fn begin_restore(&self, name: &SnapshotName) -> Result<()> {
        durable::write(&self.folder.join(RESTORING_FILE), name.to_string())
    }

    async fn restore_with(&self, launcher: &Launcher<'_>, snapshot: &Snapshot) -> Result<()> {
        let name = &snapshot.manifest.name;
        self.begin_restore(name)?;
        let mut emulator = self.rewind(launcher, snapshot).await.with_context(|| {
            let again = self.command_line("snapshot restore");
            format!("cannot restore snapshot {name}, so the cluster stands still until `{again}` succeeds")
        })?;
        let marker = self.folder.join(RESTORING_FILE);
        // The folder is synced so that the marker file's removal reaches the disk. Otherwise, after a power cut, `up`
        // would find the marker and restore the snapshot again, undoing all that has happened since.
        let removed = fs::remove_file(&marker).and_then(|()| fs::File::open(&self.folder)?.sync_all());
        removed.with_context(|| format!("cannot remove {}", marker.display()))?;

        let waited = starting_pods_after(&mut emulator, HEAD_START).await;
        RESTARTED.into_iter().try_for_each(|program| launcher.start(program))?;
        if !waited?.is_empty() {
            let pods = starting_pods_after(&mut emulator, STALL_TIMEOUT).await?;
            ensure!(pods.is_empty(), "snapshot {name} is restored, but these pods do not become ready: {pods}");
        }
        Ok(())
    }

    /// Pauses the emulator, and restores the objects, the pods' data and the start times of the emulator's running
    /// delays (such as a host's provisioning time). Then it lets the emulator go on.
    async fn rewind(&self, launcher: &Launcher<'_>, snapshot: &Snapshot) -> Result<Remote> {
        if !self.process(Program::Emulator).is_running() {
            // The emulator does not start without its CRDs, which `api_server` installs.
            launcher.api_server(None).await?;
            launcher.emulator().await?;
        }
        let (etcd, client) = (self.etcd()?, self.client().await?);
        let [manager, scheduler] = RESTARTED.map(|program| self.process(program));
        let mut emulator = self.connect_to_emulator().await?;
        let stop_emulator = async {
            emulator.hold().await?;
            emulator.rewind(etcd.revision().await?).await
        };
        tokio::try_join!(manager.kill(), scheduler.kill(), stop_emulator)?;
        Folder::of_cluster(&self.folder)?.restore_data(&snapshot.contents.join(DATA_FOLDER))?;

        let shift = clock::shift_between(snapshot.manifest.saved_at, Timestamp::now());
        Rewriter { etcd: &etcd, client: &client, emulator: &mut emulator, snapshot, shift }.run().await?;

        let mut memory = snapshot.manifest.memory.clone();
        memory.delays.iter_mut().for_each(|delay| delay.since = delay.since.checked_add(shift).unwrap_or(delay.since));
        emulator.resume(snapshot.manifest.name.to_string(), memory).await?;
        Ok(emulator)
    }
}

/// Waits up to `limit` for the pods whose containers really run to be ready again, and names those that are not.
async fn starting_pods_after(emulator: &mut Remote, limit: Duration) -> Result<String> {
    let started = Instant::now();
    loop {
        let pods = emulator.starting_pods().await?;
        if pods.is_empty() || started.elapsed() > limit {
            return Ok(pods.iter().join(", "));
        }
        sleep(SHORTEST_PAUSE.max(started.elapsed() / 50)).await;
    }
}
