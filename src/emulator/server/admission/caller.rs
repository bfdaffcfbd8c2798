//! Checks that a webhook's caller is the API server. The check is needed because every user of this machine, and every
//! pod, can reach the webhooks' port.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::StatusCode,
    middleware::Next,
    response::{IntoResponse, Response},
};
use axum_extra::headers::{Authorization, HeaderMapExt, authorization::Bearer};
use subtle::ConstantTimeEq;

/// The reply to a caller without the token. Its status is 403, because the API server hides a 401's body from its user.
const REFUSAL: &str = "fauxmetal's webhooks answer only the cluster's API server, and this request lacks its token; \
                       if it comes from that server, restart the cluster with `fauxmetal stop` and `fauxmetal up`\n";

/// The bearer token that the API server of a cluster from `up` sends with each admission review.
#[derive(Clone)]
pub struct Token(pub Arc<str>);

/// Middleware that rejects a request without the API server's token, before the request's body is read.
pub async fn only_api_server(State(Token(expected)): State<Token>, request: Request, next: Next) -> Response {
    match request.headers().typed_get::<Authorization<Bearer>>() {
        Some(sent) if sent.token().as_bytes().ct_eq(expected.as_bytes()).into() => next.run(request).await,
        _ => (StatusCode::FORBIDDEN, REFUSAL).into_response(),
    }
}
