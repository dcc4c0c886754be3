//! Writes a run as AG-UI's events.

use std::mem;

use handover::{Error, Event, EventKind, Json, Name, Outcome};
use serde::Serialize;
use serde_json::{Value, json};

use super::interrupts;
use crate::auth::Visibility;
use crate::chat::Protocol;
use crate::chat::replies::{Failure, TextPiece};
use crate::sse::{self, Frame};

const PROTOCOL_VERSION: &str = "1.0";

/// The ids that the client gave, which the first and the last event of a run repeat.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RunIds {
    pub thread_id: String,
    pub run_id: String,
}

/// Returns the frames of a run that is refused because of its answers to interrupts.
pub(super) fn refusal_frames(ids: &RunIds, error: &Error) -> [Frame; 2] {
    [start_frame(ids), error_frame(&Failure::of_stream(error))]
}

pub(super) fn start_frame(ids: &RunIds) -> Frame {
    let mut fields = json!(ids);
    fields["protocolVersion"] = PROTOCOL_VERSION.into();
    frame("RUN_STARTED", fields)
}

/// Creates the last frame of a run that did not fail. A thread that has had no run has no outcome.
pub(super) fn finish_frame(ids: &RunIds, outcome: Option<&Outcome>) -> Frame {
    let mut fields = json!(ids);
    fields["outcome"] = json!({"type": "success"});
    if let Some(outcome) = outcome {
        fields["outcome"] = interrupts::outcome_of(outcome);
        fields["result"] = json!({
            "status": outcome.status,
            "agent": outcome.agent,
            "path": outcome.path,
        });
    }
    frame("RUN_FINISHED", fields)
}

fn error_frame(failure: &Failure<'_>) -> Frame {
    let fields = json!({
        "message": failure.message,
        "code": failure.error.code(),
        "metadata": {"handover": failure.error},
    });
    frame("RUN_ERROR", fields)
}

/// Creates the frame for an AG-UI event from its type and its other fields.
pub(super) fn frame(event_type: &str, mut fields: Value) -> Frame {
    fields["type"] = event_type.into();
    sse::json_frame(&fields)
}

/// A tool call that has started and has no result yet.
struct OpenCall {
    /// The thread of the delegate that made the call, if one did, and the id that its model gave.
    /// A model may use the same id again.
    origin: (Option<Name>, Name),
    /// The id under which the client knows the call.
    client_id: String,
}

/// An `EventWriter` streams a run to an AG-UI client.
///
/// The time in which one agent acts is a step. An event for which AG-UI has no counterpart, such as
/// a transfer, becomes a custom event.
pub(super) struct EventWriter {
    ids: RunIds,
    visibility: Visibility,
    /// A random prefix, which keeps this stream's ids apart from those of every other stream.
    id_prefix: Name,
    ids_issued: usize,
    /// The agent whose step is open.
    open_step: Option<Name>,
    /// The id of the text message that is open.
    open_message: Option<String>,
    open_calls: Vec<OpenCall>,
    frames: Vec<Frame>,
}

impl EventWriter {
    pub fn new(ids: RunIds, visibility: Visibility) -> Self {
        Self {
            ids,
            visibility,
            id_prefix: handover::new_id(),
            ids_issued: 0,
            open_step: None,
            open_message: None,
            open_calls: Vec::new(),
            frames: Vec::new(),
        }
    }

    fn write(&mut self, event_type: &str, fields: Value) {
        self.frames.push(frame(event_type, fields));
    }

    fn next_id(&mut self) -> String {
        self.ids_issued += 1;
        format!("{}-{}", self.id_prefix, self.ids_issued)
    }

    /// Opens a step for an agent, unless the open step is already that agent's.
    fn enter_step(&mut self, agent: &Name) {
        if self.open_step.as_ref() == Some(agent) {
            return;
        }
        self.end_step();
        self.write("STEP_STARTED", json!({"stepName": agent}));
        self.open_step = Some(agent.clone());
    }

    fn end_step(&mut self) {
        if let Some(agent) = self.open_step.take() {
            self.write("STEP_FINISHED", json!({"stepName": agent}));
        }
    }

