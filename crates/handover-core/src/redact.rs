//! Outcomes and events as they may be passed on to an end user: with the names of tools, and nothing that went
//! through them.

use serde_json::Value;

use crate::{Block, Code, Error, Event, EventKind, Json, Outcome, Pending, Stage, Text, ToolCall};

impl Outcome {
    /// Without arguments, results and reasons, which become null or empty.
    #[must_use]
    pub fn redacted(mut self) -> Self {
        for step in &mut self.steps {
            step.tool_calls.iter_mut().for_each(redact_call);
            step.tool_results
                .iter_mut()
                .for_each(|result| result.output = null());
        }
        self.pending.iter_mut().for_each(redact_pending);
        self.error.iter_mut().for_each(redact_error);
        self.log.clear();
        self
    }
}

impl Event {
    /// Without arguments, results, tasks and reasons, which become null or empty.
    #[must_use]
    pub fn redacted(mut self) -> Self {
        match &mut self.kind {
            EventKind::ModelResponse { tool_calls, .. } => {
                tool_calls.iter_mut().for_each(redact_call)
            }
            EventKind::ToolStart {
                arguments: json, ..
            }
            | EventKind::ToolEnd { output: json, .. } => *json = null(),
            EventKind::HandoffStart { reason: text, .. }
            | EventKind::HandoffRefused { reason: text, .. }
            | EventKind::DelegateStart { task: text } => *text = Text::default(),
            EventKind::ApprovalRequired(pending) => redact_pending(pending),
            EventKind::ApprovalDecided { reason, .. } => *reason = None,
            EventKind::GuardrailBlocked(Block { stage, reason, .. }) => {
                if *stage == Stage::Tool || self.child.is_some() {
                    *reason = Text::default();
                }
            }
            EventKind::RunFinish { error, .. } => error.iter_mut().for_each(redact_error),
            EventKind::RunStart { .. }
            | EventKind::RunResume
            | EventKind::ModelRequest { .. }
            | EventKind::TextDelta { .. }
            | EventKind::DelegateFinish { .. }
            | EventKind::ContextTrimmed { .. }
            | EventKind::HumanReply { .. }
            | EventKind::ThreadReassigned { .. } => {}
        }
        self
    }
}

fn null() -> Json {
    Value::Null.into()
}

fn redact_call(call: &mut ToolCall) {
    (call.arguments, call.malformed) = (null(), None);
}

/// A guardrail's reason to ask may quote the arguments.
fn redact_pending(pending: &mut Pending) {
    (pending.arguments, pending.reason) = (null(), Text::default());
}

/// A tool's error is its result, and a provider's may quote the request.
fn redact_error(error: &mut Error) {
    let message = match error.code() {
        Code::Tool => "a tool failed",
        Code::Provider => "the model's provider failed",
        _ => return,
    };
    *error = Error::new(
        error.code(),
        message,
        "resume the run; an operator can see the cause",
    );
}
