//! The team as one model behind OpenAI's Chat Completions API.
//!
//! A client gives only what users and assistants said. Its system messages, tools, calls and results are left out.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response, sse};
use axum::{Extension, Json};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use handover::store::parse_chat;
use handover::{Outcome, Status};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::auth::Caller;
use crate::extract::{self, Body};
use crate::failure::{Failure, invalid};
use crate::feed::Item;
use crate::runs::{Launch, data};
use crate::speech::{self, Speech};
use crate::{App, unix_seconds};

const MODEL: &str = "handover";

/// A request in OpenAI's chat format. Other fields are ignored: the team has its own tools and settings.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ChatRequest {
    /// Any name will do.
    model: Option<String>,
    /// The last must be the user's.
    messages: Vec<Value>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    /// Only 1.
    n: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct StreamOptions {
    include_usage: Option<bool>,
}

pub(crate) async fn models() -> Json<Value> {
    Json(
        json!({"object": "list", "data": [{"id": MODEL, "object": "model", "created": 0, "owned_by": MODEL}]}),
    )
}

pub(crate) async fn complete(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    Body(request): Body<ChatRequest>,
) -> Result<Response, Failure> {
    if request.n.is_some_and(|choices| choices != 1) {
        return Err(invalid("`n` is not 1, and a team answers once", "leave it out").into());
    }
    let mut messages = parse_chat(&request.messages)?;
    let (question, new_id) = (speech::take_question(&mut messages)?, handover::new_id());
    // A key is of use only where something is stored.
    let keyed = extract::header(&headers, "idempotency-key")?.map(thread_for_key);
    let named = extract::header(&headers, "x-thread-id")?.or(keyed.as_deref());
    let run = match named {
        Some(id) => app.team.thread(&app.store, id).send(question),
        None => app.team.run(question),
    };
    let run = extract::with_headers(run.client_history(messages), &headers)?;
    let launch = Launch::new(run, named.unwrap_or(&new_id), &headers).provisional(named.is_none());

    let mut completion = Completion {
        id: format!("chatcmpl-{new_id}"),
        created: unix_seconds(),
        model: request.model.unwrap_or_else(|| MODEL.into()),
        includes_usage: request
            .stream_options
            .and_then(|it| it.include_usage)
            .unwrap_or(false),
        caller,
        speech: Speech::default(),
        has_begun: false,
        has_text: false,
    };
    if request.stream == Some(true) {
        return Ok(launch
            .stream(&app, move |item| completion.chunks(item))
            .await?);
    }
    let response = match launch.admitted(&app)?.await {
        Ok(outcome) => completion.whole(caller.outcome(outcome)),
        Err(error) => Failure::from(error).into_response(),
    };
    // The official clients send a request again after any 5xx, and without a key its tools would run again too.
    let no_retry = (response.status().is_server_error() && keyed.is_none())
        .then_some([("x-should-retry", "false")]);
    Ok((no_retry, response).into_response())
}

fn thread_for_key(key: &str) -> String {
    format!(
        "chatcmpl-{}",
        BASE64_URL_SAFE_NO_PAD.encode(&digest(&SHA256, key.as_bytes()).as_ref()[..18])
    )
}

struct Completion {
    id: String,
    created: u64,
    model: String,
    includes_usage: bool,
    caller: Caller,
    speech: Speech,
    has_begun: bool,
    has_text: bool,
}

impl Completion {
    fn envelope(&self, object: &str, choices: Value) -> Value {
        json!({"id": self.id, "object": object, "created": self.created, "model": self.model, "choices": choices})
    }

    fn whole(&self, outcome: Outcome) -> Response {
        if let Some(error) = &outcome.error {
            return (
                StatusCode::BAD_GATEWAY,
                Json(json!({"error": error, "handover": standing(&outcome)})),
            )
                .into_response();
        }
        let message = json!({"role": "assistant", "content": self.speech.closing(&outcome).unwrap_or_default()});
        let choice =
            json!({"index": 0, "message": message, "finish_reason": finish_reason(&outcome)});
        let mut body = self.envelope("chat.completion", json!([choice]));
        (body["usage"], body["handover"]) = (usage(&outcome), standing(&outcome));
        Json(body).into_response()
    }

    fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> Value {
        self.envelope(
            "chat.completion.chunk",
            json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]),
        )
    }

    /// The replies of a run make one message, with a blank line between them.
    fn text(&mut self, text: &str, begins_a_reply: bool) -> Value {
        let gap = if std::mem::replace(&mut self.has_text, true) && begins_a_reply {
            "\n\n"
        } else {
            ""
        };
        self.chunk(json!({"content": format!("{gap}{text}")}), None)
    }

    fn chunks(&mut self, item: Item) -> Vec<sse::Event> {
        let mut chunks = Vec::new();
        if !std::mem::replace(&mut self.has_begun, true) {
            chunks.push(self.chunk(json!({"role": "assistant", "content": ""}), None));
        }
        let is_last = matches!(item, Item::End(_));
        match item {
            Item::Event(event) => chunks.extend(
                self.speech
                    .hear(&event)
                    .map(|it| self.text(it.text, it.are_first)),
            ),
            Item::End(result) => {
                match result.and_then(|outcome| self.caller.outcome(outcome).into_result()) {
                    Ok(outcome) => self.finish(&outcome, &mut chunks),
                    Err(error) => chunks.push(json!({"error": error})),
                }
            }
        }
        chunks
            .iter()
            .map(data)
            .chain(is_last.then(|| sse::Event::default().data("[DONE]")))
            .collect()
    }

    fn finish(&mut self, outcome: &Outcome, chunks: &mut Vec<Value>) {
        chunks.extend(
            self.speech
                .closing(outcome)
                .map(|text| self.text(text, true)),
        );
        let mut last = self.chunk(json!({}), Some(finish_reason(outcome)));
        last["handover"] = standing(outcome);
        chunks.push(last);
        if self.includes_usage {
            let mut totals = self.envelope("chat.completion.chunk", json!([]));
            (totals["usage"], totals["handover"]) = (usage(outcome), standing(outcome));
            chunks.push(totals);
        }
    }
}

fn finish_reason(outcome: &Outcome) -> &'static str {
    match outcome.status {
        Status::Blocked => "content_filter",
        Status::TurnLimit | Status::Cancelled => "length",
        _ => "stop",
    }
}

fn usage(Outcome { usage, .. }: &Outcome) -> Value {
    json!({
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input.saturating_add(usage.output),
        "prompt_tokens_details": {"cached_tokens": usage.cached},
    })
}

/// What OpenAI's format has no place for.
fn standing(
    Outcome {
        status,
        agent,
        path,
        thread,
        ..
    }: &Outcome,
) -> Value {
    json!({"status": status, "agent": agent, "path": path, "thread": thread})
}
