//! Keeps the sandboxes, and answers the engine's requests for them.

use std::{
    cmp::Reverse,
    net::Ipv4Addr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use futures::future::BoxFuture;
use itertools::Itertools;
use kube::Client;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::sync::watch;

use super::{
    data::DataFolders, folder::Folder, launcher::Launcher, network::Network, pod::RunningPod,
    supervisor::RuntimeContext, worker,
};
use crate::{
    api::meta::{Meta, ObjectKey},
    engine::{Change, Checked, Effect, ExternalStore, Outcome, Row, Table, Watch},
    model::sandbox::{Sandbox, SandboxSpec},
};

/// The container runtime. It starts no process and no thread before the first sandbox is created.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    client: Client,
    folder: Folder,
    network: Arc<Network>,
    data: Arc<DataFolders>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    context: Option<Arc<RuntimeContext>>,
    entries: Table<Entry>,
}

#[derive(Clone)]
struct Entry {
    sandbox: Sandbox,
    /// Dropping this sender ends the task that runs the sandbox.
    spec: watch::Sender<SandboxSpec>,
    pod: Arc<RunningPod>,
}

impl Row for Entry {
    type Object = Sandbox;

    fn object_mut(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}

impl Runtime {
    pub fn new(client: Client, folder: Folder, network: Arc<Network>) -> Self {
        let data = Arc::new(DataFolders::open(folder.clone()));
        Self(Arc::new(Shared { client, folder, network, data, state: Mutex::default() }))
    }

    pub fn network(&self) -> &Network {
        &self.0.network
    }

    /// Finds a pod that runs real processes. If a deleted pod's sandbox still exists when a new pod has the same name,
    /// this returns the new pod.
    pub fn pod(&self, key: &ObjectKey) -> Option<Arc<RunningPod>> {
        let state = self.lock();
        let named = state.entries.rows().filter(|entry| entry.sandbox.spec.pod.key() == *key);
        named.max_by_key(|entry| entry.sandbox.spec.pod.created_at()).map(|entry| entry.pod.clone())
    }

    /// Lists the pods that have this address, the newest first.
    pub(super) fn pods_at(&self, address: Ipv4Addr) -> Vec<Arc<RunningPod>> {
        let state = self.lock();
        let found = state.entries.rows().filter(|entry| entry.sandbox.spec.address == Some(address));
        found.sorted_by_key(|entry| Reverse(entry.sandbox.spec.pod.created_at())).map(|it| it.pod.clone()).collect()
    }

    /// Returns the runtime's two stores, which serve the kinds `Sandbox` and `DataFolder`.
    pub fn stores(&self) -> [Arc<dyn ExternalStore>; 2] {
        [Arc::new(self.clone()), self.0.data.clone()]
    }

    /// Freezes every process of every container with `SIGSTOP`, or resumes them with `SIGCONT`.
    pub fn set_frozen(&self, is_frozen: bool) {
        let signal = if is_frozen { Signal::STOP } else { Signal::CONT };
        for entry in self.lock().entries.rows() {
            entry.pod.processes().values().for_each(|(process, _)| process.signal_all(signal));
        }
    }

    /// Deletes every sandbox, which kills its containers. The containers are gone once [`Self::is_using_data`] is
    /// false.
    pub fn remove_sandboxes(&self) -> Result<()> {
        let entries = &mut self.lock().entries;
        Vec::from_iter(entries.rows().cloned()).into_iter().try_for_each(|entry| entries.remove(entry))
    }

    pub fn is_using_data(&self) -> bool {
        self.0.data.is_in_use()
    }

    /// Scans the disk for data folders again, after the restore of a snapshot has replaced them.
    pub fn find_data(&self) -> Result<()> {
        self.0.data.find()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn start(&self, state: &mut State, sandbox: Sandbox) -> Result<Entry> {
        let Shared { client, folder, network, data, .. } = &*self.0;
        let context = match &state.context {
            Some(context) => context.clone(),
            None => {
                raise_file_limit();
                let (client, cache, folder) = (client.clone(), network.cache().clone(), folder.clone());
                state
                    .context
                    .insert(Arc::new(RuntimeContext { client, cache, folder, launcher: Launcher::start()? }))
                    .clone()
            }
        };
        data.track(&sandbox)?;
        let (spec, changes) = watch::channel(sandbox.spec.clone());
        let pod = Arc::new(RunningPod::new(changes, folder.clone()));

        let (runtime, mut statuses) = (self.clone(), pod.status.subscribe());
        let (name, uid) = (sandbox.short_name().to_owned(), sandbox.id().to_owned());
        tokio::spawn(async move {
            while statuses.changed().await.is_ok() {
                let state = &mut *runtime.lock();
                let Some(mut entry) = state.entries.get(&name).filter(|it| it.sandbox.id() == uid).cloned() else {
                    break;
                };
                entry.sandbox.status = Some(statuses.borrow_and_update().clone());
                let _ = runtime.0.data.track(&entry.sandbox);
                let _ = state.entries.put(entry);
            }
        });
        let (work, data, uid) =
            (worker::run(context, network.clone(), pod.clone()), data.clone(), sandbox.id().to_owned());
        tokio::spawn(async move {
            work.await;
            data.release(&uid)
        });
        Ok(Entry { sandbox, spec, pod })
    }
}

impl ExternalStore for Runtime {
    fn watch(&self) -> Watch {
        Watch::of::<Sandbox>()
    }

    fn poll(&self) -> Vec<Change> {
        self.lock().entries.poll()
    }

    fn until_next_poll(&self) -> BoxFuture<'_, ()> {
        self.lock().entries.until_changed()
    }

    fn request(&self, effect: &Effect) -> Result<Outcome> {
        let state = &mut *self.lock();
        let entry = match state.entries.check(effect)? {
            Checked::Answered(outcome) => return Ok(outcome),
            Checked::Delete(entry) => return state.entries.remove(entry).map(|()| Outcome::Accepted),
            Checked::Create(sandbox) => self.start(state, sandbox)?,
            Checked::Patch { row: entry, .. } => {
                self.0.data.track(&entry.sandbox)?;
                entry.spec.send_replace(entry.sandbox.spec.clone());
                entry
            }
        };
        state.entries.put(entry).map(Outcome::Object)
    }
}

/// Raises the limit on open files as far as allowed. The usual soft limit is 1,024, but each pod takes about ten file
/// descriptors, and each IPMI port takes one.
pub fn raise_file_limit() {
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}
