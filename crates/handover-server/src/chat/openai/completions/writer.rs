//! Writes a run as a chat completion, whole or in chunks.

use std::mem;

use axum::Json;
use axum::response::{IntoResponse, Response};
use handover::{Event, Outcome, Status, Usage};
use serde_json::{Value, json};

use super::StreamOptions;
use crate::chat::Protocol;
use crate::chat::openai::wire::{self, SingleMessage, extension};
use crate::chat::replies::{Failure, TextPiece};
use crate::clock::unix_seconds;
use crate::sse::{self, Frame};

/// The `object` field of a whole completion.
const COMPLETION: &str = "chat.completion";

/// The `object` field of a chunk.
const CHUNK: &str = "chat.completion.chunk";

/// The fields that identify a completion. Each of its chunks repeats them.
pub(super) struct Completion {
    id: String,
    created: u64,
    model: String,
}

impl Completion {
    pub fn new(model: String) -> Self {
        Self {
            id: format!("chatcmpl-{}", handover::new_id()),
            created: unix_seconds(),
            model,
        }
    }

    /// Returns the response to a request that is not streamed.
    pub fn response(&self, outcome: &Outcome) -> Response {
        if let Some(response) = wire::failed_response(outcome) {
            return response;
        }

        let choice = json!({
            "index": 0,
            "message": {"role": "assistant", "content": outcome.text_for_user()},
            "finish_reason": finish_reason(outcome.status),
        });
        let mut body = self.object(COMPLETION, vec![choice]);
        add_totals(&mut body, outcome);
        Json(body).into_response()
    }

    fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> Value {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
        self.object(CHUNK, vec![choice])
    }

    fn object(&self, kind: &str, choices: Vec<Value>) -> Value {
        json!({
            "id": self.id,
            "object": kind,
            "created": self.created,
            "model": self.model,
            "choices": choices,
        })
    }
}

/// A `ChunkWriter` streams a completion. All replies of the run make one message.
pub(super) struct ChunkWriter {
    completion: Completion,
    options: StreamOptions,
    /// All the text that has been written.
    content: String,
    frames: Vec<Frame>,
}

impl ChunkWriter {
    pub fn new(completion: Completion, options: StreamOptions) -> Self {
        Self {
            completion,
            options,
            content: String::new(),
            frames: Vec::new(),
        }
    }

    fn write(&mut self, chunk: &Value) {
        self.frames.push(sse::json_frame(chunk));
    }

    fn write_delta(&mut self, delta: Value) {
        let chunk = self.completion.chunk(delta, None);
        self.write(&chunk);
    }

    fn write_done(&mut self) {
        self.frames.push(Frame::default().data("[DONE]"));
    }
}

impl SingleMessage for ChunkWriter {
    fn content(&self) -> &str {
        &self.content
    }
}

impl Protocol for ChunkWriter {
    fn start(&mut self) {
        self.write_delta(json!({"role": "assistant", "content": ""}));
    }

    fn text(&mut self, piece: TextPiece<'_>) {
        let delta = wire::extend_message(&mut self.content, &piece);
        self.write_delta(json!({"content": delta}));
    }

    fn event(&mut self, _event: &Event) {
        // A client would try to run any tool call that it was told of, so it gets only text.
    }

    fn finish(&mut self, outcome: &Outcome) {
        let reason = finish_reason(outcome.status);
        let mut last_chunk = self.completion.chunk(json!({}), Some(reason));
        last_chunk["handover"] = extension(outcome);
        self.write(&last_chunk);

        if self.options.include_usage == Some(true) {
            let mut usage_chunk = self.completion.object(CHUNK, Vec::new());
            add_totals(&mut usage_chunk, outcome);
            self.write(&usage_chunk);
        }
        self.write_done();
    }

    fn fail(&mut self, failure: &Failure<'_>) {
        self.write(&json!({"error": wire::error_object(failure)}));
        self.write_done();
    }

    fn take_frames(&mut self) -> Vec<Frame> {
        mem::take(&mut self.frames)
    }
}

fn finish_reason(status: Status) -> &'static str {
    match status {
        Status::Blocked => "content_filter",
        Status::TurnLimit | Status::Cancelled => "length",
        _ => "stop",
    }
}

/// Adds the fields that sum up the whole run to a completion or a chunk.
fn add_totals(object: &mut Value, outcome: &Outcome) {
    object["usage"] = usage(&outcome.usage);
    object["handover"] = extension(outcome);
}

fn usage(usage: &Usage) -> Value {
    json!({
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input.saturating_add(usage.output),
        "prompt_tokens_details": {"cached_tokens": usage.cached},
    })
}
