//! The kubelet API's answers for a simulated container, which runs no process.
//!
//! The answers are the same for every stub and reveal nothing, so callers are not authenticated.

use axum::{
    Json, Router,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{any, get},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;

const RUNS_NOTHING: &str = "fauxmetal: this pod is on a stub Node and runs nothing";

pub fn routes() -> Router {
    Router::new()
        .route("/containerLogs/{*container}", get(async || no_logs()))
        .route("/exec/{*container}", any(async || no_exec()))
        .route("/attach/{*container}", any(async || no_attach()))
        .route("/portForward/{*pod}", any(async || no_ports()))
        .merge(node_logs())
}

/// The routes that `oc adm node-logs` asks for.
pub(super) fn node_logs() -> Router {
    let refuse = || get(async || refuse("fauxmetal: this Node is a stub, which has no journal and no /var/log"));
    Router::new().route("/logs/", refuse()).route("/logs/{*path}", refuse())
}

pub(super) fn no_logs() -> Response {
    format!("{RUNS_NOTHING}, so it has no logs\n").into_response()
}

pub(super) fn no_exec() -> Response {
    runs_nothing("no command can run in it")
}

pub(super) fn no_attach() -> Response {
    runs_nothing("there is no process to attach to")
}

pub(super) fn no_ports() -> Response {
    runs_nothing("it listens on no port")
}

fn runs_nothing(consequence: &str) -> Response {
    refuse(format!("{RUNS_NOTHING}, so {consequence}"))
}

/// Refuses a request with a Kubernetes `Status`, whose message reaches the user intact over any streaming protocol.
pub(super) fn refuse(message: impl ToString) -> Response {
    let code = StatusCode::BAD_REQUEST;
    let status = Status {
        status: Some("Failure".to_owned()),
        reason: Some("BadRequest".to_owned()),
        message: Some(message.to_string()),
        code: Some(code.as_u16().into()),
        ..Status::default()
    };
    (code, Json(status)).into_response()
}
