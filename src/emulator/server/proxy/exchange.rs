//! Passes one request of a pod to the API server, and the answer back. An error here cuts the request off, as a broken
//! network would.

use std::{future, sync::Arc};

use anyhow::{Result, bail, ensure};
use axum::{
    Json,
    body::{Body, Bytes, to_bytes},
    response::IntoResponse,
};
use http::{HeaderValue, Request, Response, StatusCode, header, request::Parts};
use hyper::{body::Incoming, upgrade};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use kube::Client;

use super::{
    effect::Before,
    recorder::Recorder,
    route::Route,
    tls::Upstream,
    watch,
    wire::{self, Head},
};
use crate::{
    api::FaultType,
    backends::containers::{Caller, relay},
    model::{
        api_request::{ApiRequest, Change, Target, Verb},
        disturbance::Action,
    },
};

/// The largest body of a write that the proxy reads. It is far above the API server's limit of 3 MiB, so that a write
/// that is too large gets the API server's own refusal.
const LARGEST_WRITE: usize = 32 << 20;

pub struct Connection {
    pub caller: Arc<Caller>,
    pub upstream: Upstream,
    pub recorder: Arc<Recorder>,
    /// The emulator's own client.
    pub client: Client,
}

/// A guard that passes its request to the `Recorder` when it is dropped, so that a request is logged even if the client
/// gives up on it.
struct Entry<'a> {
    request: Option<ApiRequest>,
    recorder: &'a Arc<Recorder>,
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        if let Some(request) = self.request.take() {
            self.recorder.record(request);
        }
    }
}

impl Connection {
    pub async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        ensure!(!self.caller.has(FaultType::ApiOutage), "the API server is out");
        let Route { verb, target, collection, is_dry_run } = Route::of(request.method(), request.uri());
        let (at, pod, account) = (Timestamp::now(), self.caller.key.clone(), self.caller.account.clone());
        let record = ApiRequest { at, pod, account, verb, target, status: None, change: None, is_disturbed: false };
        let request = for_server(request, verb);

