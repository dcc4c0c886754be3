//! Reads a provider's response into a draft, whole or as a stream, within limits.

use std::fmt;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use handover_core::{Error, Json, mend_surrogates};
use hyper::header::{CONTENT_TYPE, HeaderMap};
use sse_stream::SseByteStream;

use super::decode::{DecodeError, Flow, ReplyReader};
use super::draft::Draft;
use super::lessons::Dialect;
use super::silence::SilenceLimit;
use super::split_pairs::PairJoiner;
use super::think_tags::{AnswerStream, answer_in, is_opened};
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

/// A `Receiver` reads one reply into a draft, and passes on its text while that streams.
pub(super) struct Receiver<'a> {
    reader: Box<dyn ReplyReader>,
    draft: Draft,
    answer: AnswerStream,
    deltas: &'a Deltas<'a>,
}

impl<'a> Receiver<'a> {
    pub(super) fn new(dialect: Dialect, deltas: &'a Deltas<'a>) -> Self {
        Self {
            reader: dialect.protocol.reader(dialect.quirks),
            draft: Draft::default(),
            answer: AnswerStream::new(dialect.quirks.starts_in_reasoning),
            deltas,
        }
    }

    /// Waits for a response from `endpoint`, and reads it. A reply that pauses takes several.
    pub(super) async fn read(
        &mut self,
        pending: impl Future<Output = Result<Response, SendError>>,
        endpoint: &Endpoint,
        silence: &SilenceLimit,
    ) -> Result<(), ProviderFailure> {
        let (head, body) = match pending.await {
            Ok(response) => response.into_parts(),
            Err(error) => return Err(send_failure(error, endpoint)),
        };
        silence.note_bytes();
        if !head.status.is_success() {
            let report = read_error_report(body).await;
            let failure = ProviderFailure::from_status(head.status.as_u16(), &report);
            return Err(failure.with_headers(&head.headers));
        }

        // Servers do not always answer in the form that was asked for.
        if is_event_stream(&head.headers) {
            // The box keeps the state of a stream out of the future of every other request.
            Box::pin(self.read_stream(body, silence)).await
        } else {
            self.read_whole(body, silence).await
        }
    }

    /// Returns the reply so far if it is paused, and expects a response that continues it.
    pub(super) fn take_paused_reply(&mut self) -> Option<Json> {
        self.draft.has_end_mark = false;
        self.draft.paused_reply.take()
    }

    pub(super) fn has_text(&self) -> bool {
        !self.draft.text.is_empty()
    }

    /// Returns whether the text begins with reasoning that has a closing tag alone.
    pub(super) fn has_unopened_reasoning(&self) -> bool {
        let text = &self.draft.text;
        answer_in(text).len() < text.len() && !is_opened(text)
    }

    /// Returns what has arrived, without any reasoning that the server left in the text.
    pub(super) fn into_draft(self) -> Draft {
        let mut draft = self.draft;
        let reasoning_bytes = draft.text.len() - answer_in(&draft.text).len();
        draft.text.drain(..reasoning_bytes);
        draft
    }

    async fn read_whole(
        &mut self,
        body: http::Body,
        silence: &SilenceLimit,
    ) -> Result<(), ProviderFailure> {
        let bytes = http::read_body_watched(body, MAX_REPLY_BYTES, || silence.note_bytes())
            .await
            .map_err(|error| body_failure(error, MAX_REPLY_BYTES))?;
        let body = &mend_surrogates(str::from_utf8(&bytes).map_err(unreadable)?);

        self.reader
            .read_body(body, &mut self.draft)
            .map_err(|error| decode_failure(error, body))?;
        self.reader.finish(&mut self.draft);

        if !self.draft.conclude() {
            let reason = "it holds no finished reply";
            return Err(ProviderFailure::malformed(reason, body));
        }
        Ok(())
    }

    async fn read_stream(
        &mut self,
        body: http::Body,
        silence: &SilenceLimit,
    ) -> Result<(), ProviderFailure> {
        // Some servers end without the blank line that completes an event.
        let blank_line = stream::iter([Ok(Bytes::from_static(b"\n\n"))]);
        let chunks = http::read_pieces(body, MAX_STREAM_BYTES)
            .inspect(|_| silence.note_bytes())
            .chain(blank_line);
        let mut events = pin!(SseByteStream::new(chunks));
        let mut pairs = PairJoiner::default();

        'stream: while let Some(event) = events.next().await {
            let event = event.map_err(stream_failure)?;
            let data = event.data.unwrap_or_default();
            if is_keep_alive(event.event.as_deref(), &data) {
                continue;
            }
            silence.note_progress();

            for data in pairs.push(data).into_iter().flatten() {
                if self.read_event(&data)? == Flow::Done {
                    // The reply is whole, whatever comes of this wait.
                    let _ = tokio::time::timeout(LINGER, events.next()).await;
                    break 'stream;
                }
            }
        }
        if let Some(data) = pairs.release() {
            self.read_event(&data)?;
        }
        self.reader.finish(&mut self.draft);

        if !self.draft.conclude() {
            return Err(broken_off("the stream ended early"));
        }
        if self.draft.paused_reply.is_none() {
            self.show(self.answer.finish(&self.draft.text));
        }
        Ok(())
    }

    /// Reads the data of one event, and passes on the text that it adds to the answer.
    fn read_event(&mut self, data: &str) -> Result<Flow, ProviderFailure> {
        if data.trim_end() == END_OF_STREAM {
            self.reader.read_done(&mut self.draft);
            return Ok(Flow::Done);
        }

        let flow = self
            .reader
            .read_event(data, &mut self.draft)
            .map_err(|error| decode_failure(error, data))?;

        let new_text = self.answer.advance(&self.draft.text);
        self.show(new_text);
        Ok(flow)
    }

    fn show(&self, text: &str) {
        if !text.is_empty() {
            self.deltas.push(text);
        }
    }
}

/// Returns whether an event only shows that the server is still there.
fn is_keep_alive(name: Option<&str>, data: &str) -> bool {
    // Anthropic's ping is known by its data too, since gateways drop the names of events.
    const PINGS: [&str; 3] = ["", r#"{"type": "ping"}"#, r#"{"type":"ping"}"#];
    matches!(name, Some("ping" | "keepalive")) || PINGS.contains(&data.trim_end())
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
        DecodeError::UnknownStop(_) => {
            ProviderFailure::new(FailureKind::Unfinished, error.to_string())
        }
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
