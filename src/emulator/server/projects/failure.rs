//! Turns an error into the Status with which a request for projects fails.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use kube::core::Status;
use serde_json::json;

/// The Status of a failed request. If the API server refused, its own answer is passed on as it is.
pub struct Failure(Box<Status>);

impl Failure {
    pub fn new(code: StatusCode, reason: &str, message: &str) -> Self {
        Self(Status::failure(message, reason).with_code(code.as_u16()).boxed())
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        match error.into().downcast() {
            Ok(kube::Error::Api(status)) => Self(status),
            Ok(error) => Self::new(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable", &error.to_string()),
            Err(error) => Self::new(StatusCode::BAD_REQUEST, "BadRequest", &error.to_string()),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let (code, mut status) = (StatusCode::from_u16(self.0.code).unwrap_or(StatusCode::BAD_GATEWAY), json!(self.0));
        (status["apiVersion"], status["kind"]) = ("v1".into(), "Status".into());
        (code, Json(status)).into_response()
    }
}
