//! Serves `/healthz` and `/readyz`.

use std::time::Duration;

use axum::{Router, extract::State, http::StatusCode, routing::get};

use crate::engine::Handle;

/// How long to wait for the engine. It is less than a probe's default timeout of one second.
const ENGINE_TIMEOUT: Duration = Duration::from_millis(900);

pub fn routes(cache: Handle) -> Router {
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).with_state(cache)
}

/// The emulator is ready if the engine answers, which it does only once it has listed every kind.
async fn ready(State(cache): State<Handle>) -> (StatusCode, &'static str) {
    match tokio::time::timeout(ENGINE_TIMEOUT, cache.read(|_| ())).await {
        Ok(Some(())) => (StatusCode::OK, "ok\n"),
        _ => {
            (StatusCode::SERVICE_UNAVAILABLE, "the emulator is standing by, or has not caught up with the API server\n")
        }
    }
}
