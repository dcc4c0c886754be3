//! What observers are told.
//!
//! An event that has a `seq` is derived from one record, so a thread's events can be replayed.

mod from_record;

use schemars::JsonSchema;
use serde::Serialize;

use crate::error::Error;
use crate::json::{Json, is_default};
use crate::log::{Block, Mover, Timestamp};
use crate::message::ToolCall;
use crate::outcome::{Output, Pending, Status};
use crate::reply::{Finish, Usage};
use crate::text::{Name, Text};

/// An `Event` is something that happened in a run.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The stored thread that it happened on, if any. It is not part of the JSON.
    #[serde(skip)]
    pub thread: Option<Name>,
    /// The run's id.
    pub run: Name,
    /// The agent that was acting.
    pub agent: Name,
    /// When it happened. A text delta has the time of its request.
    pub at: Timestamp,
    /// The number of the event's record in the thread's log, from 1. A text delta has none, and
    /// neither has the end of an earlier run when that is reported again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<usize>,
    /// The delegate's thread that it happened on, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<Child>,
    /// Whether this is the start or the result of a call that end users may see.
    #[serde(skip_serializing_if = "is_default")]
    pub show: bool,
}

/// A `Child` describes the thread on which a delegate works.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Child {
    /// The key of the call that began the thread.
    pub id: Name,
    /// The `id` of that call, as in its `tool.start` event.
    pub call: Name,
    /// The agent that made that call.
    pub parent: Name,
    /// The id of that agent's own child thread, if it is a delegate too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<Name>,
    /// How deeply the delegate is nested. It is 1 for a delegate of the thread itself.
    pub depth: usize,
}

/// The kinds of [`Event`]. In JSON the kind is under `type`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "type")]
#[non_exhaustive]
#[expect(
    missing_docs,
    reason = "an event's fields are described with the event"
)]
pub enum EventKind {
    /// The user's `message` is stored, with the files that `attachments` names.
    #[serde(rename = "run.start")]
    RunStart {
        message: Text,
        attachments: Vec<Text>,
    },

    /// The user's message is stored, and waits for its turn. This event is not replayed.
    #[serde(rename = "message.queued")]
    MessageQueued,

    /// A further `message` of the user has become part of the run. It may be the word that
    /// confirms a call. Its `id` is the `run` of its `message.queued`, if it had to wait.
    #[serde(rename = "message.joined")]
    MessageJoined {
        id: Name,
        message: Text,
        attachments: Vec<Text>,
    },

    /// The store failed to take a tool's result, and the run waits until it does. This event is not
    /// replayed.
    #[serde(rename = "store.waiting")]
    StoreWaiting { error: Error },

    /// The run goes on after a pause, a failure or a crash.
    #[serde(rename = "run.resume")]
    RunResume,

    /// A model is called. If it is `looping`, it is offered no tools, so that it answers.
    #[serde(rename = "model.request")]
    ModelRequest {
        model: Name,
        #[serde(skip_serializing_if = "is_default")]
        looping: bool,
    },

    /// A model failed, with this HTTP `status` if there was one, and a fallback was asked.
    #[serde(rename = "model.fallback")]
    ModelFallback {
        from: Name,
        to: Name,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
    },

    /// A piece of text for the user has arrived.
    #[serde(rename = "text.delta")]
    TextDelta { text: String },

    /// A model answered, and `text` is all its deltas together. A delegate's `text` is empty,
    /// since it is not meant for the user.
    #[serde(rename = "model.response")]
    ModelResponse {
        model: Name,
        text: Text,
        finish: Finish,
        tool_calls: Vec<ToolCall>,
        usage: Usage,
        #[serde(skip_serializing_if = "is_default")]
        scripted: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        response_model: Option<Name>,
    },

    /// A tool or a transfer starts. It says if the model's call had to be `repaired`.
    #[serde(rename = "tool.start")]
    ToolStart {
        id: Name,
        tool: Name,
        arguments: Json,
        #[serde(skip_serializing_if = "is_default")]
        repaired: bool,
    },

    /// A call has its result. A call that never started has only this event.
    #[serde(rename = "tool.end")]
    ToolEnd {
        id: Name,
        tool: Name,
        output: Json,
        error: bool,
    },

