//! Writes a reply, whole or as a stream.
//!
//! The JSON is mostly put together as text, so that the mock takes little CPU from the driver.

use std::convert::Infallible;
use std::sync::LazyLock;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use common::WORK;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::request::Action;

const USAGE_FIELD: &str =
    r#""usage":{"prompt_tokens":100,"completion_tokens":20,"total_tokens":120}"#;

/// The deltas of the answer as JSON, one for each word.
static ANSWER_DELTAS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let words = WORK.answer.split_inclusive(' ');
    words
        .map(|word| json!({"content": word}).to_string())
        .collect()
});

/// Does the work that all replies share, so that the first request does not pay for it.
pub fn prepare() {
    LazyLock::force(&ANSWER_DELTAS);
}

/// A `Reply` is the model's response to one request.
pub struct Reply {
    /// The JSON fields that the whole reply and each of its chunks start with.
    first_fields: String,
    /// The tool call, or `None` if the reply is the answer.
    call: Option<Value>,
}

impl Reply {
    /// Creates the reply to the request with this number.
    pub fn new(number: u64, action: Action<'_>) -> Self {
        let call = match action {
            Action::Transfer { tool, arguments } => Some(call(number, tool, arguments)),
            Action::LookUp => Some(call(number, "lookup_invoice", r#"{"month":"2026-03"}"#)),
            Action::Answer => None,
        };

        let model = &WORK.model;
        Self {
            first_fields: format!(r#""id":"chatcmpl-{number}","created":1,"model":"{model}""#),
            call,
        }
    }

    /// Returns the reply as one JSON object.
    pub fn into_json(self) -> Response {
        let finish = self.finish_reason();
        let message = match self.call {
            Some(call) => json!({"role": "assistant", "content": null, "tool_calls": [call]}),
            None => json!({"role": "assistant", "content": WORK.answer}),
        };

        let first_fields = self.first_fields;
        let choice = format!(r#"{{"index":0,"message":{message},"finish_reason":{finish}}}"#);
        let body = format!(
            r#"{{{first_fields},"object":"chat.completion","choices":[{choice}],{USAGE_FIELD}}}"#
        );
        ([(CONTENT_TYPE, "application/json")], body).into_response()
    }

    /// Returns the reply as server-sent events, with a pause before each.
    pub fn into_stream(self, pause: Duration) -> Response {
        let mut events = vec![self.delta_event(r#"{"role":"assistant"}"#, "null")];
        if let Some(mut call) = self.call.clone() {
            call["index"] = 0.into();
            let delta = json!({"tool_calls": [call]}).to_string();
            events.push(self.delta_event(&delta, "null"));
        } else {
            for delta in ANSWER_DELTAS.iter() {
                events.push(self.delta_event(delta, "null"));
            }
        }
        events.push(self.delta_event("{}", self.finish_reason()));
        events.push(self.event(&format!(r#""choices":[],{USAGE_FIELD}"#)));
        events.push(Bytes::from("data: [DONE]\n\n"));

        let chunks = stream::iter(events).then(move |event| async move {
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            Ok::<Bytes, Infallible>(event)
        });
        let body = Body::from_stream(chunks);
        ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
    }

    /// Returns the reason why the reply ends, as JSON.
    fn finish_reason(&self) -> &'static str {
        match self.call {
            Some(_) => r#""tool_calls""#,
            None => r#""stop""#,
        }
    }

    /// Returns an event with one delta. Both arguments are JSON.
    fn delta_event(&self, delta: &str, finish: &str) -> Bytes {
        let choices =
            format!(r#""choices":[{{"index":0,"delta":{delta},"finish_reason":{finish}}}]"#);
        self.event(&choices)
    }

    /// Returns an event whose chunk ends with these JSON fields.
    fn event(&self, last_fields: &str) -> Bytes {
        let first_fields = &self.first_fields;
        let event = format!(
            "data: {{{first_fields},\"object\":\"chat.completion.chunk\",{last_fields}}}\n\n"
        );
        event.into()
    }
}

fn call(number: u64, tool: &str, arguments: &str) -> Value {
    json!({
        "id": format!("call_{number}"),
        "type": "function",
        "function": {"name": tool, "arguments": arguments},
    })
}
