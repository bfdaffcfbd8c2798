//! Serves `/metrics`: upstream's `mapi_*` metrics, and ours about deletions.
//!
//! Gauges are computed from the cache at each scrape. Counters and the histogram are stored, and updated at each
//! change.

mod counters;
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

pub use self::counters::Counters;
use crate::engine::Handle;

pub fn routes(cache: Handle, counters: Counters) -> Router {
    Router::new().route("/metrics", get(scrape)).with_state((cache, counters))
}

async fn scrape(State((cache, counters)): State<(Handle, Counters)>) -> Result<impl IntoResponse, StatusCode> {
    let mut registry = Registry::default();
    for samples in cache.read(state::samples).await.ok_or(StatusCode::SERVICE_UNAVAILABLE)? {
        registry.register_collector(Box::new(samples));
    }
    counters.register(&mut registry);
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
}
