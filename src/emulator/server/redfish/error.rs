//! Errors, in Redfish's form.

use axum::{
    Json,
    http::{
        StatusCode,
        header::{ALLOW, WWW_AUTHENTICATE},
    },
    response::{AppendHeaders, IntoResponse, Response},
};
use serde_json::json;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("The credentials are missing or wrong; use those in the Secret that the host's spec.bmc names")]
    Unauthorized,
    #[error("There is no such resource; follow the links from /redfish/v1")]
    NotFound,
    #[error("This resource takes only {0}")]
    Method(&'static str),
    #[error("The body is larger than the limit of 1 MiB")]
    TooLarge,
    #[error("The body is not JSON: {0}")]
    MalformedJson(String),
    #[error("The body cannot be used: {0}")]
    BadValue(String),
    /// The hardware cannot carry out the request in its present state.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unavailable(String),
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, id) = match self {
            Self::Unauthorized => (StatusCode::UNAUTHORIZED, "NoValidSession"),
            Self::NotFound => (StatusCode::NOT_FOUND, "ResourceMissingAtURI"),
            Self::Method(_) => (StatusCode::METHOD_NOT_ALLOWED, "GeneralError"),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "GeneralError"),
            Self::MalformedJson(_) => (StatusCode::BAD_REQUEST, "MalformedJSON"),
            Self::BadValue(_) => (StatusCode::BAD_REQUEST, "GeneralError"),
            Self::Refused(_) => (StatusCode::CONFLICT, "GeneralError"),
            Self::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "ServiceTemporarilyUnavailable"),
        };
        let header = match self {
            Self::Unauthorized => Some((WWW_AUTHENTICATE, r#"Basic realm="Redfish""#)),
            Self::Method(allowed) => Some((ALLOW, allowed)),
            _ => None,
        };
        let message = self.to_string();
        let details = json!({"MessageId": format!("Base.1.0.{id}"), "Message": message, "Severity": "Critical"});
        let error = json!({"code": "Base.1.0.GeneralError", "message": message, "@Message.ExtendedInfo": [details]});
        (status, AppendHeaders(header), Json(json!({"error": error}))).into_response()
    }
}
