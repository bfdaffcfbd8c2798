//! Keeps the sandboxes, and answers the engine's requests for them as an API server would.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Result, bail};
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::{Api, Client, api::ListParams};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{Notify, watch};
use uuid::Uuid;

use super::{
    folder::{Folder, remove_tree},
    launcher::Launcher,
    network::Network,
    pod::RunningPod,
    supervisor::Facilities,
    tools::Tools,
    worker,
};
use crate::{
    api::{
        meta::{Meta, ObjectKey},
        sandbox::{Sandbox, SandboxSpec},
        storage::VolumeExt,
    },
    engine::{Action, Change, Effect, ExternalStore, Kind, Outcome, RawObject, Refusal, Watch},
};

/// It starts no process and no thread before the first sandbox is created.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    client: Client,
    folder: Folder,
    tools: Tools,
    network: Arc<Network>,
    state: Mutex<State>,
    has_changes: Notify,
}

#[derive(Default)]
struct State {
    facilities: Option<Arc<Facilities>>,
    /// By the pod's UID.
    entries: BTreeMap<String, Entry>,
    version: u64,
    /// What the next poll reports. None before the first.
    changes: Option<Vec<Change>>,
}

struct Entry {
    sandbox: Sandbox,
    /// Dropping it ends the worker.
    spec: watch::Sender<SandboxSpec>,
    pod: Arc<RunningPod>,
}

impl Runtime {
    pub fn new(client: Client, folder: Folder, tools: Tools, network: Arc<Network>) -> Self {
        let (state, has_changes) = Default::default();
        Self(Arc::new(Shared { client, folder, tools, network, state, has_changes }))
    }

    pub fn network(&self) -> &Network {
        &self.0.network
    }

    /// None for a pod that runs nothing. Of two with one name, one of which has outlived its deletion, the newer.
    pub fn pod(&self, key: &ObjectKey) -> Option<Arc<RunningPod>> {
        let state = self.lock();
        let named = state.entries.values().filter(|entry| entry.sandbox.spec.pod.key() == *key);
        named.max_by_key(|entry| entry.sandbox.spec.pod.created_at()).map(|entry| entry.pod.clone())
    }

    /// Removes the files of the pods that went while no emulator ran.
    pub async fn remove_leftovers(&self) -> Result<()> {
        let folders: Vec<_> = fs::read_dir(self.0.folder.pods()).into_iter().flatten().flatten().collect();
        if folders.is_empty() {
            return Ok(());
        }
        let pods = Api::<Pod>::all(self.0.client.clone()).list_metadata(&ListParams::default()).await?;
        let existing: BTreeSet<_> = pods.iter().filter_map(|pod| pod.metadata.uid.as_deref()).collect();
        let mut left = folders.iter().filter(|folder| !existing.contains(&*folder.file_name().to_string_lossy()));
        Ok(left.try_for_each(|folder| remove_tree(&folder.path()))?)
    }

    /// For [`Driver::observe`](crate::engine::Driver::observe): a volume's data goes with it, unless it is to be retained.
    pub fn observe(&self, kind: &Kind, change: &Change) {
        let Change::Deleted(object) = change else { return };
        let Some(volume) = kind.is::<PersistentVolume>().then(|| object.decode::<PersistentVolume>().ok()).flatten()
        else {
            return;
        };
        let policy = volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
        if let Some(folder) = volume.folder().filter(|_| policy == Some("Delete")).map(|it| self.0.folder.volume(&it)) {
            tokio::task::spawn_blocking(move || {
                remove_tree(&folder)
                    .unwrap_or_else(|error| tracing::warn!("cannot remove {}: {error}", folder.display()));
            });
        }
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
        let facilities = match &state.facilities {
            Some(facilities) => facilities.clone(),
            None => {
                raise_file_limit();
                let (client, folder, tools) = (client.clone(), folder.clone(), tools.clone());
                state
                    .facilities
                    .insert(Arc::new(Facilities { client, folder, tools, launcher: Launcher::start()? }))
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
        tokio::spawn(worker::run(facilities, network.clone(), pod.clone()));
        Ok(Entry { sandbox, spec, pod })
    }

    /// Gives a sandbox its next version, and has the next poll report it.
    fn publish(&self, state: &mut State, name: &str, change: fn(RawObject) -> Change) -> Result<RawObject> {
        let Some(Entry { sandbox, .. }) = state.entries.get_mut(name) else { bail!("there is no sandbox {name}") };
        state.version += 1;
        sandbox.metadata.resource_version = Some(state.version.to_string());
        let object = RawObject::new(sandbox)?;
        state.changes.get_or_insert_default().push(change(object.clone()));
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

/// A pod takes about ten descriptors and an IPMI port one, and the usual soft limit is 1,024.
pub fn raise_file_limit() {
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}
