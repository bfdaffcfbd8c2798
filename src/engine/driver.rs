//! Connects the core to an API server and a clock.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::{
    Client,
    api::ListParams,
    runtime::{WatchStreamExt, utils::Backoff, watcher},
};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
};

use super::{
    core::{Core, Input, Output},
    effect::Effect,
    event::{self, OutgoingEvent},
    external::{self, ExternalStore, Router},
    planner::Planner,
    request::Outcome,
    rewrite::{ManagedFields, Rewriter},
    view::View,
    watch::{Change, Watch},
};
use crate::{api::duration::between, model::object::Kind};

/// This many inputs may queue up for the core. After that, the watches have to wait.
const INBOX: usize = 256;
/// This many events may queue up to be sent. Further ones are dropped.
const EVENT_BACKLOG: usize = 32_768;
/// The loop reads the wall clock at least this often, since the clock can jump, as it does when a laptop wakes.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// If more time than this passes between two iterations of the loop, the process is taken to have been suspended.
const SUSPENSION: Duration = Duration::from_secs(4);
const WATCH_RETRY: Duration = Duration::from_millis(500);
const WATCH_CACHE_RETRY: Duration = Duration::from_millis(50);

enum Query {
    Call(Box<dyn FnOnce(&mut Core) + Send>),
    DropAllWork,
}

type Observer = Box<dyn FnMut(&Kind, &Change) + Send>;
type RequestObserver = Box<dyn FnMut(&Effect) + Send>;
type EventObserver = Box<dyn FnMut(&event::Event) + Send>;

/// Runs planners against an API server.
pub struct Driver {
    client: Client,
    stores: Vec<Arc<dyn ExternalStore>>,
    watches: Vec<Watch>,
    core: Core,
    rewriter: Rewriter,
    observers: Vec<Observer>,
    event_observers: Vec<EventObserver>,
    request_observers: Vec<RequestObserver>,
    queries: mpsc::Receiver<Query>,
}

/// A handle through which other tasks read the cache of a running [`Driver`], or call methods of its core.
#[derive(Clone)]
pub struct Handle(mpsc::Sender<Query>);

/// The queries of a [`Handle`], which a [`Driver`] answers.
pub struct Queries(mpsc::Receiver<Query>);

impl Handle {
    /// Creates a handle before its driver exists. The container runtime needs a handle, and must be created before the
    /// driver, which uses the runtime as a store of objects.
    pub fn channel() -> (Self, Queries) {
        let (handle, queries) = mpsc::channel(INBOX);
        (Self(handle), Queries(queries))
    }

