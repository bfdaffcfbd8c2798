//! Keeps the sandboxes, and answers the engine's requests for them as an API server would.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Result, bail};
use futures::future::BoxFuture;
use kube::Client;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{Notify, watch};
use uuid::Uuid;

use super::{
    folder::Folder, launcher::Launcher, network::Network, pod::RunningPod, reclaim::Reclaimer,
    supervisor::RuntimeContext, tools::Tools, worker,
};
use crate::{
    api::meta::{Meta, ObjectKey},
    engine::{Action, Change, Effect, ExternalStore, Kind, Outcome, RawObject, Refusal, Watch},
    model::sandbox::{Sandbox, SandboxSpec},
};

/// The container runtime. It starts no process and no thread before the first sandbox is created.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    client: Client,
    folder: Folder,
    tools: Tools,
    network: Arc<Network>,
    reclaimer: Arc<Reclaimer>,
    state: Mutex<State>,
    has_changes: Notify,
}

#[derive(Default)]
struct State {
    context: Option<Arc<RuntimeContext>>,
    /// The sandboxes, by the pod's UID.
    entries: BTreeMap<String, Entry>,
    version: u64,
    /// The changes that the next poll reports. This is `None` before the first poll.
    changes: Option<Vec<Change>>,
}

struct Entry {
    sandbox: Sandbox,
    /// Dropping this sender ends the sandbox's worker.
    spec: watch::Sender<SandboxSpec>,
    pod: Arc<RunningPod>,
}

impl Runtime {
    pub fn new(client: Client, folder: Folder, tools: Tools, network: Arc<Network>) -> Self {
        let (state, has_changes) = Default::default();
        let reclaimer = Reclaimer::new(client.clone(), folder.clone());
        Self(Arc::new(Shared { client, folder, tools, network, reclaimer, state, has_changes }))
    }

    pub fn network(&self) -> &Network {
        &self.0.network
    }

    /// Finds a pod that really runs. If a deleted pod's processes are still there beside a successor of the same name,
    /// it returns the successor.
    pub fn pod(&self, key: &ObjectKey) -> Option<Arc<RunningPod>> {
        let state = self.lock();
        let named = state.entries.values().filter(|entry| entry.sandbox.spec.pod.key() == *key);
        named.max_by_key(|entry| entry.sandbox.spec.pod.created_at()).map(|entry| entry.pod.clone())
    }

    /// Removes the files of the pods that were deleted while no emulator ran.
    pub async fn remove_leftovers(&self) -> Result<()> {
        self.0.reclaimer.remove_left_pods().await
    }

    /// Receives the watch events from [`Driver::observe`](crate::engine::Driver::observe), so that data is removed once
    /// its host is wiped or its volume is deleted.
    pub fn observe(&self, kind: &Kind, change: &Change) {
        self.0.reclaimer.observe(kind, change);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn answer(&self, effect: &Effect) -> Result<Outcome> {
        let (state, name) = (&mut *self.lock(), &effect.target.key.name);
        Ok(match (&effect.action, state.entries.get_mut(name)) {
            (Action::Create(_), Some(_)) => Outcome::Conflict,
            (Action::Create(sandbox), None) => {
                let entry = self.start(state, serde_json::from_value(sandbox.clone())?)?;
                state.entries.insert(name.clone(), entry);
                Outcome::Object(self.publish(state, name, Change::Applied)?)
            }
            (Action::DryRun(_) | Action::Evict { .. } | Action::List { .. } | Action::Discover { .. }, _) => {
                bail!("a sandbox cannot be asked to {}", effect.action)
            }
            (_, None) => Outcome::NotFound,
            (Action::Read { .. }, Some(entry)) => Outcome::Object(RawObject::new(&entry.sandbox)?),
            (Action::Delete { uid, .. }, Some(entry)) if uid != entry.sandbox.id() => Outcome::Conflict,
            (Action::Delete { .. }, Some(_)) => {
                self.publish(state, name, Change::Deleted)?;
                state.entries.remove(name);
                Outcome::Accepted
            }
            (Action::Patch(_, patch), Some(entry)) => {
                let mut patched = serde_json::to_value(&entry.sandbox)?;
                json_patch::merge(&mut patched, patch);
                let patched: Sandbox = serde_json::from_value(patched)?;
                if patched.metadata.resource_version != entry.sandbox.metadata.resource_version {
                    return Ok(Outcome::Conflict);
                }
                entry.spec.send_replace(patched.spec.clone());
                entry.sandbox = patched;
                Outcome::Object(self.publish(state, name, Change::Applied)?)
            }
        })
    }

    fn start(&self, state: &mut State, mut sandbox: Sandbox) -> Result<Entry> {
        let Shared { client, folder, tools, network, .. } = &*self.0;
        let context = match &state.context {
            Some(context) => context.clone(),
            None => {
                raise_file_limit();
                let (client, folder, tools) = (client.clone(), folder.clone(), tools.clone());
                state
                    .context
                    .insert(Arc::new(RuntimeContext { client, folder, tools, launcher: Launcher::start()? }))
                    .clone()
            }
        };
        sandbox.metadata.uid = Some(Uuid::new_v4().to_string());
        let (spec, changes) = watch::channel(sandbox.spec.clone());
        let pod = Arc::new(RunningPod::new(changes, folder.clone()));

        let (runtime, mut statuses) = (self.clone(), pod.status.subscribe());
        let (name, uid) = (sandbox.short_name().to_owned(), sandbox.id().to_owned());
        tokio::spawn(async move {
            while statuses.changed().await.is_ok() {
                let state = &mut *runtime.lock();
                let Some(entry) = state.entries.get_mut(&name).filter(|entry| entry.sandbox.id() == uid) else { break };
                entry.sandbox.status = Some(statuses.borrow_and_update().clone());
                let _ = runtime.publish(state, &name, Change::Applied);
            }
        });
        tokio::spawn(worker::run(context, network.clone(), pod.clone()));
        Ok(Entry { sandbox, spec, pod })
    }

    /// Gives a sandbox its next resourceVersion, and queues the change for the next poll.
    fn publish(&self, state: &mut State, name: &str, change: fn(RawObject) -> Change) -> Result<RawObject> {
        let Some(Entry { sandbox, .. }) = state.entries.get_mut(name) else { bail!("there is no sandbox {name}") };
        state.version += 1;
        sandbox.metadata.resource_version = Some(state.version.to_string());
        let object = RawObject::new(sandbox)?;
        let change = change(object.clone());
        self.0.reclaimer.observe_sandbox(name, matches!(change, Change::Applied(_)).then_some(&sandbox.spec));
        state.changes.get_or_insert_default().push(change);
        self.0.has_changes.notify_one();
        Ok(object)
    }
}

impl ExternalStore for Runtime {
    fn watch(&self) -> Watch {
        Watch::of::<Sandbox>()
    }

    fn poll(&self) -> Vec<Change> {
        self.lock().changes.replace(Vec::new()).unwrap_or_else(|| vec![Change::Listed(Vec::new())])
    }

    fn until_next_poll(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.0.has_changes.notified())
    }

    fn request(&self, effect: &Effect) -> Outcome {
        self.answer(effect).unwrap_or_else(|error| Outcome::Refused(Refusal(format!("{error:#}"))))
    }
}

/// Raises the limit on open files as far as allowed. The usual soft limit is 1,024, but each pod takes about ten file
/// descriptors, and each IPMI port takes one.
pub fn raise_file_limit() {
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}
