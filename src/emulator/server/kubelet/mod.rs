//! The part of a kubelet's API that `logs`, `exec`, `cp` and `port-forward` reach.
//!
//! Only the API server can reach real containers, through the socket of [`egress`](super::egress) in the cluster's
//! private folder. Any caller on the emulator's HTTPS port gets the fixed answers of [`stub`].

mod exec;
mod logs;
mod port_forward;
mod spdy;
pub mod stub;

use axum::{
    Router,
    extract::{Path, State},
    response::Response,
    routing::{any, get},
};

use crate::{api::meta::ObjectKey, backends::containers::Runtime};

pub fn routes(runtime: Runtime) -> Router {
    Router::new()
        .route("/containerLogs/{namespace}/{pod}/{container}", get(logs::serve))
        .route("/exec/{namespace}/{pod}/{container}", any(exec::serve))
        .route("/attach/{namespace}/{pod}/{container}", any(attach))
        .route("/portForward/{namespace}/{pod}", any(port_forward::serve))
        .with_state(runtime)
        .merge(stub::node_logs())
}

async fn attach(
    State(runtime): State<Runtime>,
    Path((namespace, pod, container)): Path<(String, String, String)>,
) -> Response {
    match runtime.pod(&ObjectKey::new(namespace, pod)).and_then(|pod| pod.process(&container)) {
        Some(_) => stub::refuse("fauxmetal cannot attach to a container on a stub Node; use `logs -f` or `exec`"),
        None => stub::runs_nothing("there is no process to attach to"),
    }
}
