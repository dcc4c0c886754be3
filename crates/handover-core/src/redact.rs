//! Outcomes and events as they may be passed on to an end user.
//!
//! They keep the names of tools, and lose all that went through those tools, and the names of staff.
//! The exception is a tool that is meant to be shown.

use serde_json::Value;

use crate::error::{Code, Error};
use crate::event::{Event, EventKind};
use crate::json::Json;
use crate::log::Stage;
use crate::message::ToolCall;
use crate::outcome::{Outcome, Pending};
use crate::text::{Name, Text};

impl Outcome {
    /// Returns the outcome as an end user may see it.
    ///
    /// Tools' arguments and results become null, reasons become empty, and the log is dropped.
    #[must_use]
    pub fn redacted(mut self) -> Self {
        for step in &mut self.steps {
            redact_calls(&mut step.tool_calls, &step.shown);
            for result in &mut step.tool_results {
                if !step.shown.contains(&result.id) {
                    result.output = null();
                }
            }
        }
        for pending in &mut self.pending {
            redact_pending(pending);
        }
        self.error = self.error.map(Error::redacted);
        self.log.clear();
        self
    }
}

impl Event {
    /// Returns the event as an end user may see it.
    ///
    /// Tools' arguments and results become null, tasks and reasons become empty, and no
    /// person is named.
    #[must_use]
    pub fn redacted(mut self) -> Self {
        match &mut self.kind {
            EventKind::ToolStart { .. } | EventKind::ToolEnd { .. } if self.show => {}
            EventKind::ModelResponse { tool_calls, .. } => redact_calls(tool_calls, &[]),
            EventKind::ToolStart { arguments, .. } => *arguments = null(),
            EventKind::ToolEnd { output, .. } => *output = null(),
            EventKind::HandoffStart { reason, .. } | EventKind::HandoffRefused { reason, .. } => {
                *reason = Text::default();
            }
            EventKind::DelegateStart { task } => *task = Text::default(),
            EventKind::ApprovalRequired(pending) => redact_pending(pending),
            EventKind::ApprovalDecided {
                by,
                reason,
                arguments,
                ..
            } => {
                *by = None;
                *reason = None;
                *arguments = None;
            }
            EventKind::IncidentSettled { by, note, .. } => {
                *by = None;
                *note = None;
            }
            EventKind::HumanReply { by, .. } | EventKind::ThreadHeld { by } => *by = None,
            EventKind::StoreWaiting { error } => *error = error.clone().redacted(),
            EventKind::GuardrailBlocked(block) => {
                // The user may learn why their own message, or the reply to it, was blocked.
                let is_for_user = matches!(block.stage, Stage::Input | Stage::Output);
                if !is_for_user || self.child.is_some() {
                    block.reason = Text::default();
                }
            }
            EventKind::RunFinish { error, .. } => *error = error.take().map(Error::redacted),
            EventKind::RunStart { .. }
            | EventKind::RunResume
            | EventKind::ModelRequest { .. }
            | EventKind::ModelFallback { .. }
            | EventKind::GuardrailUsage { .. }
            | EventKind::RouterAudit { .. }
            | EventKind::TextDelta { .. }
            | EventKind::DelegateFinish { .. }
            | EventKind::ContextTrimmed { .. }
            | EventKind::MessageQueued
            | EventKind::MessageJoined { .. }
            | EventKind::ThreadRewound { .. }
            | EventKind::ThreadReassigned { .. } => {}
        }
        self
    }
}

fn null() -> Json {
    Value::Null.into()
}

fn redact_calls(calls: &mut [ToolCall], shown: &[Name]) {
    for call in calls {
        if !shown.contains(&call.id) {
            call.arguments = null();
        }
        call.malformed = None;
    }
}

fn redact_pending(pending: &mut Pending) {
    pending.arguments = null();
    // A guardrail's reason to ask for approval may quote the arguments.
    pending.reason = Text::default();
}

impl Error {
    /// Returns the error as an end user may see it.
    ///
    /// The cause is left out if it may quote a tool, a request or the servers behind the team.
    #[must_use]
    pub fn redacted(self) -> Self {
        const RESUME: &str = "resume the run; an operator can see the cause";

        let (message, hint) = match self.code() {
            Code::Tool => ("a tool failed", RESUME),
            Code::Provider => ("the model's provider failed", RESUME),
            Code::Guardrail => ("a guardrail could give no verdict", self.hint()),
            Code::Store => ("the store is not available", "try again later"),
            _ => return self,
        };

        let redacted = Self::new(self.code(), message, hint).with_retryable(self.is_retryable());
        match self.run() {
            Some(run) => redacted.with_run(run.clone()),
            None => redacted,
        }
    }
}