    fn start_message(&mut self, agent: &str) {
        let id = self.next_id();
        let fields = json!({"messageId": id, "role": "assistant", "name": agent});
        self.write("TEXT_MESSAGE_START", fields);
        self.open_message = Some(id);
    }

    fn end_message(&mut self) {
        if let Some(id) = self.open_message.take() {
            self.write("TEXT_MESSAGE_END", json!({"messageId": id}));
        }
    }

    fn start_call(&mut self, origin: (Option<Name>, Name), tool: &str, arguments: &Json) {
        let id = self.next_id();
        // Redacted arguments are null, but a client expects an object.
        let arguments = if arguments.is_object() {
            arguments.as_str()
        } else {
            "{}"
        };

        let start = json!({"toolCallId": id, "toolCallName": tool});
        self.write("TOOL_CALL_START", start);
        let delta = json!({"toolCallId": id, "delta": arguments});
        self.write("TOOL_CALL_ARGS", delta);
        self.write("TOOL_CALL_END", json!({"toolCallId": id}));

        self.open_calls.push(OpenCall {
            origin,
            client_id: id,
        });
    }

    /// Writes the result of a call, if the client was told of its start.
    fn end_call(&mut self, origin: &(Option<Name>, Name), content: &str) {
        let mut calls = self.open_calls.iter();
        let Some(index) = calls.position(|call| call.origin == *origin) else {
            return;
        };

        let call = self.open_calls.remove(index);
        self.write_result(&call, content);
    }

    fn write_result(&mut self, call: &OpenCall, content: &str) {
        let id = self.next_id();
        let fields = json!({"messageId": id, "toolCallId": call.client_id, "content": content});
        self.write("TOOL_CALL_RESULT", fields);
    }

    /// Ends the open message, and gives each open call an empty result.
    ///
    /// A client would take a call without a result for one that it must run itself.
    fn end_reply(&mut self) {
        self.end_message();
        for call in mem::take(&mut self.open_calls) {
            self.write_result(&call, "");
        }
    }
}

impl Protocol for EventWriter {
    fn start(&mut self) {
        self.frames.push(start_frame(&self.ids));
    }

    fn text(&mut self, piece: TextPiece<'_>) {
        if piece.starts_reply {
            self.end_reply();
            self.start_message(piece.agent);
        }
        let fields = json!({"messageId": self.open_message, "delta": piece.text});
        self.write("TEXT_MESSAGE_CONTENT", fields);
    }

    fn event(&mut self, event: &Event) {
        self.end_message();

        if is_custom(&event.kind) {
            let value = json!(event);
            self.write("CUSTOM", json!({"name": value["type"], "value": value}));
            return;
        }
        // A delegate's own turns and calls are not for the user, unless a tool is to be shown.
        if event.child.is_some() && !event.show {
            return;
        }
        let child = event.child.as_ref().map(|child| child.id.clone());

        match &event.kind {
            EventKind::ModelRequest { .. } => self.enter_step(&event.agent),
            EventKind::ToolStart {
                id,
                tool,
                arguments,
                ..
            } => self.start_call((child, id.clone()), tool, arguments),
            EventKind::ToolEnd { id, output, .. } => {
                let is_visible = event.show || self.visibility == Visibility::Full;
                let content = if is_visible {
                    output.to_text()
                } else {
                    "".into()
                };
                self.end_call(&(child, id.clone()), &content);
            }
            _ => {}
        }
    }

    fn finish(&mut self, outcome: &Outcome) {
        self.end_reply();
        self.end_step();
        self.frames.push(finish_frame(&self.ids, Some(outcome)));
    }

    fn fail(&mut self, failure: &Failure<'_>) {
        self.end_reply();
        self.frames.push(error_frame(failure));
    }

    fn take_frames(&mut self) -> Vec<Frame> {
        mem::take(&mut self.frames)
    }
}

/// Returns whether an event is passed on whole, as a custom event.
fn is_custom(kind: &EventKind) -> bool {
    matches!(
        kind,
        EventKind::HandoffStart { .. }
            | EventKind::ApprovalRequired(_)
            | EventKind::DelegateStart { .. }
            | EventKind::DelegateFinish { .. }
    )
}
