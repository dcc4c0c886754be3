//! Errors as HTTP responses.

use std::time::Duration;

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use handover::{Code, Error, Status};
use schemars::JsonSchema;
use serde::Serialize;

/// How long a client should wait before it asks again, unless the error says how long.
const DEFAULT_PAUSE: Duration = Duration::from_secs(1);

/// The answer to a request that was refused, or could not be carried out.
#[derive(Clone, Serialize, JsonSchema)]
#[schemars(rename = "Failure")]
pub(crate) struct ApiError {
    /// This is always `failed`.
    status: Status,
    error: Error,
    #[serde(skip)]
    http_status: StatusCode,
}

impl ApiError {
    /// Replaces the HTTP status that the error's code would give.
    pub fn with_status(mut self, status: StatusCode) -> Self {
        self.http_status = status;
        self
    }

    /// Returns a response as an end user may see it, which changes only one that is an `ApiError`.
    pub fn redact(mut response: Response) -> Response {
        let Some(mut failure) = response.extensions_mut().remove::<Self>() else {
            return response;
        };
        failure.error = failure.error.redacted();
        (response.status(), failure).into_response()
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self {
            status: Status::Failed,
            http_status: status_of(&error),
            error: for_client(error),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = self.http_status;
        let pause = self.error.retry_after().unwrap_or(DEFAULT_PAUSE);
        let mut response = (status, Json(&self)).into_response();
        response.extensions_mut().insert(self);

        let headers = response.headers_mut();
        match status {
            StatusCode::UNAUTHORIZED => {
                headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                let whole_seconds = pause.as_secs_f64().ceil() as u64;
                headers.insert(RETRY_AFTER, whole_seconds.max(1).into());
            }
            _ => {}
        }
        response
    }
}

/// Returns the error as a client may see it.
pub(crate) fn for_client(mut error: Error) -> Error {
    let is_retryable = error.is_retryable();

    // Where the store is and why it failed are only for the server's log.
    if error.code() == Code::Store {
        let hint = "try again; the server's log has the cause";
        let run = error.run().cloned();
        error = Error::new(Code::Store, "the store is not available", hint);
        if let Some(run) = run {
            error = error.with_run(run);
        }
    }

    // Some codes are retryable by nature. A client has only the JSON, so the field must say so too.
    error.with_retryable(is_retryable)
}

/// Creates the error for a request that cannot be used as it was sent.
pub(crate) fn invalid_input(message: impl Into<String>, hint: &str) -> Error {
    Error::new(Code::InvalidInput, message, hint)
}

/// Returns the HTTP status that an error is answered with.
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
        | Code::Stale
        | Code::WrongState => StatusCode::CONFLICT,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::Overloaded => StatusCode::TOO_MANY_REQUESTS,
        Code::Store | Code::LeaseLost | Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Code::Provider | Code::Tool | Code::Guardrail => StatusCode::BAD_GATEWAY,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
