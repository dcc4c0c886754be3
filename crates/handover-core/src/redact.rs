//! Outcomes and events as they may be passed on to an end user.
//!
//! They keep the names of tools, and lose all that went through those tools.

use serde_json::Value;

use crate::error::{Code, Error};
use crate::event::{Event, EventKind};
use crate::json::Json;
use crate::log::Stage;
use crate::message::ToolCall;
use crate::outcome::{Outcome, Pending};
use crate::text::Text;

impl Outcome {
    /// Returns the outcome as an end user may see it.
    ///
    /// Tools' arguments and results become null, reasons become empty, and the log is dropped.
    #[must_use]
    pub fn redacted(mut self) -> Self {
        for step in &mut self.steps {
            redact_calls(&mut step.tool_calls);
            for result in &mut step.tool_results {
                result.output = null();
            }
        }
        for pending in &mut self.pending {
            redact_pending(pending);
        }
        self.error = self.error.map(redact_error);
        self.log.clear();
        self
    }
}

impl Event {
    /// Returns the event as an end user may see it.
    ///
    /// Tools' arguments and results become null, and tasks and reasons become empty.
    #[must_use]
    pub fn redacted(mut self) -> Self {
        match &mut self.kind {
            EventKind::ModelResponse { tool_calls, .. } => redact_calls(tool_calls),
            EventKind::ToolStart { arguments, .. } => *arguments = null(),
            EventKind::ToolEnd { output, .. } => *output = null(),
            EventKind::HandoffStart { reason, .. } | EventKind::HandoffRefused { reason, .. } => {
                *reason = Text::default();
            }
            EventKind::DelegateStart { task } => *task = Text::default(),
            EventKind::ApprovalRequired(pending) => redact_pending(pending),
            EventKind::ApprovalDecided { reason, .. } => *reason = None,
            EventKind::GuardrailBlocked(block) => {
                // The user may learn why their own message, or the reply to it, was blocked.
                let is_internal = block.stage == Stage::Tool || self.child.is_some();
                if is_internal {
                    block.reason = Text::default();
                }
            }
            EventKind::RunFinish { error, .. } => *error = error.take().map(redact_error),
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

fn redact_calls(calls: &mut [ToolCall]) {
    for call in calls {
        call.arguments = null();
        call.malformed = None;
    }
}

fn redact_pending(pending: &mut Pending) {
    pending.arguments = null();
    // A guardrail's reason to ask for approval may quote the arguments.
    pending.reason = Text::default();
}

/// A tool's error is its result, and a provider's error may quote the request.
fn redact_error(error: Error) -> Error {
    let message = match error.code() {
        Code::Tool => "a tool failed",
        Code::Provider => "the model's provider failed",
        _ => return error,
    };
    let hint = "resume the run; an operator can see the cause";
    Error::new(error.code(), message, hint).with_retryable(error.is_retryable())
}
