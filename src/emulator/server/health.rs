//! `/healthz` and `/readyz`.

use std::time::Duration;

use axum::{Router, extract::State, http::StatusCode, routing::get};

use crate::engine::Handle;

/// Under a probe's default time-out of a second.
const PATIENCE: Duration = Duration::from_millis(900);

pub fn routes(cache: Handle) -> Router {
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).with_state(cache)
}

/// The engine answers only once it has listed every kind.
async fn ready(State(cache): State<Handle>) -> (StatusCode, &'static str) {
    match tokio::time::timeout(PATIENCE, cache.read(|_| ())).await {
        Ok(Some(())) => (StatusCode::OK, "ok\n"),
        _ => {
            (StatusCode::SERVICE_UNAVAILABLE, "the emulator is standing by, or has not caught up with the API server\n")
        }
    }
}
