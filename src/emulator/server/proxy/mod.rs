//! The proxy through which bound pods, which run real programs, reach the API server. It logs each request, and applies
//! the Faults on those pods and the failures that `explore` injects, such as a lost answer.
//!
//! The proxy does only what a real server or network may: it never drops or reorders the events within a watch, and
//! never answers a read with old data. Each request goes on under the pod's own credentials.
//!
//! The modules [`route`], [`wire`], [`fields`] and [`tracer`] hold the decisions, and do no I/O.

mod control;
mod effect;
mod exchange;
mod fields;
mod recorder;
mod route;
mod tls;
mod tracer;
mod watch;
mod wire;

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use axum::serve::Listener;
use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use kube::Client;
use tokio::{
    net::{TcpListener, TcpStream, UnixListener},
    runtime::Builder,
    sync::oneshot,
    task::spawn_blocking,
};

pub use self::tls::KeyFiles;
use self::{exchange::Connection, recorder::Recorder, tls::Tls};
use crate::{
    api::FaultType,
    backends::containers::{Caller, Runtime, beside},
    model::disturbance::SOCKET,
    system::private_socket,
};

/// These are the API server's own limits on the streams of a connection, and on the headers of a request.
const MOST_STREAMS: u32 = 1000;
const MOST_HEADER_BYTES: u32 = 1 << 20;

pub struct Proxy {
    control: UnixListener,
    runtime: Runtime,
    api_server: SocketAddr,
    keys: KeyFiles,
    recorder: Arc<Recorder>,
}

impl Proxy {
    /// Opens the Unix socket in `folder` through which `explore` controls the proxy. The pods' requests will be logged
    /// in the file `log`.
    pub fn bind(folder: &Path, runtime: Runtime, api_server: SocketAddr, keys: KeyFiles, log: PathBuf) -> Result<Self> {
        Ok(Self {
            control: private_socket::bind(folder, SOCKET)?,
            runtime,
            api_server,
            keys,
            recorder: Recorder::new(log).into(),
        })
    }

    /// Runs until it is dropped. It reads and writes no file before the first bound pod starts.
    pub async fn serve(self, client: Client) -> Result<()> {
        let control = axum::serve(self.control, control::routes(self.recorder.clone())).into_future();
        beside(control, async {
            let listener = self.runtime.network().api_listener().await.into_std()?;
            let tls = Arc::new(Tls::load(&self.keys, self.api_server)?);
            on_one_thread(accept(listener, self.runtime, tls, self.recorder, client)).await
        })
        .await
    }
}

/// Runs `work`, and the tasks that it spawns, on a thread of their own until this future is dropped. A request passes
/// through several tasks, and waking another thread for each would take longer than the proxy's own work.
async fn on_one_thread(work: impl Future<Output = Result<()>> + Send + 'static) -> Result<()> {
    let (_alive, dropped) = oneshot::channel::<()>();
    let until_dropped = async {
        tokio::select! {
            ended = work => ended,
            _ = dropped => Ok(()),
        }
    };
    spawn_blocking(|| Builder::new_current_thread().enable_all().build()?.block_on(until_dropped)).await?
}

async fn accept(
    listener: std::net::TcpListener,
    runtime: Runtime,
    tls: Arc<Tls>,
    recorder: Arc<Recorder>,
    client: Client,
) -> Result<()> {
    let mut listener = TcpListener::from_std(listener)?;
    loop {
        let (stream, SocketAddr::V4(from)) = Listener::accept(&mut listener).await else { continue };
        let (runtime, tls, recorder, client) = (runtime.clone(), tls.clone(), recorder.clone(), client.clone());
        tokio::spawn(async move {
            let Some(caller) = Caller::at(&runtime, from).await.map(Arc::new) else { return };
            tokio::select! {
                biased;
                () = caller.until_it_has(FaultType::ApiOutage) => {}
                _ = serve_connection(stream, caller.clone(), tls, recorder, client) => {}
            }
        });
    }
}

async fn serve_connection(
    stream: TcpStream,
    caller: Arc<Caller>,
    tls: Arc<Tls>,
    recorder: Arc<Recorder>,
    client: Client,
) -> Result<(), axum::BoxError> {
    stream.set_nodelay(true)?;
    let (stream, upstream) = tls.accept(stream).await?;
    let connection = Arc::new(Connection { caller, upstream, recorder, client });
    let mut server = auto::Builder::new(TokioExecutor::new());
    server.http1().title_case_headers(true);
    server.http2().max_concurrent_streams(MOST_STREAMS).max_header_list_size(MOST_HEADER_BYTES);
    let answer = service_fn(move |request| connection.clone().answer(request));
    server.serve_connection_with_upgrades(TokioIo::new(stream), answer).await
}
