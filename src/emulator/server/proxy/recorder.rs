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

/// A request is written to the log this long after its answer, together with those that have followed it. Writing each
/// at once would delay the pod's next request.
const LOG_DELAY: Duration = Duration::from_millis(10);

pub struct Recorder {
    log: Mutex<RequestLog>,
    unlogged: Mutex<Vec<ApiRequest>>,
    pub tracer: sync::watch::Sender<Tracer>,
}

impl Recorder {
    pub fn new(log: PathBuf) -> Self {
        Self {
            log: Mutex::new(RequestLog::at(log)),
            unlogged: Mutex::default(),
            tracer: sync::watch::Sender::default(),
        }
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
            let mut unlogged = self.unlogged.lock().unwrap_or_else(PoisonError::into_inner);
            if unlogged.is_empty() {
                tokio::spawn(self.clone().log_after_delay());
            }
            unlogged.push(request);
        }
        action
    }

    async fn log_after_delay(self: Arc<Self>) {
        tokio::time::sleep(LOG_DELAY).await;
        let requests = std::mem::take(&mut *self.unlogged.lock().unwrap_or_else(PoisonError::into_inner));
        self.log.lock().unwrap_or_else(PoisonError::into_inner).append(&requests);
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
