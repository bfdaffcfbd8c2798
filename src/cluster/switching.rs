//! Restarts the API server, the controller manager and the scheduler with the binaries of another version of OpenShift.
//! During a cluster upgrade, the emulator requests this by creating a [`ProgramSwitch`].
//!
//! The new version is saved in the cluster's record after the old programs have ended and before the new ones start. So
//! at whatever point a switch is interrupted, the next `up` runs all three programs in the same version.

use std::{
    convert::Infallible,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Result, bail};
use futures::future::BoxFuture;
use kube::{Api, Client};
use tokio::{sync::Notify, time::sleep};

use super::{
    connection::wait,
    control_plane::{binaries::Binaries, commands, flags::FlagsChange, process::Program},
    folder::record::ClusterRecord,
    local::Cluster,
};
use crate::{
    api::{ClusterVersion, VERSION_NAME},
    engine::{Change, Checked, Effect, ExternalStore, Outcome, Row, Table, Watch},
    model::{
        openshift::OpenShift,
        program_switch::{ProgramSwitch, SwitchStatus},
    },
};

/// How long to wait before trying again to restart the control plane in the new version. That can fail, for example, if
/// there is no network from which to download the programs.
const RETRY_PERIOD: Duration = Duration::from_secs(10);

/// Holds the [`ProgramSwitch`] requests in memory. As an [`ExternalStore`], it lets planners create and watch them like
/// API objects, although no API server stores them.
#[derive(Default)]
pub struct ProgramSwitches {
    table: Mutex<Table<ProgramSwitch>>,
    requested: Notify,
}

impl Row for ProgramSwitch {
    type Object = Self;

    fn object_mut(&mut self) -> &mut Self {
        self
    }
}

impl ProgramSwitches {
    /// Carries out each request to restart the control plane in another version, and retries one that fails. In a
    /// cluster that is embedded in a test's process, a program ends with the thread that started it, so this must run
    /// on the cluster's own thread.
    pub async fn serve(&self, cluster: &Cluster, client: &Client) -> Result<Infallible> {
        loop {
            let open = self.table().rows().find(|it| !it.status.as_ref().is_some_and(|it| it.is_done)).cloned();
            let Some(mut request) = open else {
                self.requested.notified().await;
                continue;
            };
            let failure = switch(cluster, client, request.spec.to).await.err().map(|error| format!("{error:#}"));
            let is_done = failure.is_none();
            request.status = Some(SwitchStatus { is_done, failure });
            self.table().put(request)?;
            if !is_done {
                sleep(RETRY_PERIOD).await;
            }
        }
    }

    fn table(&self) -> MutexGuard<'_, Table<ProgramSwitch>> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ExternalStore for ProgramSwitches {
    fn watch(&self) -> Watch {
        Watch::of::<ProgramSwitch>()
    }

    fn poll(&self) -> Vec<Change> {
        self.table().poll()
    }

    fn until_next_poll(&self) -> BoxFuture<'_, ()> {
        self.table().until_changed()
    }

    fn request(&self, effect: &Effect) -> Result<Outcome> {
        let mut table = self.table();
        match table.check(effect)? {
            Checked::Answered(outcome) => Ok(outcome),
            Checked::Create(request) => {
                self.requested.notify_one();
                table.put(request).map(Outcome::Object)
            }
            Checked::Patch { .. } | Checked::Delete(_) => bail!("a switch of programs can only be created"),
        }
    }
}

async fn switch(cluster: &Cluster, client: &Client, to: OpenShift) -> Result<()> {
    // The programs are fetched before the lock is taken, so that `stop` need not wait for a download.
    let ClusterRecord { openshift, flags, .. } = cluster.record()?;
    if openshift != to {
        FlagsChange::to_arguments_of(&flags).ensure_understood(&Binaries::obtain(None, to).await?).await?;
    }
    let _lock = cluster.lock().await?;
    let mut record = cluster.record()?;
    if record.openshift != to {
        // The switch is skipped if the cluster is no longer upgrading to this version. That happens if a snapshot has
        // been restored since the request was made.
        if !is_upgrading_to(client, to).await? {
            return Ok(());
        }
        cluster.change_version(&mut record, to).await?;
    }
    let binaries = record.binaries().await?;
    for program in Program::OF_KUBERNETES {
        if !cluster.process(program).is_running() {
            cluster.start(program, commands::command(program, cluster, &binaries, record.ports, &record.flags)?)?;
        }
        wait::until_api_server_passes(client, "/readyz").await?;
    }
    Ok(())
}

async fn is_upgrading_to(client: &Client, to: OpenShift) -> Result<bool> {
    let status = Api::<ClusterVersion>::all(client.clone()).get(VERSION_NAME).await?.status.unwrap_or_default();
    Ok(status.is_updating() && status.desired.version.parse().is_ok_and(|it| OpenShift::of_release(&it) == Some(to)))
}

impl Cluster {
    /// Kills the API server, the controller manager and the scheduler, and saves version `to` in the cluster's record,
    /// so that they next start in that version. The caller must hold the cluster's lock.
    pub(super) async fn change_version(&self, record: &mut ClusterRecord, to: OpenShift) -> Result<()> {
        for program in Program::OF_KUBERNETES.into_iter().rev() {
            self.process(program).kill().await?;
        }
        // The user's `--bin-dir` is forgotten, since that folder holds the programs of the old version.
        (record.openshift, record.bin_dir) = (to, None);
        record.save(&self.folder)
    }
}
