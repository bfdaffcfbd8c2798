//! The admission webhooks, under upstream's names and paths.
//!
//! A webhook is a pure function that a controller's descriptor names. Its HTTP route and its registration with the API
//! server are derived from that descriptor.

mod caller;
pub mod registration;
mod replacement;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    http::StatusCode,
    middleware,
    response::{IntoResponse, Response},
    routing::post,
};
use kube::{
    Client,
    core::{DynamicObject, admission::AdmissionReview},
};
use tokio::time::{Instant, sleep};

pub use self::caller::Token;
use crate::{
    controllers::{
        descriptor::{
            Options,
            webhook::{self, Denial, Handler, Request, Webhook},
        },
        registry,
    },
    engine::Handle,
};

/// The size limit of an AdmissionReview, which holds two versions of an object of up to 3 MiB each.
const LARGEST_REVIEW: usize = 7 << 20;

/// How long a webhook waits for an object that it needs, and that has not reached the cache yet.
const CACHE_TIMEOUT: Duration = Duration::from_secs(5);

/// Which webhooks are served, and to whom.
pub struct Webhooks {
    served: Vec<Webhook>,
    /// The token that callers must send. It is `None` for a cluster that `fauxmetal up` did not make, since that
    /// cluster's API server has no token to send.
    token: Option<Token>,
}

impl Webhooks {
    /// Chooses the webhooks to serve. Without a token, callers are not authenticated, as in real OpenShift. In that
    /// case only the webhooks without side effects are served.
    pub fn new(options: &Options, token: Option<Token>) -> Self {
        let mut served = registry::webhooks(options);
        served.retain(|webhook| token.is_some() || matches!(webhook.handler, Handler::Decide(_)));
        Self { served, token }
    }
}

pub fn routes(cache: &Handle, client: &Client, Webhooks { served, token }: Webhooks) -> Router {
    let add = |router: Router, webhook: Arc<Webhook>| {
        let (cache, client) = (cache.clone(), client.clone());
        router.route(&webhook.path(), post(move |Json(review)| answer(cache, client, webhook, review)))
    };
    let routes = served.into_iter().map(Arc::new).fold(Router::new(), add).layer(DefaultBodyLimit::max(LARGEST_REVIEW));
    match token {
        Some(token) => routes.route_layer(middleware::from_fn_with_state(token, caller::only_api_server)),
        None => routes,
    }
}

/// Answers one admission request. The API server treats any response but an AdmissionReview as a failure of the
/// webhook.
async fn answer(
    cache: Handle,
    client: Client,
    webhook: Arc<Webhook>,
    review: AdmissionReview<DynamicObject>,
) -> Response {
    let Ok(request) = review.try_into().map(Arc::<Request>::new) else {
        return (StatusCode::BAD_REQUEST, "the AdmissionReview has no request\n").into_response();
    };
    if matches!(webhook.handler, Handler::DeleteUnusedCrd)
        && !request.dry_run
        && webhook.only_names.contains(&request.name)
        && let Err(error) = replacement::delete_unused_crd(&client, &request.name).await
    {
        tracing::warn!("cannot remove the CRD {} for the user's own: {error:#}", request.name);
    }
    let deadline = Instant::now() + CACHE_TIMEOUT;
    loop {
        let (webhook, asked) = (Arc::clone(&webhook), Arc::clone(&request));
        match cache.read(move |view| webhook.decide(view, &asked)).await {
            Some(Err(Denial::NotYet(_))) if Instant::now() < deadline => sleep(Duration::from_millis(20)).await,
            Some(decision) => return Json(webhook::response(&request, decision).into_review()).into_response(),
            None => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
        }
    }
}
