//! One Redfish service that stands for the BMC of every host.
//!
//! Credentials see only the hosts whose Secret holds them, so to a client it looks like one server's BMC.
//! [`service`] decides what a request means; this file does the I/O.

mod access;
mod documents;
mod error;
mod odata;
mod operations;
mod resource;
mod service;
mod sessions;

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State, rejection::BytesRejection},
    http::{
        HeaderMap, HeaderValue, Method, StatusCode, Uri,
        header::{CONTENT_TYPE, LOCATION},
    },
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::any,
};
use axum_extra::headers::{Authorization, HeaderMapExt, authorization::Basic};
use kube::Client;
use uuid::Uuid;

use self::{
    access::Login,
    error::Error,
    resource::Resource,
    service::{Answer, Proof, Request},
    sessions::Sessions,
};
use crate::{
    api::{BareMetalHost, meta::ObjectKey},
    engine::{Handle, Outcome, View},
};

const LARGEST_BODY: usize = 1 << 20;
const TOKEN_HEADER: &str = "x-auth-token";
/// Ends a request that waits for a cache or an API server which is not coming.
const TIMEOUT: Duration = Duration::from_secs(30);
/// How long the cache is given between two looks, when it is known to be behind.
const CATCH_UP: Duration = Duration::from_millis(5);

#[derive(Clone)]
struct Redfish {
    cache: Handle,
    client: Client,
    sessions: Arc<Mutex<Sessions>>,
}

pub fn routes(cache: Handle, client: Client) -> Router {
    let mark_version = async |mut response: Response| {
        response.headers_mut().insert("odata-version", HeaderValue::from_static("4.0"));
        response
    };
    ["/redfish", "/redfish/", "/redfish/{*path}"]
        .into_iter()
        .fold(Router::new(), |router, path| router.route(path, any(handle)))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(map_response(mark_version))
        .with_state(Redfish { cache, client, sessions: Arc::default() })
}

async fn handle(
    State(redfish): State<Redfish>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Error> {
    let body = body.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Error::TooLarge,
        _ => Error::MalformedJson(rejection.body_text()),
    })?;
    let method = if method == Method::HEAD { Method::GET } else { method };
    let request = Request { method, path: uri.path().to_owned(), proof: proof(&headers), body };
    let answered = tokio::time::timeout(TIMEOUT, redfish.answer(request)).await;
    answered.map_err(|_| Error::Unavailable("The API server does not answer".to_owned()))?
}

fn proof(headers: &HeaderMap) -> Option<Proof> {
    let token = headers.get(TOKEN_HEADER).and_then(|token| Uuid::try_parse_ascii(token.as_bytes()).ok());
    token.map(Proof::Token).or_else(|| {
        let basic = headers.typed_get::<Authorization<Basic>>()?;
        Some(Proof::Password(Login::new(basic.username().as_bytes(), basic.password().as_bytes())))
    })
}

impl Redfish {
    async fn answer(&self, request: Request) -> Result<Response, Error> {
        loop {
            let (sessions, request) = (Arc::clone(&self.sessions), request.clone());
            let decide = move |view: &View| {
                service::answer(view, &mut sessions.lock().unwrap_or_else(PoisonError::into_inner), &request)
            };
            let write = match self.read(decide).await?? {
                Answer::Document(document) => return Ok(Json(document).into_response()),
                Answer::Xml(text) => return Ok(([(CONTENT_TYPE, "application/xml")], text).into_response()),
                Answer::LoggedIn { token, session, document } => {
                    let headers = [(TOKEN_HEADER, token.simple().to_string())];
                    let location = [(LOCATION, Resource::Session(session).to_string())];
                    return Ok((StatusCode::CREATED, headers, location, Json(document)).into_response());
                }
                Answer::Done(None) => return Ok(StatusCode::NO_CONTENT.into_response()),
                Answer::Done(Some(write)) => write,
            };
            match write.send(&self.client).await {
                Outcome::Object(host) => {
                    self.until_cached(write.target.key, host.version()).await?;
                    return Ok(StatusCode::NO_CONTENT.into_response());
                }
                Outcome::Refused(cause) | Outcome::Throttled(cause) | Outcome::Unknown(cause) => {
                    return Err(Error::Unavailable(format!("The host cannot be written: {cause}")));
                }
                // The host has changed or gone, so the request is decided again.
                _ => tokio::time::sleep(CATCH_UP).await,
            }
        }
    }

    /// So that a client reads what it has written.
    async fn until_cached(&self, host: ObjectKey, version: u64) -> Result<(), Error> {
        let is_behind = move |view: &View| {
            let cached = view.get::<BareMetalHost>(&host).and_then(|host| host.metadata.resource_version.as_ref());
            cached.and_then(|cached| cached.parse::<u64>().ok()).is_some_and(|cached| cached < version)
        };
        while self.read(is_behind.clone()).await? {
            tokio::time::sleep(CATCH_UP).await;
        }
        Ok(())
    }

    async fn read<T: Send + 'static>(&self, read: impl FnOnce(&View) -> T + Send + 'static) -> Result<T, Error> {
        self.cache.read(read).await.ok_or_else(|| Error::Unavailable("The emulator is stopping".to_owned()))
    }
}
