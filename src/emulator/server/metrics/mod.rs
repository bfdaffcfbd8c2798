//! `/metrics`: upstream's `mapi_*`, and ours about deletions.
//!
//! What is true now is read from the cache at each scrape. Only what has happened is counted as it goes by.

mod history;
mod samples;
mod state;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use prometheus_client::{encoding::prometheus_text, registry::Registry};

pub use self::history::History;
use crate::engine::Handle;

pub fn routes(cache: Handle, history: History) -> Router {
    Router::new().route("/metrics", get(scrape)).with_state((cache, history))
}

async fn scrape(State((cache, history)): State<(Handle, History)>) -> Result<impl IntoResponse, StatusCode> {
    let mut registry = Registry::default();
    for samples in cache.read(state::samples).await.ok_or(StatusCode::SERVICE_UNAVAILABLE)? {
        registry.register_collector(Box::new(samples));
    }
    history.register(&mut registry);
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
}
