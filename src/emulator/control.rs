//! Both ends of the Unix socket through which `snapshot save` and `snapshot restore` control a running emulator.
//!
//! Only the cluster's owner can reach the socket, since it is in the cluster's private folder. Each request and each
//! answer is a line of JSON.
//!
//! To *hold* the emulator is to stop its planners and freeze its containers. To *rewind* it is to kill its containers
//! and drop all its work. A save holds the emulator for as long as the command is connected. A restore holds it,
//! rewinds it, writes to etcd, lets its cache catch up, and resumes it. An emulator that has been rewound stays held
//! until a restore resumes it, so that it never acts on a cluster that is half restored.

use std::{
    convert::Infallible,
    fs::File,
    io,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use axum::serve::Listener;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    time::sleep,
};

use crate::{
    api::meta::{Meta, ObjectKey},
    backends::containers::Runtime,
    diagnose::journal::Journal,
    engine::{Core, Delay, Handle, Planner, StoreWrite, View},
    model::{container_id, pod::PodExt, sandbox::Sandbox},
    system::private_socket,
};

const SOCKET: &str = "control.sock";
/// The pause between two polls, while waiting for something that takes only milliseconds.
const PAUSE: Duration = Duration::from_millis(2);

/// The part of the emulator's in-memory state that is saved in a snapshot.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    /// When the container runtime started. The IDs of containers that run real programs are derived from this time. In
    /// a restore, the emulator replaces its own start time with this saved one. It then starts the snapshot's
    /// containers under the IDs that their pods already show, and does not report them as lost.
    pub runtime_started: Timestamp,
    pub delays: Vec<Delay>,
}

#[derive(Serialize, Deserialize)]
enum Request {
    IsAtRest,
    Hold,
    Rewind { revision: u64 },
    CatchUp(Vec<StoreWrite>),
    Resume { snapshot: String, memory: Memory },
    StartingPods,
}

/// A client of the emulator's control socket. CLI commands such as `snapshot restore` use it to control a running
/// emulator.
pub struct Remote(Lines);

impl Remote {
    pub async fn connect(folder: &Path) -> Result<Self> {
        let opened = File::open(folder)?;
        Ok(Self(Lines(BufReader::new(UnixStream::connect(private_socket::short_path(&opened, SOCKET)).await?))))
    }

    /// Whether the planners have acted on every change that they know of.
    pub async fn is_at_rest(&mut self) -> Result<bool> {
        self.ask(Request::IsAtRest).await
    }

    /// Stops the planners and freezes the containers until this value is dropped.
    pub async fn hold(&mut self) -> Result<Memory> {
        self.ask(Request::Hold).await
    }

    /// Kills the containers, and drops the engine's queued and running work. The journal ignores changes after
    /// `revision`, a revision of etcd, since those are the restore's own writes.
    pub async fn rewind(&mut self, revision: u64) -> Result<()> {
        self.ask(Request::Rewind { revision }).await
    }

    /// Makes the emulator scan its data folders again, and returns those of the restore's `writes` to etcd that its
    /// cache does not show yet.
    pub async fn catch_up(&mut self, writes: Vec<StoreWrite>) -> Result<Vec<StoreWrite>> {
        self.ask(Request::CatchUp(writes)).await
    }

    /// Writes the journal's `Restore` line for `snapshot`, and lets the planners start afresh.
    pub async fn resume(&mut self, snapshot: String, memory: Memory) -> Result<()> {
        self.ask(Request::Resume { snapshot, memory }).await
    }

    /// The pods that run real programs, were ready in the snapshot, and are not ready again yet.
    pub async fn starting_pods(&mut self) -> Result<Vec<ObjectKey>> {
        self.ask(Request::StartingPods).await
    }

    async fn ask<T: DeserializeOwned>(&mut self, request: Request) -> Result<T> {
        let exchange = async {
            self.0.send(&request).await?;
            self.0.receive::<Result<T, String>>().await
        };
        exchange.await.context("the emulator has ended")?.map_err(|cause| anyhow!(cause))
    }
}

/// The emulator's end of the socket.
pub struct Control {
    listener: UnixListener,
    /// Whether a restore has begun and not ended.
    pub(super) is_rewound: bool,
}

/// The parts of the emulator that `snapshot save` and `snapshot restore` control through the socket.
pub(super) struct Steered<P> {
    pub engine: Handle,
    pub runtime: Runtime,
    pub runtime_started: Timestamp,
    pub journal: Option<Arc<Mutex<Journal>>>,
    /// Makes the planners for a container runtime that started at the given time.
    pub planners: P,
}

impl Control {
    /// Listens on the socket. Pass `is_rewound` if a restore was interrupted: the emulator then runs no planner until
    /// another restore has finished.
    pub fn bind(folder: &Path, is_rewound: bool) -> Result<Self> {
        Ok(Self { listener: private_socket::bind(folder, SOCKET)?, is_rewound })
    }

