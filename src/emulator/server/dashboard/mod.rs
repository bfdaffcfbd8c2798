//! The dashboard, which is a page that polls three JSON documents.
//!
//! It only reads, and does nothing between requests.

mod cards;
mod filter;
mod guard;
mod overview;
mod rows;
mod throttle;

use std::{
    fs,
    hash::{BuildHasher, RandomState},
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use axum::{
    Json, Router,
    extract::{Query, State},
    http::{
        HeaderMap, StatusCode,
        header::{CONTENT_TYPE, ETAG, IF_NONE_MATCH},
    },
    middleware,
    response::{IntoResponse, Response},
    routing::get,
};
use jiff::Timestamp;
use kube::Client;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    task::{JoinError, spawn_blocking},
    time::timeout,
};

use self::{overview::Reading, throttle::Throttle};
use crate::{
    diagnose::{
        journal,
        timeline::{Chart, html},
        why,
    },
    engine::{Handle, Source},
};

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
const ASSETS: [(&str, &str, &str); 6] = [
    ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
    ("/dashboard/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ("/dashboard/dashboard.js", SCRIPT, include_str!("assets/dashboard.js")),
    ("/dashboard/dashboard.css", STYLE, include_str!("assets/dashboard.css")),
    ("/dashboard/timeline.js", SCRIPT, html::SCRIPT),
    ("/dashboard/timeline.css", STYLE, html::STYLE),
];

/// How long to wait for the API server. It is shorter than the page's own timeout for the emulator's answer.
const API_TIMEOUT: Duration = Duration::from_secs(3);
/// How long to wait while the API server lists the kinds that `why` reads and the cache lacks.
const LIST_TIMEOUT: Duration = Duration::from_secs(10);

/// An error's status and its text, which the page shows as it is.
type Failure = (StatusCode, String);

struct Dashboard {
    cache: Handle,
    cache_throttle: Throttle,
    /// The cluster's state as it was last read from the cache, and the search words of the request that it was read
    /// for.
    latest: Mutex<Option<(Arc<Reading>, String)>>,
    filter_throttle: Throttle,
    journal: Option<PathBuf>,
    journal_throttle: Throttle,
    etags: RandomState,
    client: Client,
}

pub fn routes(cache: Handle, client: Client, journal: Option<PathBuf>) -> Router {
    let dashboard = Dashboard {
        cache,
        cache_throttle: Throttle::new(),
        latest: Mutex::default(),
        filter_throttle: Throttle::new(),
        journal,
        journal_throttle: Throttle::new(),
        etags: RandomState::new(),
        client,
    };
    let documents = Router::new()
        .route("/dashboard/overview.json", get(overview))
        .route("/dashboard/timeline.json", get(timeline))
        .route("/dashboard/health.json", get(health));
    ASSETS
        .into_iter()
        .fold(documents, |routes, (path, type_, body)| routes.route(path, get(([(CONTENT_TYPE, type_)], body))))
        .route_layer(middleware::from_fn(guard::guard))
        .with_state(Arc::new(dashboard))
}

/// Reports whether the API server is up. It asks the server directly, since the cache still answers when it is down.
async fn health(State(dashboard): State<Arc<Dashboard>>) -> Json<Value> {
    let answered = timeout(API_TIMEOUT, dashboard.client.apiserver_version()).await;
    Json(json!({"apiServer": matches!(answered, Ok(Ok(_)))}))
}

#[derive(Deserialize)]
struct Wanted {
    #[serde(default)]
    filter: String,
}

/// Serves the overview. Normally this waits until `cache_throttle` allows another read of the cluster's state. But a
/// request with a new filter reuses the last state instead of waiting, so that a user who is typing a filter sees
/// results at once.
async fn overview(
    State(dashboard): State<Arc<Dashboard>>,
    Query(Wanted { filter }): Query<Wanted>,
) -> Result<Response, Failure> {
    let latest = dashboard.latest.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let reading = match latest {
        Some((reading, made_for)) if made_for != filter && dashboard.cache_throttle.is_pausing() => reading,
        _ => {
            let reading = Arc::new(dashboard.read().await?);
            *dashboard.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some((reading.clone(), filter.clone()));
            reading
        }
    };
    let turn = dashboard.filter_throttle.turn().await;
    let describe = move || Json(reading.overview(&filter, Timestamp::now())).into_response();
    spawn_blocking(|| turn.end_after(describe)).await.map_err(crashed)
}

impl Dashboard {
    /// Reads the cluster's current state for the overview. The engine's thread only hands over a snapshot of its cache,
    /// and `why` runs on another thread, so that the engine is not held up.
    async fn read(&self) -> Result<Reading, Failure> {
        let stopping = || (StatusCode::SERVICE_UNAVAILABLE, "it is stopping".to_owned());
        let turn = self.cache_throttle.turn().await;
        let mut snapshot = self.cache.read(|view| view.snapshot()).await.ok_or_else(stopping)?;
        // `why` reads some kinds that the cache lacks. They are listed now rather than watched, so that they cost
        // nothing while nobody has the dashboard open. If the API server does not answer, only the cached kinds are
        // shown, and the page warns that its data is out of date.
        let source = Source::Cluster(self.client.clone());
        let _ = timeout(LIST_TIMEOUT, why::complete(&mut snapshot, &source)).await;
        // Only a cluster from `up` has a journal.
        let is_from_up = self.journal.is_some();
        let read = move || Reading::of(&snapshot.view(Timestamp::now()), is_from_up);
        spawn_blocking(|| turn.end_after(read)).await.map_err(crashed)
    }
}

fn crashed(error: JoinError) -> Failure {
    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}

/// Serves the timeline chart. The journal is read only if it has changed since the page last asked.
async fn timeline(State(dashboard): State<Arc<Dashboard>>, headers: HeaderMap) -> Result<Response, Failure> {
    let absent = || (StatusCode::NOT_FOUND, "this emulator keeps no journal".to_owned());
    let path = dashboard.journal.clone().ok_or_else(absent)?;
    let file = fs::metadata(&path).map_err(|_| absent())?;
    let etag = format!("\"{:x}\"", dashboard.etags.hash_one((file.len(), file.modified().ok())));
    if headers.get(IF_NONE_MATCH).is_some_and(|known| *known == etag) {
        return Ok(StatusCode::NOT_MODIFIED.into_response());
    }

    let turn = dashboard.journal_throttle.turn().await;
    let draw = move || -> anyhow::Result<_> {
        let Some(history) = journal::read(&path)? else { return Ok(None) };
        Ok(Some(Json(Chart::of(&history, None)?).into_response()))
    };
    let chart = spawn_blocking(|| turn.end_after(draw)).await.map_err(anyhow::Error::from).flatten();
    let chart = chart.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")))?;
    Ok(([(ETAG, etag)], chart.ok_or_else(absent)?).into_response())
}
