//! `logs`

use std::{convert::Infallible, future::ready, io, time::Duration};

use axum::{
    body::Body,
    extract::{Path, Query, State},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde::Deserialize;
use tokio::sync::broadcast::{Receiver, error::RecvError};

use super::stub;
use crate::{
    api::{
        meta::ObjectKey,
        pod::{PodExt, RestartPolicy},
    },
    runtime::{
        Runtime,
        logs::{self, Line, Run},
    },
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    follow: bool,
    previous: bool,
    timestamps: bool,
    tail_lines: Option<usize>,
    limit_bytes: Option<usize>,
    since_seconds: Option<u64>,
    since_time: Option<Timestamp>,
}

pub async fn serve(
    State(runtime): State<Runtime>,
    Path((namespace, name, container)): Path<(String, String, String)>,
    Query(options): Query<Options>,
) -> Response {
    let Some(pod) = runtime.pod(&ObjectKey::new(namespace, &name)).filter(|pod| pod.is_bound(&container)) else {
        return stub::no_logs();
    };
    let process = pod.process(&container);
    // While a container waits for its next start, its latest run is also its previous one.
    let is_between_runs = process.is_none() && pod.spec.borrow().pod.restart_policy() != RestartPolicy::Never;
    let run = if options.previous && !is_between_runs { Run::Previous } else { Run::Latest };
    let read = match process.filter(|_| options.follow && !options.previous) {
        Some(process) => process.log.follow(),
        None => logs::read(&pod.container_folder(&container), run).map(|lines| (lines, None)),
    };
    match read {
        Ok((lines, more)) => options.respond(lines, more),
        Err(error) if error.kind() != io::ErrorKind::NotFound => stub::refuse(format!("cannot read the log: {error}")),
        Err(_) if options.previous => {
            stub::refuse(format!("previous terminated container {container:?} in pod {name:?} not found"))
        }
        Err(_) => {
            stub::refuse(format!("container {container:?} in pod {name:?} is waiting to start: ContainerCreating"))
        }
    }
}

impl Options {
    fn respond(self, mut lines: Vec<Line>, more: Option<Receiver<Line>>) -> Response {
        lines.drain(..self.tail_lines.map_or(0, |tail| lines.len().saturating_sub(tail)));
        let age_limit =
            self.since_seconds.and_then(|seconds| Timestamp::now().checked_sub(Duration::from_secs(seconds)).ok());
        let since = self.since_time.or(age_limit).unwrap_or(Timestamp::MIN);
        let more = stream::unfold(more, async |mut more| {
            loop {
                match more.as_mut()?.recv().await {
                    Ok(line) => return Some((line, more)),
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return None,
                }
            }
        });
        let lines = stream::iter(lines).chain(more).filter(move |line| ready(line.at >= since));
        let chunks = lines.scan(self.limit_bytes.unwrap_or(usize::MAX), move |room, Line { at, text }| {
            let mut chunk = if self.timestamps { [format!("{at:.9} ").into_bytes(), text].concat() } else { text };
            chunk.truncate(*room);
            *room -= chunk.len();
            ready((!chunk.is_empty()).then_some(Ok::<_, Infallible>(chunk)))
        });
        Body::from_stream(chunks).into_response()
    }
}
