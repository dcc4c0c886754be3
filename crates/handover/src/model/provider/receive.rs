//! Reads a provider's response into a draft, whole or as a stream, within limits.

use std::fmt;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use handover_core::Error;
use hyper::header::{CONTENT_TYPE, HeaderMap};
use sse_stream::SseByteStream;

use super::Provider;
use super::decode::{DecodeError, Flow, ReplyReader};
use super::draft::Draft;
use crate::model::failure::FailureKind;
use crate::model::{Deltas, ProviderFailure};
use crate::plumbing::http::{self, BodyError, Endpoint, Response, SendError};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

const MAX_ERROR_BYTES: usize = 64 * KIB;
const MAX_REPLY_BYTES: usize = 16 * MIB;

/// The limit of a stream is higher, since a stream spends some hundred bytes on each token.
const MAX_STREAM_BYTES: usize = 64 * MIB;

/// The data of the event with which OpenAI, and many who imitate it, end a stream.
const END_OF_STREAM: &str = "[DONE]";

/// The time to wait after a stream's last event for the end of the body, which frees the
/// connection for another request.
const LINGER: Duration = Duration::from_millis(100);

/// Waits for a response, and reads its reply into `draft`. Streamed text also goes to `deltas`.
pub(super) async fn read_reply(
    pending: impl Future<Output = Result<Response, SendError>>,
    provider: &Provider,
    draft: &mut Draft,
    deltas: &Deltas<'_>,
) -> Result<(), ProviderFailure> {
    let (head, body) = match pending.await {
        Ok(response) => response.into_parts(),
        Err(error) => return Err(send_failure(error, &provider.endpoint)),
    };
    if !head.status.is_success() {
        let report = read_error_report(body).await;
        let failure = ProviderFailure::from_status(head.status.as_u16(), &report);
        return Err(failure.with_headers(&head.headers));
    }

    let mut reader = provider.protocol.reader(provider.quirks);
    // Servers do not always answer in the form that was asked for.
    if is_event_stream(&head.headers) {
        // The box keeps the state of a stream out of the future of every other request.
        Box::pin(read_stream(body, reader.as_mut(), draft, deltas)).await
    } else {
        read_whole(body, reader.as_mut(), draft).await
    }
}

fn is_event_stream(headers: &HeaderMap) -> bool {
    let Some(content_type) = headers.get(CONTENT_TYPE) else {
        return false;
    };
    let content_type = content_type.to_str().unwrap_or_default();
    content_type.contains("event-stream")
}

/// Returns the body of a response that has an error status, or a note on why it cannot be read.
async fn read_error_report(body: http::Body) -> String {
    match http::read_body(body, MAX_ERROR_BYTES).await {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(error) => format!("(its words cannot be read: {error})"),
    }
}

async fn read_whole(
    body: http::Body,
    reader: &mut dyn ReplyReader,
    draft: &mut Draft,
) -> Result<(), ProviderFailure> {
    let bytes = http::read_body(body, MAX_REPLY_BYTES)
        .await
        .map_err(|error| body_failure(error, MAX_REPLY_BYTES))?;
    let body = str::from_utf8(&bytes).map_err(unreadable)?;

    reader
        .read_body(body, draft)
        .map_err(|error| decode_failure(error, body))?;
    reader.finish(draft);

    if !draft.is_finished() {
        let reason = "it holds no finished reply";
        return Err(ProviderFailure::malformed(reason, body));
    }
    Ok(())
}

async fn read_stream(
    body: http::Body,
    reader: &mut dyn ReplyReader,
    draft: &mut Draft,
    deltas: &Deltas<'_>,
) -> Result<(), ProviderFailure> {
    // Some servers end without the blank line that completes an event.
    let blank_line = stream::iter([Ok(Bytes::from_static(b"\n\n"))]);
    let chunks = http::read_ahead(body, MAX_STREAM_BYTES).chain(blank_line);
    let mut events = pin!(SseByteStream::new(chunks));

    while let Some(event) = events.next().await {
        let event = event.map_err(stream_failure)?;
        let data = event.data.unwrap_or_default();
        if read_event(&data, reader, draft, deltas)? == Flow::Done {
            // The reply is whole, whatever comes of this wait.
            let _ = tokio::time::timeout(LINGER, events.next()).await;
            break;
        }
    }
    reader.finish(draft);

    if !draft.is_finished() {
        return Err(broken_off("the stream ended early"));
    }
    Ok(())
}

/// Reads the data of one event, and passes on the text that it adds to the reply.
fn read_event(
    data: &str,
    reader: &mut dyn ReplyReader,
    draft: &mut Draft,
    deltas: &Deltas<'_>,
) -> Result<Flow, ProviderFailure> {
    match data.trim_end() {
        "" => return Ok(Flow::More),
        END_OF_STREAM => return Ok(Flow::Done),
        _ => {}
    }

    let old_length = draft.text.len();
    let flow = reader
        .read_event(data, draft)
        .map_err(|error| decode_failure(error, data))?;

    let new_text = &draft.text[old_length..];
    if !new_text.is_empty() {
        deltas.push(new_text);
    }
    Ok(flow)
}

fn send_failure(error: SendError, endpoint: &Endpoint) -> ProviderFailure {
    match error {
        SendError::Unreachable(cause) => {
            let description = format!("could not be reached at {}: {cause}", endpoint.origin());
            ProviderFailure::new(FailureKind::Unreachable, description)
                .with_source(cause.into_source())
        }
        SendError::Lost(cause) => broken_off(&cause).with_source(cause.into_source()),
    }
}

fn body_failure(error: BodyError, limit: usize) -> ProviderFailure {
    match error {
        BodyError::TooLarge => {
            let too_large = Error::too_large("its reply", limit);
            let description = format!("failed: {}", too_large.message());
            ProviderFailure::new(FailureKind::ReplyTooLarge, description)
        }
        BodyError::Broken(cause) => broken_off(&cause).with_source(cause.into_source()),
    }
}

fn stream_failure(error: sse_stream::Error) -> ProviderFailure {
    let sse_stream::Error::Body(cause) = error else {
        return unreadable(error);
    };
    match cause.downcast::<BodyError>() {
        Ok(error) => body_failure(*error, MAX_STREAM_BYTES),
        Err(other) => ProviderFailure::malformed(&other, "").with_source(other),
    }
}

/// Returns the failure for a body, or the data of an event, that its reader could not take.
fn decode_failure(error: DecodeError, body: &str) -> ProviderFailure {
    match error {
        DecodeError::Reported => ProviderFailure::reported_in_reply(body),
        // A connection that closes in the middle of an event leaves JSON that ends early.
        DecodeError::Json(error) if error.is_eof() => {
            broken_off("its JSON ends early").with_source(error)
        }
        DecodeError::Json(error) => ProviderFailure::malformed(&error, body).with_source(error),
        DecodeError::TooManyParts => ProviderFailure::malformed(error, body),
    }
}

/// Returns the failure for bytes that are not text, or not events.
fn unreadable(error: impl std::error::Error + Send + Sync + 'static) -> ProviderFailure {
    ProviderFailure::malformed(&error, "").with_source(error)
}

fn broken_off(reason: impl fmt::Display) -> ProviderFailure {
    let description = format!("broke off its reply: {reason}");
    ProviderFailure::new(FailureKind::BrokenOff, description)
}
