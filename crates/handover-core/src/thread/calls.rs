//! The calls of a run's latest reply, each on its way to a result.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::attachment::Attachment;
use crate::context::Context;
use crate::json::Json;
use crate::log::{ArrivalCall, CallEnding, Decision, Entry, RequestedTransfer, Timestamp};
use crate::message::{ToolCall, ToolResult};
use crate::outcome::{Decider, Pending};
use crate::text::{Name, Text};
use crate::thread::ThreadState;
use crate::thread::layers::LayeredContext;
use crate::thread::run::RunState;

/// The calls of the latest reply. Entries refer to them by their index.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Calls {
    states: Vec<CallState>,
    /// The target of each transfer that lost to another one of this reply, by the call's index.
    pub losing_transfers: BTreeMap<usize, Name>,
    /// The context before any of these calls set a key, once one has. Their delegates start with it.
    pub(super) context_at_start: Option<Box<LayeredContext>>,
    /// What the only call is for, if that is a call to an arrival tool.
    pub(super) arrival: Option<Box<OpenArrival>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct OpenArrival {
    pub logged: ArrivalCall,
    /// The id of the call that asked for the transfer, if it was a call to a transfer tool.
    pub transfer_call: Option<Name>,
}

/// One call of the latest reply.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CallState {
    /// The call, with the arguments that the guardrails left.
    pub call: ToolCall,
    /// The call as it was before an approver gave it other arguments, if one did.
    pub requested: Option<Box<ToolCall>>,
    pub screening: Screening,
    /// Whether the user has agreed to the call.
    pub is_confirmed: bool,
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
/// A call also awaits approval while the user is asked. If the user confirms, it is proposed again.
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
    Denied(Denial),
    Started(StartedCall),
    Ended(EndedCall),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ApprovalRequest {
    pub id: Name,
    pub reason: Text,
    /// What the user is asked. There is no question if an operator is to decide.
    pub question: Option<Text>,
    pub asked_at: Timestamp,
}

impl ApprovalRequest {
    pub(super) fn for_operator(id: &Name, reason: &Text, asked_at: Timestamp) -> Self {
        Self {
            id: id.clone(),
            reason: reason.clone(),
            question: None,
            asked_at,
        }
    }

    pub(super) fn for_user(id: &Name, question: &Text, asked_at: Timestamp) -> Self {
        Self {
            id: id.clone(),
            reason: "the user must confirm it".into(),
            question: Some(question.clone()),
            asked_at,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Denial {
    pub reason: Option<Text>,
    /// What the user was asked, if the call was the user's to decide.
    pub question: Option<Text>,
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
    pub attachments: Vec<Attachment>,
    /// The transfer that the tool asked for with its result, unless that has been refused.
    pub transfer: Option<RequestedTransfer>,
    /// The keys that the call set in the context.
    pub sets: Option<Context>,
    /// Whether end users may see the result.
    pub is_shown: bool,
}

impl EndedCall {
    /// Returns what came of a call, if the entry is one that says so.
    pub(super) fn from_entry(entry: &Entry) -> Option<Self> {
        let Entry::ToolEnded {
            call: _,
            ending,
            output,
            transfer,
            sets,
            show,
            attachments,
        } = entry
        else {
            return None;
        };
        Some(Self {
            ending: *ending,
            output: output.clone(),
            attachments: attachments.clone(),
            transfer: transfer.clone(),
            sets: sets.clone(),
            is_shown: *show,
        })
    }

    /// Returns why a call failed, as its model is told.
    pub fn cause(&self) -> String {
        let output: Value = self.output.read().unwrap_or_default();
        output["error"].as_str().unwrap_or_default().to_owned()
    }
}

impl Calls {
    pub fn new(calls: &[ToolCall]) -> Self {
        Self {
            states: calls.iter().cloned().map(CallState::new).collect(),
            ..Self::default()
        }
    }

    /// Puts the call to an arrival tool in place of the calls so far, which have all ended.
    pub(super) fn begin_arrival(&mut self, logged: &ArrivalCall) {
        let is_transfer = |state: &&CallState| state.ending() == Some(CallEnding::Transferred);
        let transfer_call = self.iter().find(is_transfer);

        self.arrival = Some(Box::new(OpenArrival {
            logged: logged.clone(),
            transfer_call: transfer_call.map(|state| state.call.id.clone()),
        }));
        self.states = vec![CallState::new(logged.call.clone())];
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

    /// Returns the context with the keys of the call at this index, which has just ended.
    pub(super) fn context_after(
        &mut self,
        index: usize,
        before: &LayeredContext,
    ) -> LayeredContext {
        self.context_at_start
            .get_or_insert_with(|| Box::new(before.clone()));

        // Calls end in any order, so the later calls that have ended set their keys again.
        let mut context = before.clone();
        let from_here = self.iter().skip(index);
        for keys in from_here.filter_map(|state| state.ended()?.sets.as_ref()) {
            context = context.with_keys_set(keys);
        }
        context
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

    /// Returns the index of the call that waits for the decision with this id.
    pub fn index_awaiting(&self, id: &str) -> Option<usize> {
        let mut requests = self.iter().map(CallState::approval_request);
        requests.position(|request| request.is_some_and(|request| request.id == id))
    }

    /// Returns the threads of the delegates whose calls have not ended.
    pub(super) fn children_mut(&mut self) -> impl Iterator<Item = &mut ThreadState> {
        self.states.iter_mut().filter_map(CallState::child_mut)
    }
}

impl CallState {
    fn new(call: ToolCall) -> Self {
        Self {
            call,
            requested: None,
            screening: Screening::Unchecked,
            is_confirmed: false,
            status: CallStatus::Proposed,
        }
    }

    /// Returns the call, and then what its model asked for if an approver has changed that.
    ///
    /// Both stand for one effect, so a repeat of either is a repeat of the call.
    pub fn forms(&self) -> impl Iterator<Item = &ToolCall> {
        std::iter::once(&self.call).chain(self.requested.as_deref())
    }

    /// Returns whether any form of this call equals any form of another.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let mut forms = self.forms();
        forms.any(|own| other.forms().any(|form| form.equals(own)))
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

    fn child_mut(&mut self) -> Option<&mut ThreadState> {
        let CallStatus::Started(started) = &mut self.status else {
            return None;
        };
        started.child.as_deref_mut()
    }

    /// Describes the call for whoever must decide it, if it waits for a decision.
    pub fn pending(&self) -> Option<Pending> {
        let request = self.approval_request()?;
        Some(Pending {
            id: request.id.clone(),
            tool: self.call.name.clone(),
            arguments: self.call.arguments.clone(),
            reason: request.reason.clone(),
            decider: match request.question {
                Some(_) => Decider::User,
                None => Decider::Operator,
            },
            question: request.question.clone(),
        })
    }

    /// Returns what the model reads, once the call has ended. Only the transcript gets its files.
    pub fn result(&self) -> Option<ToolResult> {
        let ended = self.ended()?;
        Some(ToolResult {
            id: self.call.id.clone(),
            output: ended.output.clone(),
            error: ended.ending.is_error(),
            attachments: Vec::new(),
        })
    }

    pub(super) fn decide(&mut self, decision: &Decision) {
        let request = self.approval_request();
        let question = request.and_then(|request| request.question.clone());

        if !decision.approve {
            let reason = decision.reason.clone();
            self.status = CallStatus::Denied(Denial { reason, question });
        } else if question.is_some() {
            // The user's word is no approval, so the call may still need one.
            self.is_confirmed = true;
            self.status = CallStatus::Proposed;
        } else {
            self.status = CallStatus::Approved;
        }
    }
}
