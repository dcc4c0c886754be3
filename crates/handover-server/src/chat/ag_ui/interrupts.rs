//! Pending calls as AG-UI's interrupts, and what a client's answers to them may do.
//!
//! A client decides the calls that its user is asked about. It cannot decide one that waits for an
//! operator, but only give that one up.

use std::collections::HashSet;

use handover::store::Snapshot;
use handover::{Code, Decider, Error, EventKind, Name, Outcome, Pending, Status};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::invalid_input;

/// The `reason` of an interrupt that only an operator can end.
const AWAITS_OPERATOR: &str = "handover:approval";

/// Returns the `outcome` of the event that ends a run.
pub(super) fn outcome_of(outcome: &Outcome) -> Value {
    match outcome.status {
        Status::Suspended if !outcome.pending.is_empty() => {
            let calls = outcome.pending.iter();
            let interrupts: Vec<_> = calls.map(|call| interrupt(call, outcome)).collect();
            json!({"type": "interrupt", "interrupts": interrupts})
        }
        Status::Cancelled | Status::TurnLimit => json!({"type": "cancelled"}),
        _ => json!({"type": "success"}),
    }
}

fn interrupt(call: &Pending, outcome: &Outcome) -> Value {
    let mut interrupt = json!({"id": call.id, "metadata": {"handover": call}});
    let message = match call.decider {
        Decider::Operator => {
            interrupt["reason"] = AWAITS_OPERATOR.into();
            &outcome.phrase
        }
        Decider::User => {
            interrupt["reason"] = "confirmation".into();
            interrupt["responseSchema"] = json!({
                "type": "object",
                "properties": {"approved": {"type": "boolean"}},
                "required": ["approved"],
            });
            &call.question
        }
    };
    if let Some(message) = message {
        interrupt["message"] = message.as_str().into();
    }
    interrupt
}

/// A client's answer to one interrupt.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ResumeEntry {
    /// The id of the interrupt, which is that of the pending call.
    interrupt_id: String,
    status: ResumeStatus,
    /// The answer to a question: `{"approved": true}`, or only `true` or `false`.
    #[serde(default)]
    payload: Value,
}

impl ResumeEntry {
    /// Returns whether the user has agreed to a question that they have answered.
    fn agrees(&self) -> Result<bool, Error> {
        let answer = self
            .payload
            .as_bool()
            .or(self.payload["approved"].as_bool());
        answer.ok_or_else(|| {
            let hint = r#"send {"approved": true} or {"approved": false}"#;
            invalid_input("the `payload` of a `resume` says neither yes nor no", hint)
        })
    }
}

/// Whether the user has answered an interrupt, or given it up.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ResumeStatus {
    Resolved,
    Cancelled,
}

/// What a client's answers ask of the calls that are still pending.
#[derive(Default)]
pub(super) struct Answers {
    /// The ids of the calls that the user agrees to.
    pub confirmed: Vec<Name>,
    /// The ids of the calls that the user says no to.
    pub declined: Vec<Name>,
    /// The ids of the calls whose questions the user has closed without an answer.
    pub dismissed: Vec<Name>,
    /// Whether the user no longer wants a call that waits for an operator.
    pub gives_up: bool,
}

impl Answers {
    /// Reads the answers. One about a call that has been decided asks nothing, so it may be repeated.
    pub fn read(entries: &[ResumeEntry], thread: &Snapshot) -> Result<Self, Error> {
        let mut answers = Self::default();
        if entries.is_empty() {
            return Ok(answers);
        }
        let pending = thread.outcome().map(|outcome| outcome.pending);
        let pending = pending.unwrap_or_default();
        let known_ids = interrupt_ids(thread);

        for entry in entries {
            let id = entry.interrupt_id.as_str();
            let is_cancelled = entry.status == ResumeStatus::Cancelled;
            if let Some(call) = pending.iter().find(|call| call.id == id) {
                let id = call.id.clone();
                match call.decider {
                    Decider::Operator => answers.gives_up |= is_cancelled,
                    Decider::User if is_cancelled => answers.dismissed.push(id),
                    Decider::User if entry.agrees()? => answers.confirmed.push(id),
                    Decider::User => answers.declined.push(id),
                }
            } else if !known_ids.contains(id) && !is_cancelled {
                return Err(Error::new(
                    Code::NotPending,
                    "`resume` answers an interrupt that this thread has not had",
                    "use the ids in the last run's `outcome`",
                ));
            }
        }
        Ok(answers)
    }
}

/// Returns the ids of all calls that have ever waited on a thread.
fn interrupt_ids(thread: &Snapshot) -> HashSet<&str> {
    let mut ids = HashSet::new();
    for event in thread.events() {
        if let EventKind::ApprovalRequired(call) = &event.kind {
            ids.insert(call.id.as_str());
        }
    }
    ids
}
