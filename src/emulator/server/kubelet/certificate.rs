//! Refuses the requests for a pod whose kubelet has no serving certificate yet.

use axum::{
    extract::{Path, Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde::Deserialize;

use crate::{
    api::{
        keys,
        meta::{Meta, ObjectKey},
    },
    engine::{Handle, View},
};

#[derive(Deserialize)]
pub struct Target {
    namespace: String,
    pod: String,
}

/// Middleware that fails a request if the pod's Node still waits for its serving certificate. A real kubelet would
/// break off the TLS handshake, so the response has the error text that the API server reports in that case.
pub async fn require(
    State(cache): State<Handle>,
    Path(target): Path<Target>,
    request: Request,
    next: Next,
) -> Response {
    let pod = ObjectKey::new(target.namespace, target.pod);
    match cache.read(move |view| is_awaited(view, &pod)).await {
        Some(true) => (StatusCode::INTERNAL_SERVER_ERROR, "remote error: tls: internal error").into_response(),
        _ => next.run(request).await,
    }
}

fn is_awaited(view: &View, pod: &ObjectKey) -> bool {
    let node = view.get::<Pod>(pod).and_then(|pod| view.named::<Node>(pod.spec.as_ref()?.node_name.as_ref()?));
    node.is_some_and(|node| node.annotation(keys::AWAITS_SERVING_CERTIFICATE).is_some())
}
