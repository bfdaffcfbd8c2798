//! The running emulator: the controllers on the engine, and the server beside them.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use futures::{
    FutureExt,
    future::{self, OptionFuture},
};
use jiff::Timestamp;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Node};
use kube::Client;
use tokio::sync::Notify;

pub use crate::controllers::Options;
use crate::{
    api::{BareMetalHost, Machine},
    audit::journal::Journal,
    controllers,
    engine::{Driver, ENGINE, ExternalStore, Kind, ManagedFields},
    hypervisor::Hypervisor,
    runtime::{Runtime, beside},
    security,
    server::{
        Server,
        admission::{
            Extent,
            registration::{self, Registration},
        },
        bmc::Bmcs,
        egress::Egress,
        ipmi,
        metrics::History,
        projects::{self, registration::Registrar},
    },
    service_ca,
};

/// How often an interrupted journal is tried again.
const JOURNAL_RETRY: Duration = Duration::from_secs(1);

/// How long nothing must have changed for a burst of work to be over.
const REST: Duration = Duration::from_secs(2);

pub struct Emulator {
    pub client: Client,
    pub hypervisor: Hypervisor,
    pub own_cluster: Option<OwnCluster>,
    pub options: Options,
    /// The controllers that do not run, so that the user's own can stand in for them.
    pub disabled: BTreeSet<String>,
    pub server: Server,
    /// None if the API server cannot reach the webhooks.
    pub webhooks: Option<Registration>,
    /// The file to keep a journal in.
    pub journal: Option<PathBuf>,
}

/// What the emulator has only in a cluster from `up`.
pub struct OwnCluster {
    pub runtime: Runtime,
    pub egress: Egress,
    pub service_authority: Arc<dyn service_ca::Authority>,
    pub projects: Registrar,
    pub is_strict: bool,
    pub is_lean: bool,
}

/// What can be disabled.
pub fn controller_names() -> BTreeSet<&'static str> {
    let planners = controllers::planners(&Options::default());
    let names = planners
        .into_iter()
        .chain(controllers::own_cluster_planners())
        .map(|planner| planner.controller)
        .filter(|name| *name != ENGINE);
    names
        .chain([registration::CONTROLLER, service_ca::CONTROLLER, security::CONTROLLER, projects::CONTROLLER])
        .collect()
}

