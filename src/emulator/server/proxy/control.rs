//! The HTTP routes by which `explore` starts and fetches a trace, which is a recording of the pods' API requests. Only
//! the cluster's owner can reach the socket on which they are served.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, State},
    routing::{get, put},
};

use super::recorder::Recorder;
use crate::model::{
    api_request::ApiRequest,
    disturbance::{Disturbance, Trace},
};

pub fn routes(recorder: Arc<Recorder>) -> Router {
    Router::new()
        .route("/trace", put(begin))
        .route("/trace/{skipped}", get(trace))
        .route("/fired", get(until_fired))
        .with_state(recorder)
}

async fn begin(recorder: State<Arc<Recorder>>, Json(disturbance): Json<Option<Disturbance>>) -> Json<()> {
    recorder.change(|tracer| tracer.begin(disturbance));
    Json(())
}

async fn trace(recorder: State<Arc<Recorder>>, Path(skipped): Path<usize>) -> Json<Trace> {
    Json(recorder.tracer.borrow().trace(skipped))
}

async fn until_fired(recorder: State<Arc<Recorder>>) -> Json<Option<ApiRequest>> {
    let mut tracer = recorder.tracer.subscribe();
    Json(tracer.wait_for(|it| it.fired().is_some()).await.ok().and_then(|it| it.fired().cloned()))
}
