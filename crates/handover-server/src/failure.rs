//! Errors as responses.

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use handover::{Code, Error, Status};
use schemars::JsonSchema;
use serde::Serialize;

/// A request that was refused, or could not be carried out.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Failure {
    /// Always `failed`.
    status: Status,
    error: Error,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            status: Status::Failed,
            error: for_client(error),
        }
    }
}

/// Where the store is, and what ails it, is for the server's log.
pub(crate) fn for_client(error: Error) -> Error {
    match error.code() {
        Code::Store => Error::new(
            Code::Store,
            "the store is not available",
            "try again; the server's log has the cause",
        ),
        _ => error,
    }
}

pub(crate) fn invalid(message: impl Into<String>, hint: &str) -> Error {
    Error::new(Code::InvalidInput, message, hint)
}

pub(crate) fn status_of(error: &Error) -> StatusCode {
    match error.code() {
        Code::InvalidInput | Code::InvalidContext | Code::UnknownAgent => StatusCode::BAD_REQUEST,
        Code::Unauthorized => StatusCode::UNAUTHORIZED,
        Code::Forbidden => StatusCode::FORBIDDEN,
        Code::UnknownThread | Code::NotFound => StatusCode::NOT_FOUND,
        Code::Busy
        | Code::KeyReused
        | Code::NotPending
        | Code::ApprovalExpired
        | Code::WrongState => StatusCode::CONFLICT,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::Overloaded => StatusCode::TOO_MANY_REQUESTS,
        Code::Store | Code::LeaseLost | Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Code::Provider | Code::Tool => StatusCode::BAD_GATEWAY,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = status_of(&self.error);
        let header = match status {
            StatusCode::UNAUTHORIZED => {
                Some([(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))])
            }
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some([(RETRY_AFTER, 1.into())])
            }
            _ => None,
        };
        (status, header, Json(self)).into_response()
    }
}