    /// Runs `read` on the cache, once every kind has been listed. Returns `None` if the driver has stopped.
    pub async fn read<T: Send + 'static>(&self, read: impl FnOnce(&View) -> T + Send + 'static) -> Option<T> {
        self.steer(|core| read(&core.view(Timestamp::now()))).await.ok()
    }

    /// Runs `call` on the core, between two of its steps and once every kind has been listed.
    pub async fn steer<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Core) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        let (answer, answered) = oneshot::channel();
        self.0.send(Query::Call(Box::new(move |core| _ = answer.send(call(core))))).await.map_err(|_| Stopped)?;
        answered.await.map_err(|_| Stopped)
    }

    /// Makes the core [forget](Core::forget) its work, and cancels its requests and the events that are not sent yet.
    pub async fn drop_all_work(&self) -> Result<(), Stopped> {
        self.0.send(Query::DropAllWork).await.map_err(|_| Stopped)?;
        self.steer(|_| ()).await
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the emulator is stopping")]
pub struct Stopped;

impl Driver {
    pub fn new(
        client: Client,
        stores: Vec<Arc<dyn ExternalStore>>,
        watches: Vec<Watch>,
        planners: Vec<Planner>,
        Queries(queries): Queries,
    ) -> Self {
        let core = Core::new(
            &Vec::from_iter(watches.iter().cloned().chain(stores.iter().map(|store| store.watch()))),
            planners,
        );
        Self {
            client,
            stores,
            watches,
            core,
            rewriter: Rewriter::default(),
            observers: Vec::new(),
            event_observers: Vec::new(),
            request_observers: Vec::new(),
            queries,
        }
    }

    /// Makes the driver send each patch of these kinds as a PUT of the whole object, which costs the API server less.
    /// The client needs the RBAC verb `update` for these kinds.
    pub fn replace_instead_of_patching(
        &mut self,
        kinds: impl IntoIterator<Item = Kind>,
        managed_fields: ManagedFields,
    ) {
        self.rewriter = Rewriter::new(kinds, managed_fields);
    }

    /// Calls `observer` with each change that a watch reports, before the change enters the cache.
    pub fn observe(&mut self, observer: impl FnMut(&Kind, &Change) + Send + 'static) {
        self.observers.push(Box::new(observer));
    }

    /// Shows `observer` each request, before it is sent.
    pub fn observe_requests(&mut self, observer: impl FnMut(&Effect) + Send + 'static) {
        self.request_observers.push(Box::new(observer));
    }

    /// Shows `observer` each event that a planner sends.
    pub fn observe_events(&mut self, observer: impl FnMut(&event::Event) + Send + 'static) {
        self.event_observers.push(Box::new(observer));
    }

    /// Makes the driver start with planning [stopped](Core::set_held).
    pub fn hold(&mut self) {
        self.core.set_held(true);
    }

    /// Runs until it is dropped, which ends its watches and requests.
    pub async fn run(mut self) -> std::convert::Infallible {
        let (inbox, mut inputs) = mpsc::channel(INBOX);
        let (mut tasks, (mut sending, mut outbox)) = (JoinSet::new(), start_sending(self.client.clone()));
        for store in &self.stores {
            tasks.spawn(external::follow(store.clone(), inbox.clone()));
        }
        for watch in &self.watches {
            tasks.spawn(follow(self.client.clone(), watch.clone(), inbox.clone()));
        }

        let stores = self.stores.iter().map(|store| (store.watch().kind, store.clone())).collect();
        let router = Router { client: self.client.clone(), stores: Arc::new(stores) };
        let (mut batch, mut last_turn) = (Vec::new(), Timestamp::now());
        loop {
            let until_alarm = self.core.next_alarm().map_or(LONGEST_SLEEP, |alarm| between(Timestamp::now(), alarm));
            tokio::select! {
                _ = inputs.recv_many(&mut batch, INBOX) => {}
                () = tokio::time::sleep(until_alarm.min(LONGEST_SLEEP)) => {}
                Some(query) = self.queries.recv(), if self.core.is_synced() => match query {
                    Query::Call(call) => call(&mut self.core),
                    Query::DropAllWork => {
                        self.core.forget();
                        (sending, outbox) = start_sending(self.client.clone());
                    }
                },
            }
            while let Some(ended) = tasks.try_join_next().or_else(|| sending.try_join_next()) {
                // A panic in a spawned task is passed on. Otherwise its request would never be answered, and the
                // planner would silently stall for ever.
                if let Err(error) = ended {
                    std::panic::resume_unwind(error.into_panic());
                }
            }
            for input in &batch {
                match input {
                    Input::Watched(kind, change) => {
                        self.rewriter.watched(kind, change);
                        self.observers.iter_mut().for_each(|observe| observe(kind, change));
                    }
                    Input::Answered(number, outcome) => {
                        if let (Some(target), Outcome::Object(object)) = (self.core.stored_target_of(*number), outcome)
                        {
                            self.rewriter.remember(&target.kind, object);
                        }
                    }
                }
            }
            let now = Timestamp::now();
            if between(std::mem::replace(&mut last_turn, now), now) > SUSPENSION {
                self.core.restart_delays();
            }
            for output in self.core.step(batch.drain(..), now) {
                match output {
                    Output::Request(number, effect) => {
                        self.request_observers.iter_mut().for_each(|observe| observe(&effect));
                        let replacement = self.rewriter.replacement(&effect);
                        let (router, inbox) = (router.clone(), inbox.clone());
                        sending.spawn(async move {
                            _ = inbox.send(Input::Answered(number, router.send(effect, replacement).await)).await
                        });
                    }
                    Output::Watch(watch) => _ = tasks.spawn(follow(self.client.clone(), watch, inbox.clone())),
                    Output::Event(notice) => {
                        self.event_observers.iter_mut().for_each(|observe| observe(&notice.event));
                        if let Err(error) = outbox.try_send(notice) {
                            tracing::warn!("an event was dropped: {error}");
                        }
                    }
                }
            }
        }
    }
}

/// Returns the `JoinSet` for the tokio tasks that send requests, and the queue for events. The set starts with one
/// task, which sends the events from that queue.
fn start_sending(client: Client) -> (JoinSet<()>, mpsc::Sender<OutgoingEvent>) {
    let ((outbox, outgoing), mut sending) = (mpsc::channel(EVENT_BACKLOG), JoinSet::new());
    sending.spawn(send_events(client, outgoing));
    (sending, outbox)
}

async fn follow(client: Client, watch: Watch, inbox: mpsc::Sender<Input>) {
    let mut events = pin!(watcher(watch.api(client.clone()), watcher::Config::default()).backoff(ConstantBackoff));
    let mut listed = Vec::new();
    let mut last_error = None;
    while let Some(event) = events.next().await {
        let change = match event {
            Ok(watcher::Event::Init) => {
                // The watcher sends its list request only when it is next polled. So waiting here puts the list off
                // until the API server's watch cache is filled.
                until_cached(&client, &watch).await;
                listed.clear();
                continue;
            }
            Ok(watcher::Event::InitApply(object)) => {
                listed.push(object);
                continue;
            }
            Ok(watcher::Event::InitDone) => Change::Listed(std::mem::take(&mut listed)),
            Ok(watcher::Event::Apply(object)) => Change::Applied(object),
            Ok(watcher::Event::Delete(object)) => Change::Deleted(object),
            Err(error) => {
                if last_error.replace(error.to_string()) != last_error {
                    tracing::warn!(kind = %watch.kind.name, "the watch failed: {error}");
                }
                continue;
            }
        };
        last_error = None;
        if inbox.send(Input::Watched(watch.kind.clone(), change)).await.is_err() {
            return;
        }
    }
}

/// Waits until the API server has filled its watch cache for a kind. For a CRD, the first request starts the filling.
///
/// Until then the server would answer our list from etcd, and its watch cache might begin at a later resourceVersion
/// than our list. A watch cannot start before the beginning of that cache, so we would have to list again, and would
/// miss the changes in between.
async fn until_cached(client: &Client, watch: &Watch) {
    // With `match_any`, this list is served from the watch cache, and the server answers 429 while that cache is being
    // filled. The field selector matches no object, to keep the list cheap. Other errors are left for the watcher to
    // report.
    let (api, no_objects) = (watch.api(client.clone()), ListParams::default().match_any().fields("metadata.name=-"));
    let mut pause = WATCH_CACHE_RETRY;
    while matches!(api.list(&no_objects).await, Err(kube::Error::Api(status)) if status.code == 429) {
        if pause == WATCH_CACHE_RETRY {
            tracing::info!(kind = %watch.kind.name, "waiting for the API server's watch cache");
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(WATCH_RETRY);
    }
}

/// Retries a watch at a fixed interval. kube's own back-off grows to half a minute, and a restarted API server would go
/// unwatched for that long.
struct ConstantBackoff;

impl Iterator for ConstantBackoff {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        Some(WATCH_RETRY)
    }
}

impl Backoff for ConstantBackoff {
    fn reset(&mut self) {}
}

/// Sends one event at a time, so that events never crowd out other requests. An event that fails is not retried.
async fn send_events(client: Client, mut outgoing: mpsc::Receiver<OutgoingEvent>) {
    let mut serial = 0;
    while let Some(notice) = outgoing.recv().await {
        let event = &notice.event;
        tracing::info!(object = %event.about, reason = event.reason, "{}", event.message);
        serial = notice.at.as_nanosecond().unsigned_abs().max(serial + 1);
        let event: Event = notice.into_object(serial);
        if let Outcome::Refused(cause) | Outcome::Throttled(cause) | Outcome::Unknown(cause) =
            Effect::create(&event).send(&client).await
        {
            tracing::warn!("an event was not stored: {cause}");
        }
    }
}
