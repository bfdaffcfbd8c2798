//! Timeouts for requests. They limit how long a server may stay silent, so a large answer that keeps coming is never
//! cut off.

use std::{
    env,
    sync::Arc,
    task::{self, Poll},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use http::{Method, Request, Response, Uri};
use http_body_util::{BodyExt, StreamBody};
use kube::{
    Client, Config,
    client::{Body, ClientBuilder, DynBody},
};
use tokio::time::timeout;
use tower::{BoxError, Service, layer::layer_fn, util::BoxService};
use url::form_urlencoded;

use crate::api::duration;

/// The environment variable that sets every limit in [`Deadlines`] to one duration.
const VARIABLE: &str = "FAUXMETAL_REQUEST_TIMEOUT";
/// The parameter that tells the API server when to end a watch.
const WATCH_TIMEOUT: &str = "timeoutSeconds";
/// How late the API server may be in ending a watch.
const WATCH_MARGIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Deadlines {
    read: Duration,
    /// The limit for writes. It is longer than the API server's own timeout, so that if a webhook hangs, the caller
    /// gets the server's error, which names that webhook.
    write: Duration,
    /// The longest that one watch request lasts before the server ends it and the caller must resume the watch.
    watch: Duration,
    pub download: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error("the API server at {server} has said nothing for {} in answer to {method} {path}", duration::format(*.limit))]
struct Silence {
    server: Arc<str>,
    method: Method,
    path: String,
    limit: Duration,
}

impl Deadlines {
    const DEFAULT: Self = Self {
        read: Duration::from_secs(30),
        write: Duration::from_secs(65),
        watch: Duration::from_secs(60),
        download: Duration::from_secs(60),
    };

    pub fn from_env() -> Result<Self> {
        let Some(text) = env::var_os(VARIABLE).filter(|text| !text.is_empty()) else { return Ok(Self::DEFAULT) };
        let limit = duration::parse(&text.to_string_lossy()).with_context(|| format!("cannot use {VARIABLE}"))?;
        ensure!(limit >= Duration::from_secs(1), "{VARIABLE} must be at least 1s");
        Ok(Self { read: limit, write: limit, watch: limit, download: limit })
    }

    /// Builds a client whose requests all have these deadlines. `server` is the API server's name in error messages.
    pub fn client(self, mut config: Config, server: &str) -> kube::Result<Client> {
        // No connect timeout is needed: a request's deadline covers connecting too, and gives a more helpful error.
        config.connect_timeout = None;
        let limit_silence = layer_fn(|inner| Limited { inner, deadlines: self, server: server.into() });
        Ok(ClientBuilder::try_from(config)?.with_layer(&limit_silence).build())
    }

    /// Returns the longest silence allowed before a request's answer begins, and the longest within the answer.
    ///
    /// A healthy watch is silent while nothing changes, just like a watch whose connection has died. To tell them
    /// apart, the request is changed to ask the server to end the watch soon. The caller then resumes it, as after any
    /// timeout.
    fn apply<B>(&self, request: &mut Request<B>) -> (Duration, Duration) {
        if request.method() != Method::GET {
            return (self.write, self.write);
        }
        let query = Vec::from_iter(form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()));
        let value = |name: &str| query.iter().find(|(key, _)| key == name).map(|(_, value)| &**value);
        if !["watch", "follow"].into_iter().any(|name| matches!(value(name), Some("true" | "1"))) {
            return (self.read, self.read);
        }
        let Some(asked) = value(WATCH_TIMEOUT).and_then(|asked| asked.parse::<u64>().ok()).filter(|asked| *asked > 0)
        else {
            // The caller set no timeout on this stream, so its silence is not limited. If the stream were ended early,
            // the caller would think that it was complete.
            return (self.read, Duration::MAX);
        };
        let seconds = asked.min(self.watch.as_secs());
        let mut shortened = form_urlencoded::Serializer::new(String::new());
        shortened.extend_pairs(query.iter().filter(|(key, _)| key != WATCH_TIMEOUT));
        let shortened = shortened.append_pair(WATCH_TIMEOUT, &seconds.to_string()).finish();
        if let Ok(uri) = Uri::try_from(format!("{}?{shortened}", request.uri().path())) {
            *request.uri_mut() = uri;
        }
        (self.read, Duration::from_secs(seconds) + WATCH_MARGIN)
    }
}

/// Wraps kube's own stack of services, and puts the deadlines on each request.
struct Limited {
    inner: BoxService<Request<Body>, Response<Box<DynBody>>, BoxError>,
    deadlines: Deadlines,
    server: Arc<str>,
}

impl Service<Request<Body>> for Limited {
    type Response = Response<Box<DynBody>>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, context: &mut task::Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let (first, between) = self.deadlines.apply(&mut request);
        let (server, method, path) = (self.server.clone(), request.method().clone(), request.uri().path().to_owned());
        let silence = move |limit| Silence { server, method, path, limit };
        let limited = timeout(first, self.inner.call(request)).map(move |answer| match answer {
            Ok(response) => Ok(response?.map(|body| until_silent(body, silence(between)))),
            Err(_) => Err(silence(first).into()),
        });
        limited.boxed()
    }
}

/// Ends a body with the error `silence` if its next piece takes longer than `silence.limit`.
fn until_silent(body: Box<DynBody>, silence: Silence) -> Box<DynBody> {
    let frames = stream::unfold(Some((body, silence)), |state| async move {
        let (mut body, silence) = state?;
        match timeout(silence.limit, body.frame()).await {
            Ok(frame) => Some((frame?, Some((body, silence)))),
            Err(_) => Some((Err(silence.into()), None)),
        }
    });
    Box::new(StreamBody::new(StreamExt::boxed(frames.fuse())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_watch_that_may_end_is_shortened() {
        const ENDLESS: u64 = Duration::MAX.as_secs();
        for (method, asked, sent, limits) in [
            ("GET", "/pods?limit=500", "/pods?limit=500", (30, 30)),
            ("POST", "/pods", "/pods", (65, 65)),
            (
                "GET",
                "/pods?&watch=true&timeoutSeconds=290&a=b%3Dc",
                "/pods?watch=true&a=b%3Dc&timeoutSeconds=60",
                (30, 65),
            ),
            ("GET", "/pods?watch=1&timeoutSeconds=2", "/pods?watch=1&timeoutSeconds=2", (30, 7)),
            ("GET", "/pods?watch=true", "/pods?watch=true", (30, ENDLESS)),
            ("GET", "/pods/a/log?follow=true", "/pods/a/log?follow=true", (30, ENDLESS)),
        ] {
            let mut request = Request::builder().method(method).uri(asked).body(()).unwrap();
            let (first, between) = Deadlines::DEFAULT.apply(&mut request);
            assert_eq!((request.uri().to_string().as_str(), (first.as_secs(), between.as_secs())), (sent, limits));
        }
    }
}
