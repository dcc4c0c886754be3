//! The calls of a run's latest reply, each on its way to a result.

use std::collections::BTreeMap;

use crate::json::Json;
use crate::log::{CallEnding, Decision, RequestedTransfer, Timestamp};
use crate::message::{ToolCall, ToolResult};
use crate::outcome::Pending;
use crate::text::{Name, Text};
use crate::thread::ThreadState;
use crate::thread::run::RunState;

/// The calls of the latest reply. Entries refer to them by their index.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Calls {
    states: Vec<CallState>,
    /// The target of each transfer that lost to another one of this reply, by the call's index.
    pub losing_transfers: BTreeMap<usize, Name>,
}

/// One call of the latest reply.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CallState {
    /// The call, with the arguments that the guardrails left.
    pub call: ToolCall,
    pub screening: Screening,
    pub status: CallStatus,
}

/// Whether a call has passed its guardrails.
///
/// This is not a step of [`CallStatus`], because a redeploy can put a guardrail on a call that
/// already waits for approval.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Screening {
    Unchecked,
    Passed,
    /// The call may run only if a person approves it, for this reason.
    NeedsApproval(Text),
}

/// How far a call has come. It can end from any other status.
///
/// ```text
/// Proposed ─┬──────────────────────────────────┬─▶ Started ─▶ Ended
///           └─▶ AwaitingApproval ─┬─▶ Approved ┘
///                                 └─▶ Denied ─▶ Ended
/// ```
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum CallStatus {
    Proposed,
    AwaitingApproval(ApprovalRequest),
    Approved,
    Denied { reason: Option<Text> },
    Started(StartedCall),
    Ended(EndedCall),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ApprovalRequest {
    pub id: Name,
    pub reason: Text,
    pub asked_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StartedCall {
    /// The idempotency key, which is the same for every try of the call.
    pub key: Name,
    pub idempotent: bool,
    pub was_approved: bool,
    /// The delegate's thread, if this is a call to a delegate that has begun.
    pub child: Option<Box<ThreadState>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct EndedCall {
    pub ending: CallEnding,
    pub output: Json,
    /// The transfer that the tool asked for with its result, unless that has been refused.
    pub transfer: Option<RequestedTransfer>,
}

impl Calls {
    pub fn new(calls: &[ToolCall]) -> Self {
        Self {
            states: calls.iter().cloned().map(CallState::new).collect(),
            losing_transfers: BTreeMap::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.states.len()
    }

    pub fn is_empty(&self) -> bool {
        self.states.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &CallState> {
        self.states.iter()
    }

    pub fn get(&self, index: usize) -> Option<&CallState> {
        self.states.get(index)
    }

    pub(super) fn get_mut(&mut self, index: usize) -> Option<&mut CallState> {
        self.states.get_mut(index)
    }

    /// Returns the call with this index, unless it has ended.
    pub(super) fn open_mut(&mut self, index: usize) -> Option<&mut CallState> {
        self.get_mut(index).filter(|state| state.is_open())
    }

    pub fn all_have_ended(&self) -> bool {
        !self.iter().any(CallState::is_open)
    }

    /// Returns the runs of the delegates whose calls have not ended.
    pub fn child_runs(&self) -> impl Iterator<Item = &RunState> {
        self.iter().filter_map(CallState::child_run)
    }

    /// Returns the calls that wait for a decision: first these, and then those of their delegates.
    pub fn awaiting_approval(&self) -> Vec<&CallState> {
        let mut waiting: Vec<_> = self
            .iter()
            .filter(|state| state.approval_request().is_some())
            .collect();
        for child in self.child_runs() {
            waiting.extend(child.calls.awaiting_approval());
        }
        waiting
    }

    /// Finds the call, here or with a delegate, that waits for the decision with this id.
    pub(super) fn find_awaiting(&mut self, id: &str) -> Option<&mut CallState> {
        for state in &mut self.states {
            if state
                .approval_request()
                .is_some_and(|request| request.id == id)
            {
                return Some(state);
            }
            if let Some(child) = state.child_run_mut()
                && let Some(found) = child.calls.find_awaiting(id)
            {
                return Some(found);
            }
        }
        None
    }
}

impl CallState {
    fn new(call: ToolCall) -> Self {
        Self {
            call,
            screening: Screening::Unchecked,
            status: CallStatus::Proposed,
        }
    }

    /// Returns whether the call still lacks a result.
    pub fn is_open(&self) -> bool {
        self.ended().is_none()
    }

    pub fn approval_request(&self) -> Option<&ApprovalRequest> {
        match &self.status {
            CallStatus::AwaitingApproval(request) => Some(request),
            _ => None,
        }
    }

    pub fn started(&self) -> Option<&StartedCall> {
        match &self.status {
            CallStatus::Started(started) => Some(started),
            _ => None,
        }
    }

    pub fn ended(&self) -> Option<&EndedCall> {
        match &self.status {
            CallStatus::Ended(ended) => Some(ended),
            _ => None,
        }
    }

    pub fn ending(&self) -> Option<CallEnding> {
        self.ended().map(|ended| ended.ending)
    }

    /// Returns whether the call has started, and running it again could repeat its effect.
    pub fn may_have_had_effect(&self) -> bool {
        self.started().is_some_and(|started| !started.idempotent)
    }

    /// Returns the thread of the call's delegate, until the call ends.
    pub fn child(&self) -> Option<&ThreadState> {
        self.started()?.child.as_deref()
    }

    pub fn child_run(&self) -> Option<&RunState> {
        self.child()?.run()
    }

    fn child_run_mut(&mut self) -> Option<&mut RunState> {
        let CallStatus::Started(started) = &mut self.status else {
            return None;
        };
        started.child.as_mut()?.runs.last_mut()
    }

    /// Describes the call for whoever must decide it, if it waits for a decision.
    pub fn pending(&self) -> Option<Pending> {
        let request = self.approval_request()?;
        Some(Pending {
            id: request.id.clone(),
            tool: self.call.name.clone(),
            arguments: self.call.arguments.clone(),
            reason: request.reason.clone(),
        })
    }

    /// Returns what the model reads, once the call has ended.
    pub fn result(&self) -> Option<ToolResult> {
        let ended = self.ended()?;
        Some(ToolResult {
            id: self.call.id.clone(),
            output: ended.output.clone(),
            error: ended.ending.is_error(),
        })
    }

    pub(super) fn decide(&mut self, decision: &Decision) {
        self.status = if decision.approve {
            CallStatus::Approved
        } else {
            CallStatus::Denied {
                reason: decision.reason.clone(),
            }
        };
    }
}
