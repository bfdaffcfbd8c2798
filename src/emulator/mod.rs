//! Runs the emulator process: the engine, which drives the controllers, together with the journal and the server for
//! webhooks, BMCs, metrics and the dashboard.

pub mod control;
pub mod server;
mod shrink;

use std::{
    convert::Infallible,
    fs::File,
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
use k8s_openapi::api::core::v1::Node;
use kube::Client;
use tokio::sync::Notify;

use self::{
    control::{Control, Steered},
    shrink::Activity,
};
use crate::{
    api::{BareMetalHost, Machine},
    backends::{
        containers::{Runtime, beside},
        vms::Hypervisor,
    },
    controllers::{
        descriptor::{ContainerRuntime, Options},
        machine, registry, served,
    },
    diagnose::journal::Journal,
    emulator::server::{
        Server,
        admission::{Token, Webhooks, registration::Registration},
        bmc::Bmcs,
        egress::Egress,
        ipmi,
        metrics::Counters,
        projects::registration::Registrar,
        proxy::Proxy,
    },
    engine::{Driver, ExternalStore, Handle, Kind, ManagedFields, Queries},
};

/// How often the emulator retries writing to the journal after a write has failed.
const JOURNAL_RETRY: Duration = Duration::from_secs(1);

/// How often the journal is synced to disk. A power cut loses at most this much of the journal. Syncing after each line
/// would hold up the controllers.
const JOURNAL_SYNC: Duration = Duration::from_secs(1);

pub struct Emulator {
    pub client: Client,
    /// The two ends of the channel for querying the engine's cache: `Handle` sends queries, and the engine receives
    /// them from `Queries`. The container runtime has a clone of the handle.
    pub cache: (Handle, Queries),
    pub hypervisor: Hypervisor,
    pub own_cluster: Option<OwnCluster>,
    pub options: Options,
    pub server: Server,
    /// How the API server calls the webhooks, or `None` if it cannot reach them.
    pub webhooks: Option<Registration>,
    /// The file to keep a journal in.
    pub journal: Option<PathBuf>,
}

/// The parts of the emulator that exist only in a cluster that `fauxmetal up` made.
pub struct OwnCluster {
    pub runtime: Runtime,
    pub egress: Egress,
    pub control: Control,
    pub proxy: Proxy,
    pub projects: Registrar,
    /// The store of the kind `ProgramSwitch`. An upgrade writes such an object to have the real control plane
    /// restarted.
    pub switches: Arc<dyn ExternalStore>,
    pub webhook_token: Token,
    pub is_lean: bool,
}

impl Emulator {
    /// Runs the emulator until the future is dropped. The server listens at once, the controllers start once `elected`
    /// is done, and `ready` is called once the controllers have caught up with the cluster.
    pub async fn run(self, elected: impl Future<Output = ()>, ready: impl FnOnce() -> Result<()>) -> Result<()> {
        let options = &self.options;
        let planners_under = |options: &Options| {
            let mut planners = registry::planners(options);
            planners.extend(self.webhooks.clone().map(|registration| registration.planner(options)));
            planners
        };
        let (planners, mut control) = (planners_under(options), None);
        let (mut stores, mut egress) = (vec![Arc::new(self.hypervisor) as Arc<dyn ExternalStore>], None);
        let (mut token, mut projects, mut runtime, mut is_lean) = (None, None, None, false);
        let mut proxy = None;
        if let Some(own) = self.own_cluster {
            proxy = Some(own.proxy.serve(self.client.clone()));
            stores.extend(own.runtime.stores().into_iter().chain([own.switches]));
            (runtime, control) = (Some(own.runtime), Some(own.control));
            (egress, token, is_lean) = (Some(own.egress), Some(own.webhook_token), own.is_lean);
            projects = served::PROJECTS.runs(options).then(|| own.projects.run());
        }

        let watches = registry::watches(options.abilities);
        let (cache, queries) = self.cache;
        let mut driver = Driver::new(self.client.clone(), stores, watches, planners, queries);
        if options.abilities.may_replace_objects {
            let most_written = [Kind::of::<Machine>(), Kind::of::<BareMetalHost>(), Kind::of::<Node>()];
            driver.replace_instead_of_patching(
                most_written,
                if is_lean { ManagedFields::Clear } else { ManagedFields::Keep },
            );
        }
        let activity = options.abilities.is_own_cluster.then(Activity::default);
        if let Some(activity) = activity.clone() {
            driver.observe(move |kind, _| activity.observe(kind));
        }
        let mut journal = self.journal.as_deref().and_then(|path| {
            Journal::open(path).inspect_err(|error| tracing::error!("going on without a journal: {error:#}")).ok()
        });
        if let Some(journal) = journal.as_mut().filter(|_| machine::SET.runs(options)) {
            journal.attribute_deletions();
        }
        if control.as_ref().is_some_and(|control| control.is_rewound) {
            driver.hold();
            journal.iter_mut().for_each(|journal| journal.end_stretch(0));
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
        let counters = Counters::default();
        let (changes, events) = (counters.clone(), counters.clone());
        driver.observe(move |kind, change| changes.watched(kind, change, Timestamp::now()));
        driver.observe_events(move |event| events.announced(event));

        let controlling = control.zip(runtime.clone()).map(|(control, runtime)| {
            control.serve(Steered {
                engine: cache.clone(),
                runtime,
                runtime_started: options.container_runtime.map(|runtime| runtime.started).unwrap_or_default(),
                journal: journal.clone(),
                planners: |started| {
                    planners_under(&Options {
                        container_runtime: Some(ContainerRuntime { started }),
                        ..options.clone()
                    })
                },
            })
        });
        let ipmi_ports = runtime.as_ref().map(|runtime| runtime.network().ipmi_ports.clone()).unwrap_or_default();
        if let Some(runtime) = runtime {
            driver.observe(move |kind, change| runtime.network().observe(kind, change));
        }
        let host_changes = Arc::new(Notify::new());
        let ipmi =
            ipmi::serve(Bmcs { cache: cache.clone(), client: self.client.clone() }, host_changes.clone(), ipmi_ports);
        driver.observe(move |kind, _| {
            if kind.is::<BareMetalHost>() {
                host_changes.notify_one();
            }
        });

        let shrinking = OptionFuture::from(activity.map(|it| it.shrink_api_server_at_rest(self.client.clone())));
        let announce = async { cache.read(|_| ()).await.map_or(Ok(()), |()| ready()) };
        let syncing = keep_syncing(self.journal.clone());
        let webhooks = Webhooks::new(options, token);
        let server = self.server.serve(cache.clone(), self.client, counters, self.journal, egress, webhooks);
        let proxy = OptionFuture::from(proxy).map(Option::transpose);
        let serve = beside(future::join3(OptionFuture::from(projects), OptionFuture::from(controlling), ipmi), async {
            tokio::try_join!(server, proxy, announce)
        });
        tokio::select! {
            never = elected.then(|()| driver.run()) => match never {},
            never = keep_resuming(journal) => match never {},
            never = syncing => match never {},
            Some(never) = shrinking => match never {},
            result = serve => result.map(drop),
        }
    }
}

/// Keeps trying to resume a journal that a failed write has interrupted. It uses a timer, because an idle cluster has
/// no changes that would cause another write.
async fn keep_resuming(journal: Option<Arc<Mutex<Journal>>>) -> Infallible {
    let Some(journal) = journal else { return future::pending().await };
    loop {
        tokio::time::sleep(JOURNAL_RETRY).await;
        journal.lock().unwrap_or_else(PoisonError::into_inner).resume();
    }
}

/// Puts the journal on the disk whenever it has changed.
async fn keep_syncing(journal: Option<PathBuf>) -> Infallible {
    let Some(journal) = journal else { return future::pending().await };
    let mut synced = None;
    loop {
        tokio::time::sleep(JOURNAL_SYNC).await;
        let (journal, modified) = (journal.clone(), journal.metadata().and_then(|file| file.modified()).ok());
        if modified != synced {
            // A failed sync needs no report here, since the journal's next write fails too, and `fauxmetal status`
            // reports the failed write.
            let outcome = tokio::task::spawn_blocking(move || File::open(journal)?.sync_all()).await;
            synced = modified.filter(|_| matches!(outcome, Ok(Ok(()))));
        }
    }
}
