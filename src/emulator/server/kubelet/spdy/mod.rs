//! Upgrades the API server's requests for `exec`, `attach` and `port-forward` to SPDY.

mod frames;

use axum::{
    extract::Request,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;

pub use self::frames::Stream;
use super::stub;
use crate::backends::containers::beside;

const PROTOCOL_HEADER: &str = "x-stream-protocol-version";

/// Upgrades a request to SPDY, and passes the client's streams to `serve`. The future that `serve` returns is dropped
/// when the client disconnects.
pub fn upgrade<F: Future<Output = ()> + Send + 'static>(
    request: Request,
    protocol: &'static str,
    serve: impl FnOnce(mpsc::UnboundedReceiver<Stream>) -> F + Send + 'static,
) -> Response {
    let offered = request.headers().get_all(PROTOCOL_HEADER).iter().filter_map(|value| value.to_str().ok());
    if !offered.flat_map(|list| list.split(',')).any(|offer| offer.trim() == protocol) {
        return stub::refuse(format!("fauxmetal speaks only {protocol} over SPDY; use that, or a WebSocket"));
    }
    tokio::spawn(async move {
        let Ok(connection) = hyper::upgrade::on(request).await else { return };
        let (opened, streams) = mpsc::unbounded_channel();
        // The connection stays open after `serve` ends. The client closes it once it has read everything.
        let _ = beside(serve(streams), frames::run(TokioIo::new(connection), opened)).await;
    });
    let headers =
        [(header::CONNECTION.as_str(), "Upgrade"), (header::UPGRADE.as_str(), "SPDY/3.1"), (PROTOCOL_HEADER, protocol)];
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}