        let is_traced = verb.is_write() && !is_dry_run && self.recorder.tracer.borrow().is_tracing();
        let mut answer = if self.caller.has(FaultType::ApiErrors) && fastrand::bool() {
            to_bytes(request.into_body(), LARGEST_WRITE).await?;
            self.fail(record, StatusCode::INTERNAL_SERVER_ERROR)
        } else if let Some(collection) = collection.filter(|_| is_traced) {
            // `explore` is recording this write. That happens in a task of its own, so that the record is finished even
            // if the client gives up.
            let answer = tokio::spawn(self.trace(request, record, collection)).await??;
            let Some(answer) = answer else { return future::pending().await };
            answer
        } else {
            self.forward(request, record).await?
        };
        answer.headers_mut().remove(header::TRANSFER_ENCODING);
        Ok(answer)
    }

    async fn forward(&self, mut request: Request<Body>, record: ApiRequest) -> Result<Response<Body>> {
        let mut entry = Entry { request: None, recorder: &self.recorder };
        let record = entry.request.insert(record);
        let pod_side = request.headers().contains_key(header::UPGRADE).then(|| upgrade::on(&mut request));
        let mut answer = self.upstream.send(request).await?;
        record.status = Some(answer.status().as_u16());
        match (record.verb, answer.status(), pod_side) {
            (_, StatusCode::SWITCHING_PROTOCOLS, Some(pod_side)) => {
                tokio::spawn(tunnel(self.caller.clone(), pod_side, upgrade::on(&mut answer)));
                Ok(answer.map(|_| Body::empty()))
            }
            (Verb::Watch, StatusCode::OK, _) => {
                Ok(watch::relay(answer, record.clone(), self.caller.clone(), self.recorder.clone()))
            }
            // The URL of a creation has no name, so the name is taken from the answer.
            (Verb::Create, StatusCode::CREATED, _) if record.target.name.is_none() => {
                let answer = read_whole(answer).await?;
                Head::of(answer.body()).into_iter().for_each(|head| head.describe(&mut record.target));
                Ok(answer.map(Body::from))
            }
            _ => Ok(answer.map(Body::new)),
        }
    }

    /// Forwards a write, and finds out what it changed. If this is the write at which `explore` injects its failure,
    /// injects that failure. Returns `None` if the failure was to kill the client. No answer may be sent then, since
    /// the client's processes could still read it in the moment that they take to die.
    async fn trace(
        self: Arc<Self>,
        request: Request<Body>,
        mut record: ApiRequest,
        collection: String,
    ) -> Result<Option<Response<Body>>> {
        let (parts, body) = request.into_parts();
        let body = to_bytes(body, LARGEST_WRITE).await?;
        let is_creation = record.verb == Verb::Create && record.target.name.is_none();
        if let Some(head) = Head::of(&body).filter(|_| is_creation) {
            head.describe(&mut record.target);
        }
        let before = Before::read(&self.client, collection, &record, parts.uri.query().unwrap_or_default()).await;
        before.describe(&mut record.target);

        let to_fail = self.recorder.tracer.borrow().may_fail(&record);
        if let Some(wanted) = to_fail {
            let change = match (before.foreseen(&record), record.target.subresource.as_deref()) {
                (Some(change), _) => change,
                (None, None | Some("status")) => self.dry_run(&before, parts.clone(), body.clone()).await,
                // `fauxmetal explore` wants to fail a write that makes the change `wanted`. For any other subresource,
                // a dry run does not return the object, so it cannot show the change. But all writes to such a
                // subresource change the same fields, and `explore` took `wanted` from an earlier one. So this write is
                // assumed to make that change too.
                (None, Some(_)) => Some(wanted),
            };
            if let Some(status) = self.recorder.change(|it| it.fail(&ApiRequest { change, ..record.clone() })) {
                return Ok(Some(self.fail(record, status.try_into()?)));
            }
        }

        let is_undecided = self.recorder.change(|tracer| tracer.await_decision(&record));
        let answer = self.send_whole(parts, body.clone()).await;
        record.status = answer.as_ref().ok().map(|answer| answer.status().as_u16());
        if let Some(answer) = answer.as_ref().ok().filter(|answer| answer.status().is_success()) {
            let head = Head::of(answer.body());
            record.change = before.change(&record, &body, head.as_ref()).await;
            if let Some(head) = head.filter(|_| record.change == Some(Change::Created)) {
                head.describe(&mut record.target);
            }
        }
        let action = self.recorder.record(record);
        if is_undecided {
            self.recorder.change(|tracer| tracer.decide(&self.caller.key));
        }
        match action {
            Some(Action::Kill) => {
                self.caller.kill();
                Ok(None)
            }
            Some(Action::LoseAnswer) => bail!("the answer is lost"),
            _ => Ok(Some(answer?.map(Body::from))),
        }
    }

    /// Returns what an update or a patch would change.
    async fn dry_run(&self, before: &Before<'_>, mut parts: Parts, body: Bytes) -> Option<Change> {
        parts.uri =
            format!("{}?dryRun=All&{}", parts.uri.path(), parts.uri.query().unwrap_or_default()).parse().ok()?;
        parts.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
        let answer = self.send_whole(parts, body).await.ok().filter(|answer| answer.status().is_success())?;
        before.change_to(&serde_json::from_slice(answer.body()).ok()?)
    }

    async fn send_whole(&self, parts: Parts, body: Bytes) -> Result<Response<Bytes>> {
        read_whole(self.upstream.send(Request::from_parts(parts, body.into())).await?).await
    }

    fn fail(&self, record: ApiRequest, status: StatusCode) -> Response<Body> {
        let answer = failure(status, &record.target);
        self.recorder.record(ApiRequest { status: Some(status.as_u16()), is_disturbed: true, ..record });
        answer
    }
}

fn failure(status: StatusCode, target: &Target) -> Response<Body> {
    (status, Json(wire::failure(status.as_u16(), target))).into_response()
}

/// Removes the headers that concern only the pod's own connection, and asks for an answer that the proxy can read.
fn for_server(mut request: Request<Incoming>, verb: Verb) -> Request<Body> {
    let headers = request.headers_mut();
    headers.remove(header::TRANSFER_ENCODING);
    headers.remove(header::EXPECT);
    if !headers.contains_key(header::UPGRADE) {
        headers.remove(header::CONNECTION);
    }
    if verb.is_write() || verb == Verb::Watch {
        headers.remove(header::ACCEPT_ENCODING);
    }
    request.map(Body::new)
}

async fn read_whole(answer: Response<Incoming>) -> Result<Response<Bytes>> {
    let (parts, body) = answer.into_parts();
    Ok(Response::from_parts(parts, to_bytes(Body::new(body), usize::MAX).await?))
}

/// Copies the bytes of an upgraded connection, until it ends or the pod loses the API server.
async fn tunnel(caller: Arc<Caller>, pod_side: upgrade::OnUpgrade, server_side: upgrade::OnUpgrade) {
    let Ok((pod_side, server_side)) = tokio::try_join!(pod_side, server_side) else { return };
    tokio::select! {
        () = caller.until_it_has(FaultType::ApiOutage) => {}
        () = relay::both_ways(TokioIo::new(pod_side), TokioIo::new(server_side)) => {}
    }
}