impl Emulator {
    /// Runs until it is dropped. The server listens at once, the controllers start once `elected` is done, and `ready` is
    /// called once they have caught up with the cluster.
    pub async fn run(self, elected: impl Future<Output = ()>, ready: impl FnOnce() -> Result<()>) -> Result<()> {
        let (mut watches, mut planners) = (controllers::watches(), controllers::planners(&self.options));
        let (mut stores, mut egress) = (vec![Arc::new(self.hypervisor) as Arc<dyn ExternalStore>], None);
        let (mut extent, mut projects, mut runtime) = (Extent::AnyCluster, None, None);
        let is_lean = self.own_cluster.as_ref().is_some_and(|own| own.is_lean);
        if let Some(own) = self.own_cluster {
            if let Err(error) = own.runtime.remove_leftovers().await {
                tracing::warn!("cannot remove the files of pods that are gone: {error:#}");
            }
            runtime = Some(own.runtime.clone());
            stores.push(Arc::new(own.runtime));
            egress = Some(own.egress);
            let wider = service_ca::watches();
            watches.retain(|watch| wider.iter().all(|other| other.kind != watch.kind));
            watches.extend(wider);
            watches.extend(controllers::own_cluster_watches());
            planners.extend(service_ca::planners(own.service_authority));
            planners.extend(controllers::own_cluster_planners());
            planners.extend(security::planners(own.is_strict));
            projects = Some(own.projects.run()).filter(|_| !self.disabled.contains(projects::CONTROLLER));
            extent = Extent::OwnCluster;
            if own.is_strict && !self.disabled.contains(security::CONTROLLER) {
                watches.extend(security::strict_watches());
                extent = Extent::Strict;
            }
        }
        planners.retain(|planner| !self.disabled.contains(planner.controller));
        if let Some(webhooks) = self.webhooks {
            let is_disabled = self.disabled.contains(registration::CONTROLLER);
            watches.extend(registration::watches());
            planners.push(if is_disabled {
                registration::remover()
            } else {
                registration::maintainer(webhooks, extent)
            });
        }

        let (mut driver, cache) = Driver::new(self.client.clone(), stores, watches, planners);
        if extent >= Extent::OwnCluster {
            let most_written = [Kind::of::<Machine>(), Kind::of::<BareMetalHost>(), Kind::of::<Node>()];
            driver.replace_instead_of_patching(
                most_written,
                if is_lean { ManagedFields::Clear } else { ManagedFields::Keep },
            );
        }
        let activity = Arc::new(Notify::new());
        if is_lean {
            let activity = activity.clone();
            driver.observe(move |kind, _| {
                if !kind.is::<Lease>() {
                    activity.notify_one();
                }
            });
        }
        let mut journal = self.journal.as_deref().and_then(|path| {
            Journal::open(path).inspect_err(|error| tracing::error!("going on without a journal: {error:#}")).ok()
        });
        if let Some(journal) = journal.as_mut().filter(|_| !self.disabled.contains("machineset")) {
            journal.attribute_deletions();
        }
        let journal = journal.map(|journal| Arc::new(Mutex::new(journal)));
        if let Some((of_requests, of_changes)) = journal.clone().zip(journal.clone()) {
            driver.observe_requests(move |request| {
                of_requests.lock().unwrap_or_else(PoisonError::into_inner).observe_request(request)
            });
            driver.observe(move |kind, change| {
                of_changes.lock().unwrap_or_else(PoisonError::into_inner).observe(kind, change)
            });
        }
        let history = History::default();
        let (changes, events) = (history.clone(), history.clone());
        driver.observe(move |kind, change| changes.watched(kind, change, Timestamp::now()));
        driver.observe_events(move |event| events.announced(event));

        let ipmi_ports = runtime.as_ref().map(|runtime| runtime.network().ipmi_ports.clone()).unwrap_or_default();
        if let Some(runtime) = runtime {
            driver.observe(move |kind, change| runtime.observe(kind, change));
        }
        let host_changes = Arc::new(Notify::new());
        let ipmi =
            ipmi::serve(Bmcs { cache: cache.clone(), client: self.client.clone() }, host_changes.clone(), ipmi_ports);
        driver.observe(move |kind, _| {
            if kind.is::<BareMetalHost>() {
                host_changes.notify_one();
            }
        });

        let shrinking = shrink_api_server_at_rest(self.client.clone(), &activity);
        let announce = async { cache.read(|_| ()).await.map_or(Ok(()), |()| ready()) };
        let server = self.server.serve(cache.clone(), self.client, history, self.journal, egress, extent);
        let serve =
            beside(future::join(OptionFuture::from(projects), ipmi), async { tokio::try_join!(server, announce) });
        tokio::select! {
            never = elected.then(|()| driver.run()) => match never {},
            never = keep_resuming(journal) => match never {},
            never = shrinking => match never {},
            result = serve => result.map(drop),
        }
    }
}

/// On a timer, because a cluster at rest has no change that would bring another write.
async fn keep_resuming(journal: Option<Arc<Mutex<Journal>>>) -> Infallible {
    let Some(journal) = journal else { return future::pending().await };
    loop {
        tokio::time::sleep(JOURNAL_RETRY).await;
        journal.lock().unwrap_or_else(PoisonError::into_inner).resume();
    }
}

/// A lean API server collects garbage seldom, and so would keep the memory of a burst of work for minutes.
async fn shrink_api_server_at_rest(client: Client, activity: &Notify) -> Infallible {
    loop {
        activity.notified().await;
        while tokio::time::timeout(REST, activity.notified()).await.is_ok() {}
        // Go gives memory back only down to what the collection before last found in use.
        for _ in 0..3 {
            if let Ok(collect) = http::Request::get("/debug/pprof/heap?gc=1").body(Vec::new()) {
                let _ = client.send(collect.map(Into::into)).await;
            }
        }
    }
}
