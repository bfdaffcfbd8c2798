//! The part of a kubelet's API that `logs`, `exec`, `attach`, `cp` and `port-forward` reach.
//!
//! These routes reach real containers, so they are served only to the API server, on the socket of
//! [`egress`](super::egress) in the cluster's private folder. The emulator's HTTPS port, which anyone can call, gives
//! only the fixed answers of [`stub`].

mod attach;
mod certificate;
mod exec;
mod logs;
mod port_forward;
mod session;
mod spdy;
pub mod stub;
mod websocket;

use axum::{
    Router,
    middleware::from_fn_with_state,
    routing::{any, get},
};

use crate::backends::containers::Runtime;

pub fn routes(runtime: Runtime) -> Router {
    Router::new()
        .route("/containerLogs/{namespace}/{pod}/{container}", get(logs::serve))
        .route("/exec/{namespace}/{pod}/{container}", any(exec::serve))
        .route("/attach/{namespace}/{pod}/{container}", any(attach::serve))
        .route("/portForward/{namespace}/{pod}", any(port_forward::serve))
        .route_layer(from_fn_with_state(runtime.network().cache().clone(), certificate::require))
        .with_state(runtime)
        .merge(stub::node_logs())
}
