//! Pending calls as AG-UI's interrupts, and what a client's answers to them may do.
//!
//! A client cannot decide a call that waits for an operator. It can only give that call up.

use std::collections::HashSet;

use handover::store::Snapshot;
use handover::{Code, Error, EventKind, Outcome, Pending, Status};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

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
    json!({
        "id": call.id,
        "reason": AWAITS_OPERATOR,
        "message": crate::chat::replies::final_text(outcome),
        "metadata": {"handover": call},
    })
}

/// A client's answer to one interrupt.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ResumeEntry {
    /// The id of the interrupt, which is that of the pending call.
    interrupt_id: String,
    status: ResumeStatus,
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
            if pending.iter().any(|call| call.id == id) {
                answers.gives_up |= is_cancelled;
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
