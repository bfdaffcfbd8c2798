//! One Redfish service that acts as the BMC of every host.
//!
//! A client sees only the hosts whose Secret holds the client's credentials, so the service looks like a single
//! server's BMC. [`service`] decides what a request means, and this file does the I/O.

mod access;
mod documents;
mod error;
mod odata;
mod operations;
mod resource;
mod service;
mod sessions;

use std::sync::{Arc, Mutex, PoisonError};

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
use uuid::Uuid;

use self::{
    access::Login,
    error::Error,
    resource::Resource,
    service::{Answer, Proof, Request},
    sessions::Sessions,
};
use super::bmc::Bmcs;
use crate::engine::View;

const LARGEST_BODY: usize = 1 << 20;
const TOKEN_HEADER: &str = "x-auth-token";

#[derive(Clone)]
struct Redfish {
    bmcs: Bmcs,
    sessions: Arc<Mutex<Sessions>>,
}

pub fn routes(bmcs: Bmcs) -> Router {
    let mark_version = async |mut response: Response| {
        response.headers_mut().insert("odata-version", HeaderValue::from_static("4.0"));
        response
    };
    ["/redfish", "/redfish/", "/redfish/{*path}"]
        .into_iter()
        .fold(Router::new(), |router, path| router.route(path, any(handle)))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(map_response(mark_version))
        .with_state(Redfish { bmcs, sessions: Arc::default() })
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
    redfish.answer(request).await
}

fn proof(headers: &HeaderMap) -> Option<Proof> {
    let token = headers.get(TOKEN_HEADER).and_then(|token| Uuid::try_parse_ascii(token.as_bytes()).ok());
    token.map(Proof::Token).or_else(|| {
        let basic = headers.typed_get::<Authorization<Basic>>()?;
        Some(Proof::Password(Login::new(basic.username().as_bytes(), basic.password().as_bytes())))
    })
}

impl Redfish {
    async fn answer(self, request: Request) -> Result<Response, Error> {
        let Self { bmcs, sessions } = self;
        let decide = move |view: &View| match service::answer(
            view,
            &mut sessions.lock().unwrap_or_else(PoisonError::into_inner),
            &request,
        ) {
            Ok(Answer::Done(write)) => (Ok(Answer::Done(None)), write.map(|write| *write)),
            answer => (answer, None),
        };
        Ok(match bmcs.answer(decide).await.map_err(|cause| Error::Unavailable(cause.to_string()))?? {
            Answer::Document(document) => Json(document).into_response(),
            Answer::Xml(text) => ([(CONTENT_TYPE, "application/xml")], text).into_response(),
            Answer::LoggedIn { token, session, document } => {
                let headers = [(TOKEN_HEADER, token.simple().to_string())];
                let location = [(LOCATION, Resource::Session(session).to_string())];
                (StatusCode::CREATED, headers, location, Json(document)).into_response()
            }
            Answer::Done(_) => StatusCode::NO_CONTENT.into_response(),
        })
    }
}
