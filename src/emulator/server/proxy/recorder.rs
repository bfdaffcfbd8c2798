//! Gives each request to the log of requests, and to the `Tracer`, which records requests for `explore`. All
//! connections share both.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio::sync;

use super::tracer::Tracer;
use crate::{
    diagnose::requests::RequestLog,
    model::{
        api_request::{ApiRequest, Verb},
        disturbance::Action,
    },
};

pub struct Recorder {
    log: Mutex<RequestLog>,
    pub tracer: sync::watch::Sender<Tracer>,
}

impl Recorder {
    pub fn new(log: PathBuf) -> Self {
        Self { log: Mutex::new(RequestLog::at(log)), tracer: sync::watch::Sender::default() }
    }

    /// Adds a finished request or a watch event to `explore`'s recording, if one is being made. Requests, but not watch
    /// events, are also appended to the log. If `explore` wants a failure injected at this request or event, returns
    /// that failure.
    pub fn record(self: &Arc<Self>, mut request: ApiRequest) -> Option<Action> {
        // Any change to the tracer wakes every pod's watches, so the tracer is changed only while `explore` is tracing.
        let is_tracing = self.tracer.borrow().is_tracing();
        let action = if is_tracing { self.change(|tracer| tracer.record(&mut request)) } else { None };
        if let Some(Action::HoldWatch { duration, .. } | Action::MissEvents { duration, .. }) = action {
            tokio::spawn(self.clone().end_hold_after(duration, request.clone()));
        }
        if request.verb != Verb::Event {
            tokio::spawn(self.clone().log_after_the_answer(request));
        }
        action
    }

    /// Appends the request to the log. It first yields to the tasks that send the answer, so that the pod does not wait
    /// for the disk.
    async fn log_after_the_answer(self: Arc<Self>, request: ApiRequest) {
        tokio::task::yield_now().await;
        self.log.lock().unwrap_or_else(PoisonError::into_inner).append(&request);
    }

    async fn end_hold_after(self: Arc<Self>, duration: Duration, fired: ApiRequest) {
        tokio::time::sleep(duration).await;
        self.change(|tracer| tracer.end_hold(&fired));
    }

    /// Changes the state of `explore`'s recording, and wakes the tasks that wait for such a change.
    pub fn change<T: Default>(&self, change: impl FnOnce(&mut Tracer) -> T) -> T {
        let mut result = T::default();
        self.tracer.send_modify(|tracer| result = change(tracer));
        result
    }
}