    /// Serves one command at a time.
    pub(super) async fn serve(mut self, mut steered: Steered<impl Fn(Timestamp) -> Vec<Planner>>) -> Infallible {
        loop {
            let mut lines = Lines(BufReader::new(Listener::accept(&mut self.listener).await.0));
            let mut awaited = Vec::new();
            while let Ok(request) = lines.receive().await {
                let answer = self.answer(request, &mut steered, &mut awaited).await;
                if lines.send(&answer.map_err(|error| format!("{error:#}"))).await.is_err() {
                    break;
                }
            }
            if !self.is_rewound {
                steered.runtime.set_frozen(false);
                let _ = steered.engine.steer(|core| core.set_held(false)).await;
            }
        }
    }

    async fn answer(
        &mut self,
        request: Request,
        steered: &mut Steered<impl Fn(Timestamp) -> Vec<Planner>>,
        awaited: &mut Vec<AwaitedPod>,
    ) -> Result<Value> {
        let Steered { engine, runtime, runtime_started, journal, planners } = steered;
        let journal = || journal.as_ref().map(|it| it.lock().unwrap_or_else(PoisonError::into_inner));
        Ok(match request {
            Request::IsAtRest => json!(engine.steer(|core| core.is_at_rest()).await?),
            Request::Hold => {
                engine.steer(|core| core.set_held(true)).await?;
                while engine.steer(|core| core.is_sending()).await? {
                    sleep(PAUSE).await;
                }
                runtime.set_frozen(true);
                json!(Memory { runtime_started: *runtime_started, delays: engine.steer(|core| core.delays()).await? })
            }
            Request::Rewind { revision } => {
                self.is_rewound = true;
                journal().into_iter().for_each(|mut journal| journal.end_stretch(revision));
                engine.drop_all_work().await?;
                runtime.remove_sandboxes()?;
                let has_sandboxes = |core: &mut Core| core.view(Timestamp::now()).total::<Sandbox>() > 0;
                while runtime.is_using_data() || engine.steer(has_sandboxes).await? {
                    sleep(PAUSE).await;
                }
                Value::Null
            }
            Request::CatchUp(mut writes) => {
                runtime.find_data()?;
                let unseen = engine.steer(move |core| {
                    writes.retain(|write| !core.has_seen(write));
                    writes
                });
                json!(unseen.await?)
            }
            Request::Resume { snapshot, memory: Memory { runtime_started: started, delays } } => {
                journal().into_iter().for_each(|mut journal| journal.begin_stretch(&snapshot));
                let planners = planners(started);
                let begun = engine.steer(move |core| {
                    core.begin_again(planners, delays, Timestamp::now());
                    let awaited = AwaitedPod::all(&core.view(Timestamp::now()));
                    // If the planners started now, they would plan every object before this request is answered, which
                    // takes long in a large cluster. So if the restore command has no pods to wait for, planning stays
                    // stopped until the command disconnects, a moment later.
                    core.set_held(awaited.is_empty());
                    awaited
                });
                (*awaited, *runtime_started, self.is_rewound) = (begun.await?, started, false);
                Value::Null
            }
            Request::StartingPods if awaited.is_empty() => json!([]),
            Request::StartingPods => {
                let mut pods = std::mem::take(awaited);
                let starting = engine.steer(move |core| {
                    // Every pod counts as starting until the planners are idle, since they may not have acted on the
                    // restored pods yet.
                    pods.retain(|pod| !core.is_idle() || pod.is_starting(&core.view(Timestamp::now())));
                    pods
                });
                *awaited = starting.await?;
                json!(Vec::from_iter(awaited.iter().map(|pod| &pod.key)))
            }
        })
    }
}

/// A pod that was ready in the snapshot, with the IDs of those of its containers that were running a real process.
struct AwaitedPod {
    key: ObjectKey,
    uid: String,
    containers: Vec<String>,
}

impl AwaitedPod {
    fn all(view: &View) -> Vec<Self> {
        let ready = view.all::<Pod>().into_iter().filter(|pod| pod.is_ready() && !pod.is_deleting());
        let pods = ready.map(|pod| {
            let real = pod.container_statuses().filter(|it| container_id::of_process(it).is_some());
            let running = real.filter(|it| it.state.as_ref().is_some_and(|state| state.running.is_some()));
            let containers = running.filter_map(|it| it.container_id.clone()).collect();
            Self { key: pod.key(), uid: pod.id().to_owned(), containers }
        });
        pods.filter(|pod| !pod.containers.is_empty()).collect()
    }

    /// Whether any container is on its way to being ready. A container that has ended does not count. Nor does one that
    /// has no sandbox, as when its kubelet is down.
    fn is_starting(&self, view: &View) -> bool {
        let Some(Sandbox { spec, status, .. }) = view.named(&self.uid) else { return false };
        self.containers.iter().filter(|id| spec.processes.contains_key(*id)).any(|id| {
            let process = status.as_ref().and_then(|status| status.processes.get(id));
            process.is_none_or(|process| !process.is_ready && process.exit.is_none())
        })
    }
}

struct Lines(BufReader<UnixStream>);

impl Lines {
    async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        self.0.write_all(line.as_bytes()).await
    }

    async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        match self.0.read_line(&mut line).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(serde_json::from_str(&line)?),
        }
    }
}
