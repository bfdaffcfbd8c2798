//! Relays a watch event by event, so that the watch can be held back or ended between two events.
//!
//! While a watch is held back, nothing more is read from the server, which therefore sees only a slow client.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use futures::stream;
use http::{Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use jiff::Timestamp;

use super::{recorder::Recorder, tracer::Hold, wire::Framing};
use crate::{
    api::FaultType,
    backends::containers::Caller,
    model::api_request::{ApiRequest, Verb},
};

struct Watch {
    request: ApiRequest,
    caller: Arc<Caller>,
    recorder: Arc<Recorder>,
    framing: Framing,
    body: Incoming,
    /// The bytes that have arrived from the API server, and have not been delivered to the pod yet.
    arrived: Bytes,
    has_expired: bool,
}

pub fn relay(
    answer: Response<Incoming>,
    request: ApiRequest,
    caller: Arc<Caller>,
    recorder: Arc<Recorder>,
) -> Response<Body> {
    let content_type = answer.headers().get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
    let framing = Framing::of(content_type.unwrap_or_default());
    recorder.change(|tracer| tracer.open_watch(&request));
    answer.map(|body| {
        let watch = Watch { request, caller, recorder, framing, body, arrived: Bytes::new(), has_expired: false };
        Body::from_stream(stream::unfold(watch, |mut watch| async { Some((watch.next().await.transpose()?, watch)) }))
    })
}

impl Watch {
    async fn next(&mut self) -> hyper::Result<Option<Bytes>> {
        if self.has_expired {
            return Ok(None);
        }
        let Some(event) = self.read().await? else { return Ok(None) };
        self.trace(&event);
        let mut tracer = self.recorder.tracer.subscribe();
        let is_free = tracer.wait_for(|tracer| {
            let hold = tracer.hold_on(&self.request);
            self.has_expired |= hold == Some(Hold::Loss);
            hold.is_none()
        });
        drop(is_free.await);
        self.caller.until_it_lacks(FaultType::StaleWatch).await;
        Ok(Some(if self.has_expired { self.framing.expiry().into() } else { event }))
    }

    /// Reads the next event. If the stream ends in the middle of an event, the incomplete event is passed on as it is.
    async fn read(&mut self) -> hyper::Result<Option<Bytes>> {
        loop {
            if let Some(length) = self.framing.first_length(&self.arrived) {
                return Ok(Some(self.arrived.split_to(length)));
            }
            let Some(frame) = self.body.frame().await else {
                return Ok(Some(std::mem::take(&mut self.arrived)).filter(|rest| !rest.is_empty()));
            };
            let more = frame?.into_data().unwrap_or_default();
            self.arrived = if self.arrived.is_empty() { more } else { [&*self.arrived, &*more].concat().into() };
        }
    }

    fn trace(&self, event: &[u8]) {
        let is_tracing = self.recorder.tracer.borrow().is_tracing();
        if is_tracing && let Some((change, object)) = self.framing.read(event) {
            let mut event =
                ApiRequest { at: Timestamp::now(), verb: Verb::Event, change: Some(change), ..self.request.clone() };
            object.describe(&mut event.target);
            self.recorder.record(event);
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.recorder.change(|tracer| tracer.close_watch(&self.request));
    }
}
