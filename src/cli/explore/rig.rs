//! Manages a *rig*, which is a cluster on which `explore` runs the user's test again and again, each time from the same
//! snapshot. With `--jobs N`, there are N rigs that work in parallel.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::{self, File},
    io,
    os::fd::AsFd,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use kube::Client;
use tokio::time::{Instant, sleep};

use super::{kinds::Kinds, operator, plan::Plan};
use crate::{
    api::duration,
    cli::exec::session::Session,
    cluster::{Cluster, bindings, connection::wait, progress, proxy::Proxy, snapshot::SnapshotName},
    diagnose::explore::last_activity,
    model::api_request::{Resource, Role},
    system::log,
};

/// The pause between two polls of the trace, which is the list of the operator's requests that the emulator's API proxy
/// records.
pub const PAUSE: Duration = Duration::from_millis(25);
/// How long the operator must be silent to count as idle, before any run has shown how long its pauses are.
pub const FIRST_QUIET: Duration = Duration::from_secs(2);

/// The resources that the bound pods (those whose containers really run) watch. Each comes with the watching pod's
/// [`Role`], an identity that the pod shares with its replicas and replacements.
pub type Watched = BTreeSet<(Role, Resource)>;

pub struct Rig<'a> {
    /// Which of the parallel jobs of `explore --jobs` this is, counting from 0. Each job has its own `Rig`, the cluster
    /// on which it runs the test.
    pub place: usize,
    pub session: &'a mut Session,
    pub plan: &'a Plan,
    pub client: Client,
    pub proxy: Proxy,
    pub kinds: Kinds,
    /// The resources that the operator's pods were watching when the cluster's snapshot was saved.
    watched: Watched,
}

fn snapshot() -> Result<SnapshotName> {
    "explore".parse()
}

/// Runs `--setup`, waits until the pods that run a real program are ready and idle, and saves a snapshot of the
/// cluster. Returns the resources that those pods watch.
pub async fn set_up(session: &mut Session, plan: &Plan) -> Result<Watched> {
    let cluster = session.cluster().clone();
    let client = cluster.client().await?;
    if let Some(setup) = &plan.setup {
        // The output of `--setup` goes to stderr, because stdout is reserved for the report.
        let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let mut child = session.spawn(&[OsString::from("sh"), "-c".into(), setup.clone()], Some(stderr)).await?;
        let status = child.wait().await?;
        session.forget_command().await;
        session.kill_commands().await?;
        ensure!(status.success(), "--setup failed ({status})");
    }

    let _step = progress::step("Waiting until the bound pods are ready and at rest");
    let (proxy, bindings) = (cluster.proxy()?, bindings::read(&client).await?);
    proxy.begin(None).await?;
    loop {
        wait::until("the bound pods are ready", async || {
            let unready = operator::unready_pods(&client, &bindings).await?;
            ensure!(unready.is_empty(), "{} is not", unready.iter().map(|pod| format!("pod {pod}")).join(", "));
            Ok(())
        })
        .await?;
        let (began, started) = (Timestamp::now(), Instant::now());
        let watched = loop {
            sleep(FIRST_QUIET / 10).await;
            let trace = proxy.trace(0).await?;
            let last = last_activity(&trace.requests, began, &[]).map_or(began, |request| request.at);
            if duration::between(last, Timestamp::now()) >= FIRST_QUIET || started.elapsed() >= plan.check.settle {
                break trace.watched;
            }
        };
        // Readiness is checked again, since a Deployment may have created its pods only during the wait above.
        if operator::unready_pods(&client, &bindings).await?.is_empty() {
            cluster.save_snapshot(&snapshot()?, plan.check.settle).await?;
            return Ok(watched);
        }
    }
}

/// Exports the snapshot that `set_up` has saved, so that the clusters of other jobs can start from it. The file is put
/// in this cluster's folder, so that it is removed with the cluster.
pub fn export(cluster: &Cluster) -> Result<PathBuf> {
    let file = cluster.folder.join("explore.snapshot");
    cluster.export_snapshot(&snapshot()?, &file)?;
    Ok(file)
}

impl<'a> Rig<'a> {
    pub async fn new(place: usize, session: &'a mut Session, plan: &'a Plan, watched: Watched) -> Result<Self> {
        let (client, proxy) = (session.cluster().client().await?, session.cluster().proxy()?);
        Ok(Self { place, kinds: Kinds::new(client.clone()), session, plan, client, proxy, watched })
    }

    pub fn cluster(&self) -> &Cluster {
        self.session.cluster()
    }

    /// Kills every process that the last test has left running, and restores the cluster to the snapshot.
    pub async fn restore(&mut self) -> Result<()> {
        self.session.kill_commands().await?;
        self.cluster().restore_snapshot(&snapshot()?).await
    }

    /// Waits until the operator, which restoring the snapshot has restarted, has opened its watches. Without this wait,
    /// runs would differ: the operator would learn of the test's first steps from its initial list in one run, and from
    /// watch events in another.
    pub async fn until_watching(&self) -> Result<()> {
        self.proxy.begin(None).await?;
        let (started, mut grown_at, mut seen) = (Instant::now(), Instant::now(), 0);
        loop {
            let watched = self.proxy.trace(usize::MAX).await?.watched;
            if watched.len() > seen {
                (grown_at, seen) = (Instant::now(), watched.len());
            }
            // An operator may open a watch only when it first needs it, so some of the expected watches may never be
            // opened during this wait. The wait therefore also ends once each pod has a watch, and no new watch has
            // been opened for a while.
            let has_begun = self.watched.iter().all(|(role, _)| watched.iter().any(|(other, _)| other == role));
            let is_done = watched.is_superset(&self.watched) || (has_begun && grown_at.elapsed() >= FIRST_QUIET);
            if is_done || started.elapsed() >= self.plan.check.settle {
                return Ok(());
            }
            sleep(PAUSE).await;
        }
    }

    /// The file to which the test's stdout and stderr are written.
    pub fn output_file(&self) -> PathBuf {
        self.cluster().folder.join("command.log")
    }

    pub fn last_output(&self) -> Result<Vec<String>> {
        let output = fs::read(self.output_file()).context("cannot read the command's output")?;
        Ok(log::last_lines(&String::from_utf8_lossy(&output)).map(String::from).collect())
    }
}
