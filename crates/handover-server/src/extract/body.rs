//! Reads a JSON body, within limits on its size and on the time that it takes to arrive.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::{FromRequest, Request};
use futures_util::StreamExt;
use handover::{Code, Error};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::error::{ApiError, invalid_input};
use crate::extract::SEE_OPENAPI;

/// The largest body. It leaves room for a message's attachments in Base64.
const MAX_BODY_BYTES: usize = 32 * 1024 * 1024;

/// The most JSON values in a body. Once parsed, a value can take a hundred times as many bytes.
const MAX_VALUES: usize = 200_000;

/// How long a whole body may take to arrive.
const BODY_TIMEOUT: Duration = Duration::from_secs(120);

/// How long the rest of a body that is too large is read and thrown away.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(3);

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The request's body, parsed as JSON whatever its content type says.
pub(crate) struct JsonBody<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _state: &S) -> Result<Self, ApiError> {
        let bytes = read_in_time(request.into_body()).await?;
        Ok(Self(parse(&bytes)?))
    }
}

/// The request's body as [`JsonBody`] reads it, or the default if the body is empty.
pub(crate) struct OptionalBody<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Default> FromRequest<S> for OptionalBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _state: &S) -> Result<Self, ApiError> {
        let bytes = read_in_time(request.into_body()).await?;
        if bytes.trim_ascii().is_empty() {
            return Ok(Self(T::default()));
        }
        let body: Option<T> = parse(&bytes)?;
        Ok(Self(body.unwrap_or_default()))
    }
}

async fn read_in_time(body: Body) -> Result<Vec<u8>, Error> {
    let Ok(result) = timeout(BODY_TIMEOUT, read(body)).await else {
        let message = format!("the body did not arrive in {BODY_TIMEOUT:?}");
        return Err(invalid_input(message, "send it again"));
    };
    result
}

async fn read(body: Body) -> Result<Vec<u8>, Error> {
    let announced_bytes = body.size_hint().lower();
    let mut chunks = body.into_data_stream();
    if announced_bytes > MAX_BODY_BYTES as u64 {
        return Err(refuse_as_too_large(chunks));
    }

    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| {
            invalid_input(format!("the body broke off: {error}"), "send it again")
        })?;
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_BODY_BYTES {
            return Err(refuse_as_too_large(chunks));
        }
    }
    Ok(bytes)
}

/// Returns the error for a body that is too large, and discards the rest of it in the background.
///
/// Most clients read the response only once they have sent everything. If the server stopped
/// reading, they would see nothing but a broken pipe.
fn refuse_as_too_large(mut rest: BodyDataStream) -> Error {
    let discard = async move { while let Some(Ok(_)) = rest.next().await {} };
    tokio::spawn(timeout(DISCARD_TIMEOUT, discard));

    Error::too_large("the request's body", MAX_BODY_BYTES)
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    // Each value takes at least one byte, so those of a short body need not be counted.
    if bytes.len() > MAX_VALUES && estimate_values(bytes) > MAX_VALUES {
        return Err(Error::new(
            Code::TooLarge,
            format!("the request's body holds more than the limit of {MAX_VALUES} JSON values"),
            "name a thread, and send only the new message",
        ));
    }

    let json = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    let json = str::from_utf8(json).map_err(invalid_body)?;
    serde_json::from_str(&handover::mend_surrogates(json)).map_err(invalid_body)
}

fn invalid_body(error: impl std::fmt::Display) -> Error {
    invalid_input(format!("the body is not valid: {error}"), SEE_OPENAPI)
}

/// Returns roughly how many values a JSON text holds: its commas and opening brackets.
fn estimate_values(json: &[u8]) -> usize {
    let mut values = 0;
    let mut is_in_string = false;

    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => {
                // The escaped byte is skipped, because it may be a quote.
                bytes.next();
            }
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => values += 1,
            _ => {}
        }
    }
    values
}