    /// The conversation passes to another agent, which sees this many `messages` before the note.
    /// If a router chose the agent, `confidence` says how sure the router was.
    #[serde(rename = "handoff.start")]
    HandoffStart {
        from: Name,
        to: Name,
        by: Mover,
        reason: Text,
        messages: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        confidence: Option<f64>,
    },

    /// A router would have chosen the agent `to`, and lets the model decide in order to compare.
    #[serde(rename = "router.audit")]
    RouterAudit {
        to: Name,
        #[serde(skip_serializing_if = "Option::is_none")]
        confidence: Option<f64>,
    },

    /// A transfer broke the rule that `code` names.
    #[serde(rename = "handoff.refused")]
    HandoffRefused {
        from: Name,
        to: Name,
        code: Name,
        reason: Text,
    },

    /// A delegate has received its `task`.
    #[serde(rename = "delegate.start")]
    DelegateStart { task: Text },

    /// A delegate stopped. Its report is the result of the call.
    #[serde(rename = "delegate.finish")]
    DelegateFinish {
        status: Status,
        path: Vec<Name>,
        turns: usize,
        usage: Usage,
    },

    /// The model rejected the request, and is asked again with less: this many `messages`.
    #[serde(rename = "context.trimmed")]
    ContextTrimmed { messages: usize },

    /// A call waits for a decision.
    #[serde(rename = "approval.required")]
    ApprovalRequired(Pending),

    /// A pending call was decided. It has `arguments` if the approver changed them.
    #[serde(rename = "approval.decided")]
    ApprovalDecided {
        id: Name,
        approve: bool,
        by: Option<Name>,
        reason: Option<Text>,
        #[serde(skip_serializing_if = "Option::is_none")]
        arguments: Option<Json>,
    },

    /// A guardrail objected. At the stages `tool` and `result` the run goes on.
    #[serde(rename = "guardrail.blocked")]
    GuardrailBlocked(Block),

    /// A `guardrail`'s own `model` has replied.
    #[serde(rename = "guardrail.usage")]
    GuardrailUsage {
        guardrail: Name,
        model: Name,
        usage: Usage,
    },

    /// The person who holds the thread wrote to the user.
    #[serde(rename = "human.reply")]
    HumanReply { text: Text, by: Option<Name> },

    /// The thread was given to another agent between runs.
    #[serde(rename = "thread.reassigned")]
    ThreadReassigned { from: Name, to: Name },

    /// An operator took charge of a thread that is with a person.
    #[serde(rename = "thread.held")]
    ThreadHeld { by: Option<Name> },

    /// The user regenerated or edited a message, so `from_run` and all later runs left every view.
    #[serde(rename = "thread.rewound")]
    ThreadRewound { from_run: Name },

    /// A person dealt with an incident.
    #[serde(rename = "incident.settled")]
    IncidentSettled {
        id: Name,
        by: Option<Name>,
        note: Option<Text>,
    },

    /// The run stopped, `elapsed_ms` after it started or last went on.
    #[serde(rename = "run.finish")]
    RunFinish {
        status: Status,
        path: Vec<Name>,
        output: Option<Output>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phrase: Option<Text>,
        turns: usize,
        usage: Usage,
        elapsed_ms: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        cost: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<Error>,
    },
}

impl Event {
    #[doc(hidden)]
    pub fn new(kind: EventKind, run: Name, agent: Name, at: Timestamp) -> Self {
        Self {
            kind,
            thread: None,
            run,
            agent,
            at,
            seq: None,
            child: None,
            show: false,
        }
    }

    /// Creates the event for a piece of text that the user is to see.
    #[doc(hidden)]
    pub fn delta(run: Name, agent: Name, at: Timestamp, text: String) -> Self {
        Self::new(EventKind::TextDelta { text }, run, agent, at)
    }

    /// Returns the last delta of a `model.response`: what is left of its text after `shown`.
    ///
    /// Text is left if it was not streamed, or was held back for a guardrail.
    #[doc(hidden)]
    pub fn rest_of_text(&self, shown: &str) -> Option<Self> {
        let EventKind::ModelResponse { text, finish, .. } = &self.kind else {
            return None;
        };
        let rest = text.strip_prefix(shown)?;
        if rest.is_empty() || !finish.is_ok() {
            return None;
        }

        let mut delta = Self::delta(self.run.clone(), self.agent.clone(), self.at, rest.into());
        delta.thread = self.thread.clone();
        Some(delta)
    }
}
