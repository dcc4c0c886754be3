//! What the answers of the two OpenAI APIs have in common.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use handover::Outcome;
use serde_json::{Value, json};

use crate::chat::Protocol;
use crate::chat::replies::{Failure, TextPiece};

/// The status of a run that failed. Clients repeat a request after a 408, a 409, a 429 or any 5xx.
pub(super) const RUN_FAILED: StatusCode = StatusCode::FAILED_DEPENDENCY;

/// A protocol in which all replies of a run make one message.
pub(super) trait SingleMessage: Protocol {
    /// Returns the message as the client has been told it so far.
    fn content(&self) -> &str;
}

/// Adds a piece to a message, with a blank line between replies. Returns the text that was added.
pub(super) fn extend_message(message: &mut String, piece: &TextPiece<'_>) -> String {
    let follows_a_reply = piece.starts_reply && !message.is_empty();
    let separator = if follows_a_reply { "\n\n" } else { "" };

    let delta = format!("{separator}{}", piece.text);
    message.push_str(&delta);
    delta
}

/// Returns the response to a request that is not streamed, if its run has failed.
pub(super) fn failed_response(outcome: &Outcome) -> Option<Response> {
    let failure = Failure::of_run(outcome)?;
    let body = json!({"error": error_object(&failure), "handover": extension(outcome)});
    Some((RUN_FAILED, Json(body)).into_response())
}

/// Returns the error of a run that failed, in the form that OpenAI's clients do not retry.
pub(super) fn error_object(failure: &Failure<'_>) -> Value {
    let mut error = json!(failure.error);
    error["message"] = failure.message.as_str().into();
    error["cause"] = failure.error.message().into();
    // A stream has no status left to give, so the Vercel AI SDK derives one from this field.
    error["type"] = "invalid_request_error".into();
    error
}

/// Returns the `handover` field, which holds what OpenAI's format has no place for.
pub(super) fn extension(outcome: &Outcome) -> Value {
    json!({
        "status": outcome.status,
        "agent": outcome.agent,
        "path": outcome.path,
        "thread": outcome.thread,
    })
}
