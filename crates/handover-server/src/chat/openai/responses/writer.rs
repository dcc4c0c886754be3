//! Writes a run as a response of the Responses API, whole or as events.

use std::mem;

use axum::Json;
use axum::response::{IntoResponse, Response};
use handover::{Event, Outcome, Status, Usage};
use serde_json::{Value, json};

use super::{MESSAGE_PREFIX, RESPONSE_PREFIX};
use crate::chat::Protocol;
use crate::chat::openai::wire::{self, SingleMessage};
use crate::chat::replies::{Failure, TextPiece};
use crate::clock::unix_seconds;
use crate::sse::{self, Frame};

/// The fields that identify a response. Its output is always one message with one text.
pub(super) struct ResponseObject {
    id: String,
    message_id: String,
    created_at: u64,
    model: String,
    previous_response_id: Option<String>,
}

impl ResponseObject {
    pub fn new(anchor_id: &str, model: String, previous_response_id: Option<String>) -> Self {
        Self {
            id: format!("{RESPONSE_PREFIX}{anchor_id}"),
            message_id: format!("{MESSAGE_PREFIX}{anchor_id}"),
            created_at: unix_seconds(),
            model,
            previous_response_id,
        }
    }

    /// Returns the response to a request that is not streamed.
    pub fn response(&self, outcome: &Outcome) -> Response {
        if let Some(response) = wire::failed_response(outcome) {
            return response;
        }
        Json(self.finished(outcome, outcome.text_for_user())).into_response()
    }

    fn in_progress(&self) -> Value {
        json!({
            "id": self.id,
            "object": "response",
            "created_at": self.created_at,
            "model": self.model,
            "previous_response_id": self.previous_response_id,
            "status": "in_progress",
            "output": [],
            "error": null,
            "incomplete_details": null,
            "usage": null,
            // A client would try to run any call that it was told of, so it is told of no tools.
            "tools": [],
            "tool_choice": "none",
            "parallel_tool_calls": false,
        })
    }

    fn finished(&self, outcome: &Outcome, text: &str) -> Value {
        let status = status_name(outcome.status);
        let mut object = self.in_progress();
        object["status"] = status.into();
        object["output"] = json!([self.message(status, vec![text_part(text)])]);
        object["usage"] = usage(&outcome.usage);
        object["handover"] = wire::extension(outcome);
        if let Some(reason) = reason_to_be_incomplete(outcome.status) {
            object["incomplete_details"] = json!({"reason": reason});
        }
        object
    }

    fn message(&self, status: &str, parts: Vec<Value>) -> Value {
        json!({
            "id": self.message_id,
            "type": "message",
            "role": "assistant",
            "status": status,
            "content": parts,
        })
    }
}

/// An `EventWriter` streams a response.
pub(super) struct EventWriter {
    object: ResponseObject,
    /// All the text that has been written.
    content: String,
    has_opened_message: bool,
    events_written: usize,
    frames: Vec<Frame>,
}

impl EventWriter {
    pub fn new(object: ResponseObject) -> Self {
        Self {
            object,
            content: String::new(),
            has_opened_message: false,
            events_written: 0,
            frames: Vec::new(),
        }
    }

    fn write(&mut self, event_type: &str, mut fields: Value) {
        fields["type"] = event_type.into();
        fields["sequence_number"] = self.events_written.into();
        self.events_written += 1;
        self.frames.push(sse::named_frame(event_type, &fields));
    }

    /// Writes an event about the message's text.
    fn write_about_text(&mut self, event_type: &str, mut fields: Value) {
        fields["item_id"] = self.object.message_id.as_str().into();
        fields["output_index"] = 0.into();
        fields["content_index"] = 0.into();
        self.write(event_type, fields);
    }

    /// Opens the message as late as it can, since a client retries a stream only until then.
    fn open_message(&mut self) {
        if mem::replace(&mut self.has_opened_message, true) {
            return;
        }
        let item = self.object.message("in_progress", Vec::new());
        let fields = json!({"output_index": 0, "item": item});
        self.write("response.output_item.added", fields);

        let fields = json!({"part": text_part("")});
        self.write_about_text("response.content_part.added", fields);
    }
}

impl SingleMessage for EventWriter {
    fn content(&self) -> &str {
        &self.content
    }
}

impl Protocol for EventWriter {
    fn start(&mut self) {
        let fields = json!({"response": self.object.in_progress()});
        self.write("response.created", fields.clone());
        self.write("response.in_progress", fields);
    }

    fn text(&mut self, piece: TextPiece<'_>) {
        self.open_message();
        let delta = wire::extend_message(&mut self.content, &piece);
        let fields = json!({"delta": delta, "logprobs": []});
        self.write_about_text("response.output_text.delta", fields);
    }

    fn event(&mut self, _event: &Event) {}

    fn finish(&mut self, outcome: &Outcome) {
        self.open_message();
        let response = self.object.finished(outcome, &self.content);

        let fields = json!({"text": self.content, "logprobs": []});
        self.write_about_text("response.output_text.done", fields);
        let fields = json!({"part": text_part(&self.content)});
        self.write_about_text("response.content_part.done", fields);
        let fields = json!({"output_index": 0, "item": response["output"][0]});
        self.write("response.output_item.done", fields);

        let event_type = format!("response.{}", status_name(outcome.status));
        self.write(&event_type, json!({"response": response}));
    }

    fn fail(&mut self, failure: &Failure<'_>) {
        // The API documents the fields at the top, and its clients raise on the nested ones.
        let fields = json!({
            "code": failure.error.code(),
            "message": failure.message,
            "param": null,
            "error": wire::error_object(failure),
        });
        self.write("error", fields);
    }

    fn take_frames(&mut self) -> Vec<Frame> {
        mem::take(&mut self.frames)
    }
}

fn text_part(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": []})
}

fn status_name(status: Status) -> &'static str {
    match reason_to_be_incomplete(status) {
        Some(_) => "incomplete",
        None => "completed",
    }
}

fn reason_to_be_incomplete(status: Status) -> Option<&'static str> {
    match status {
        Status::Blocked => Some("content_filter"),
        Status::TurnLimit | Status::Cancelled => Some("max_output_tokens"),
        _ => None,
    }
}

fn usage(usage: &Usage) -> Value {
    // Clients require the counts that a team does not keep apart, so those are zero.
    json!({
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.input.saturating_add(usage.output),
    })
}
