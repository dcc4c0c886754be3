//! Reads a provider's own report of an error, in any of the shapes that providers use.

use std::time::Duration;

use handover_core::mend_surrogates;
use serde_json::Value;

use super::kind::FailureKind;
use super::retry_headers::parse_seconds;

/// The phrase with which a chat template refuses two messages of one role in a row.
pub(in crate::model) const MUST_ALTERNATE: &str = "must alternate";

// A report is classified by its status and by these phrases, which are all in lower case.
const QUOTA_SPENT: &[&str] = &[
    "insufficient_quota",
    "enforced_spend_limit_reached",
    "perday",
];
const UNAUTHORIZED: &[&str] = &["api key", "api_key"];
const CONTEXT_TOO_LONG: &[&str] = &[
    "exceed_context_size",
    "context length",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "input is too long",
    "input token count",
    "maximum prompt length",
    "reduce the length",
    "request_too_large",
];
// These say so even under the status of a rate limit, which no wait would then get past. OpenAI
// answers 429 to a request that alone has more tokens than a minute allows.
const SURELY_TOO_LONG: &[&str] = &[
    "request too large",
    "context_length_exceeded",
    "maximum context length",
];
const BAD_TOOL_CALL: &[&str] = &[
    "tool_use_failed",
    "output_parse_failed",
    "malformed_function_call",
    "unexpected_tool_call",
];
// llama.cpp reports what its model or template cannot take as a server error.
const INVALID_REQUEST: &[&str] = &["input is not supported", MUST_ALTERNATE];
const SERVER_ERROR: &[&str] = &[
    "overloaded",
    "rate_limit",
    "server_error",
    "api_error",
    "unavailable",
    "insufficient_system",
];

/// The number of bytes of a malformed reply that are kept for its error.
const MAX_EXCERPT_BYTES: usize = 4096;

/// What a provider said about an error.
pub(super) struct Report {
    /// What the provider did, as the rest of a sentence that begins "the provider".
    pub(super) description: String,
    /// The response's status, or the one that an error inside a reply names.
    pub(super) status: Option<u16>,
    /// The pause that the body asks for.
    pub(super) retry_after: Option<Duration>,
    /// The text in which phrases are looked for, in lower case.
    pub(super) searchable: String,
}

impl Report {
    /// Reads the body of a response that has an error status.
    pub(super) fn with_status(status: u16, body: &str) -> Self {
        let json = serde_json::from_str(&mend_surrogates(body)).unwrap_or_default();
        let error = find_error(&json);

        let message = message_of(error);
        let message = message.as_deref().unwrap_or(body);
        Self::new(error, Some(status), format!("answered {status}: {message}"))
    }

    /// Reads a body or an event that reports an error although the status was 200.
    pub(super) fn in_reply(body: &str) -> Self {
        let json = serde_json::from_str(body).unwrap_or_default();
        let error = find_error(&json);

        // The body is never quoted, since it may hold model text that no guardrail has seen.
        let message = message_of(error);
        let message = message.as_deref().unwrap_or("it gave no reason");
        let description = format!("failed during its reply: {message}");
        Self::new(error, status_of(error), description)
    }

    fn new(error: &Value, status: Option<u16>, description: String) -> Self {
        // A reply is not searched, since its model may have written any of the phrases.
        let is_reply = error.get("choices").is_some() || error.get("candidates").is_some();
        let searchable = if error.is_null() || is_reply {
            description.to_lowercase()
        } else {
            error.to_string().to_lowercase()
        };

        Self {
            description,
            status,
            retry_after: delay_of(error),
            searchable,
        }
    }

    /// Classifies the report. The first rule that applies decides, so their order matters.
    pub(super) fn kind(&self) -> FailureKind {
        let status = self.status;
        // Such a report quotes the model, which may have written any of the other phrases.
        if self.mentions(BAD_TOOL_CALL) {
            FailureKind::BadToolCall
        } else if status == Some(402) || self.mentions(QUOTA_SPENT) {
            FailureKind::QuotaSpent
        } else if self.mentions(SURELY_TOO_LONG) {
            FailureKind::ContextTooLong
        } else if matches!(status, Some(408 | 409 | 429)) {
            FailureKind::RateLimited
        } else if matches!(status, Some(401 | 403)) || self.mentions(UNAUTHORIZED) {
            FailureKind::Unauthorized
        } else if matches!(status, Some(300..400 | 404 | 405)) {
            FailureKind::NotFound
        } else if status == Some(413) || self.mentions(CONTEXT_TOO_LONG) {
            FailureKind::ContextTooLong
        } else if matches!(status, Some(400..500)) || self.mentions(INVALID_REQUEST) {
            FailureKind::InvalidRequest
        } else if matches!(status, Some(500..)) || self.mentions(SERVER_ERROR) {
            FailureKind::ServerError
        } else {
            FailureKind::Other
        }
    }

    fn mentions(&self, phrases: &[&str]) -> bool {
        mentions(&self.searchable, phrases)
    }
}

pub(super) fn mentions(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// Returns the part of a malformed reply that cannot be a model's text, and so may be quoted.
pub(super) fn safe_excerpt(body: &str) -> Option<String> {
    if let Ok(object @ Value::Object(_)) = serde_json::from_str(body) {
        return message_of(&object);
    }

    let is_html = body.trim_start().starts_with('<');
    let may_be_json = body.contains(['{', '[']);
    if may_be_json && !is_html {
        return None;
    }
    let end = body.floor_char_boundary(MAX_EXCERPT_BYTES);
    Some(body[..end].to_owned())
}

/// Returns the part of a body that describes the error, which may be the whole body.
fn find_error(body: &Value) -> &Value {
    let body = if body.is_array() { &body[0] } else { body };
    let places = [&body["error"], &body["response"]["error"]];
    let error = places.into_iter().find(|place| !place.is_null());
    error.unwrap_or(body)
}

/// Returns the explanation that an error has for people.
fn message_of(error: &Value) -> Option<String> {
    let candidate = &error["candidates"][0];
    let choice = &error["choices"][0];
    let places = [
        error,
        &error["message"],
        &error["detail"],
        &candidate["finishReason"],
        &choice["error"]["message"],
        &choice["finish_reason"],
    ];
    let message = places.into_iter().find_map(Value::as_str)?;

    // OpenRouter keeps the upstream error apart, and Gemini its explanation.
    let detail_places = [&error["metadata"]["raw"], &candidate["finishMessage"]];
    match detail_places.into_iter().find_map(Value::as_str) {
        Some(detail) => Some(format!("{message} ({detail})")),
        None => Some(message.to_owned()),
    }
}

/// Returns the status that an error names in its own fields.
fn status_of(error: &Value) -> Option<u16> {
    let places = [&error["status_code"], &error["code"]];
    let status = places.into_iter().find_map(Value::as_u64)?;
    u16::try_from(status).ok()
}

/// Returns the pause that Gemini asks for among an error's details, as in `"retryDelay": "3s"`.
fn delay_of(error: &Value) -> Option<Duration> {
    error["details"]
        .as_array()?
        .iter()
        .filter_map(|detail| detail["retryDelay"].as_str())
        .filter_map(|delay| delay.strip_suffix('s'))
        .find_map(parse_seconds)
}
