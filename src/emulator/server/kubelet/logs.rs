//! Serves `kubectl logs`.

use std::{convert::Infallible, io, time::Duration};

use axum::{
    body::Body,
    extract::{Path, Query, State},
    response::{IntoResponse, Response},
};
use futures::stream;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;

use super::stub;
use crate::{
    api::meta::ObjectKey,
    backends::containers::{
        Runtime,
        logs::{Follower, Line, Run},
    },
    engine::View,
    model::pod::{PodExt, RestartPolicy},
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
    let key = ObjectKey::new(namespace, &name);
    let Some(pod) = runtime.pod(&key).filter(|pod| pod.is_bound(&container)) else {
        return stub::no_logs();
    };
    // While a container waits to be restarted, `--previous` means its latest run, which has just ended.
    let is_between_runs =
        pod.process(&container).is_none() && pod.spec.borrow().pod.restart_policy() != RestartPolicy::Never;
    let run = if options.previous && !is_between_runs { Run::Previous } else { Run::Latest };
    match pod.log(&container).read(run) {
        Ok((lines, follower)) => options.respond(lines, follower),
        Err(error) if error.kind() != io::ErrorKind::NotFound => refuse(format!("cannot read the log: {error}")),
        Err(_) if options.previous => {
            refuse(format!("previous terminated container {container:?} in pod {name:?} not found"))
        }
        Err(_) => {
            let reason = waiting_reason(&runtime, key, container.clone()).await;
            let reason = reason.as_deref().unwrap_or("ContainerCreating");
            refuse(format!("container {container:?} in pod {name:?} is waiting to start: {reason}"))
        }
    }
}

/// Refuses a request in plain text, since the API server uses the response's body as its own error message.
fn refuse(message: String) -> Response {
    (http::StatusCode::BAD_REQUEST, message).into_response()
}

async fn waiting_reason(runtime: &Runtime, pod: ObjectKey, container: String) -> Option<String> {
    let read = move |view: &View| {
        let status = view.get::<Pod>(&pod)?.container_statuses().find(|status| status.name == container)?;
        status.state.as_ref()?.waiting.as_ref()?.reason.clone()
    };
    runtime.network().cache().read(read).await?
}

impl Options {
    fn respond(self, mut lines: Vec<Line>, follower: Option<Follower>) -> Response {
        lines.drain(..self.tail_lines.map_or(0, |tail| lines.len().saturating_sub(tail)));
        let age_limit =
            self.since_seconds.and_then(|seconds| Timestamp::now().checked_sub(Duration::from_secs(seconds)).ok());
        let reply = Reply {
            stored: Some(lines),
            follower: follower.filter(|_| self.follow && !self.previous),
            since: self.since_time.or(age_limit).unwrap_or(Timestamp::MIN),
            has_timestamps: self.timestamps,
            is_at_line_start: true,
            bytes_left: self.limit_bytes.unwrap_or(usize::MAX),
        };
        let chunks = stream::unfold(reply, async |mut reply| Some((Ok::<_, Infallible>(reply.next().await?), reply)));
        Body::from_stream(chunks).into_response()
    }
}

/// The part of a log that is still to be sent.
struct Reply {
    stored: Option<Vec<Line>>,
    follower: Option<Follower>,
    since: Timestamp,
    has_timestamps: bool,
    is_at_line_start: bool,
    bytes_left: usize,
}

impl Reply {
    async fn next(&mut self) -> Option<Vec<u8>> {
        if let Some(lines) = self.stored.take() {
            return Some(self.format(lines));
        }
        match self.follower.as_mut().filter(|_| self.bytes_left > 0)?.next().await {
            Ok(lines) => Some(self.format(lines?)),
            Err(error) => {
                // The HTTP status has been sent, so only the text can tell the client of the error.
                self.follower = None;
                Some(format!("\nfauxmetal: the rest of this log is missing: {error}\n").into_bytes())
            }
        }
    }

    fn format(&mut self, lines: Vec<Line>) -> Vec<u8> {
        let mut chunk = Vec::new();
        for Line { at, text } in lines.into_iter().filter(|line| line.at >= self.since) {
            if self.has_timestamps && self.is_at_line_start {
                chunk.extend(format!("{at:.9} ").into_bytes());
            }
            self.is_at_line_start = text.ends_with(b"\n");
            chunk.extend(text);
        }
        chunk.truncate(self.bytes_left);
        self.bytes_left -= chunk.len();
        chunk
    }
}
