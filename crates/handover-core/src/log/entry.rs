//! The kinds of things that happen to a thread. `thread/fold.rs` says what each of them does.

use serde::{Deserialize, Serialize};

use crate::attachment::Attachment;
use crate::context::Context;
use crate::error::Error;
use crate::json::{Json, is_default};
use crate::log::block::Block;
use crate::log::call::{CallEnding, Decision};
use crate::log::offer::Offer;
use crate::log::retry::{Rejection, ReplyFault, Trim};
use crate::log::run::{JoinedMessage, RunStart};
use crate::log::transfer::{ArrivalCall, Audit, Move, Mover, RequestedTransfer};
use crate::message::{Message, ToolCall, UserMessage};
use crate::outcome::{Spend, Status};
use crate::reply::Reply;
use crate::text::{Name, Text};

/// An `Entry` is something that happened to a thread.
///
/// A field named `call` is an index into the calls of the latest reply. A position is an index
/// into all the messages that the thread has had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(
    missing_docs,
    reason = "an entry's fields are described with the entry"
)]
pub enum Entry {
    /// The caller brought earlier messages along.
    Imported { messages: Vec<Message> },

    /// A user's message was accepted.
    RunStarted(Box<RunStart>),

    /// A further message of the user became part of the run that was at work or waiting.
    Joined(Box<JoinedMessage>),

    /// A run went on after a pause, a failure or a crash. It was a `recovery` if no one asked.
    RunResumed {
        #[serde(default, skip_serializing_if = "is_default")]
        recovery: bool,
    },

    /// A person gave the thread back without answering the latest run, which the agent takes up.
    HandedBack {},

    /// The run with this id, and all later ones, left every view. The thread goes back to `agent`.
    Rewound { run: Name, agent: Option<Name> },

    /// The callers' layers of the context were replaced in the middle of a run.
    ContextChanged {
        context: Context,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        overrides: Option<Context>,
    },

    /// The acting agent's model was called. If the call is `silent`, its text is not shown to the
    /// user as it arrives. If the model is `looping`, it is asked without its tools and its repeats.
    /// Only a stored run has the `offer`.
    ModelRequested {
        model: Name,
        #[serde(default, skip_serializing_if = "is_default")]
        silent: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        looping: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        offer: Option<Box<Offer>>,
    },

    /// A model failed, with this HTTP `status` if there was one, and a fallback was asked.
    FellBack {
        from: Name,
        to: Name,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
    },

    /// The model answered. The text is what the output guardrails let through.
    ModelReplied(Box<Reply>),

    /// The reply would not do, and the `note` tells the agent why.
    AskedAgain {
        #[serde(rename = "lapse")]
        fault: ReplyFault,
        note: Text,
    },

    /// A router or a fallback made a transfer call, in place of the model. If the call only leads
    /// to the root, `onward` is the agent that the root is to pass the conversation to.
    Routed {
        call: ToolCall,
        by: Mover,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        confidence: Option<f64>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        onward: Option<Name>,
    },

    /// The router of the agent `router` left the message to the models, in order to learn from
    /// them. At the time, that agent's handoffs led to these `agents`.
    LeftToModel {
        router: Name,
        agents: Vec<Name>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        audit: Option<Audit>,
    },

    /// A call passed its guardrails. They may have rewritten its `arguments`, or given a reason
    /// to `ask` for approval.
    CallChecked {
        call: usize,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        arguments: Option<Json>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ask: Option<Text>,
    },

    /// A call waits for a decision, under an `id` that never repeats.
    ApprovalRequired { call: usize, id: Name, reason: Text },

    /// A call waits for the user to agree to a `question`, under an `id` that never repeats.
    ConfirmationRequired {
        call: usize,
        id: Name,
        question: Text,
    },

    /// A pending call of this thread, or of one of its delegates, was decided.
    ApprovalDecided { id: Name, decision: Decision },

    /// A tool is about to run, under this idempotency `key`. With `show`, end users may see its
    /// arguments.
    ToolStarted {
        call: usize,
        key: Name,
        #[serde(default, skip_serializing_if = "is_default")]
        idempotent: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        show: bool,
    },

    /// Something happened on the child thread of a call to a delegate.
    Delegated { call: usize, entry: Box<Entry> },

    /// A call has its result. Its tool may have asked for a `transfer`, and `sets` holds the keys
    /// that it adds to the context. With `show`, end users may see the result.
    ToolEnded {
        call: usize,
        ending: CallEnding,
        output: Json,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        transfer: Option<RequestedTransfer>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sets: Option<Context>,
        #[serde(default, skip_serializing_if = "is_default")]
        show: bool,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
    },

    /// A transfer broke a `rule`. If a tool's result asked for the transfer, `call` is the call
    /// to that tool, and the agent is told `why` in a note.
    HandoffRefused {
        call: usize,
        to: Name,
        rule: Name,
        why: Text,
    },

    /// The engine called an agent's arrival tool. That call takes the place of the latest reply's.
    Arriving(Box<ArrivalCall>),

    /// Another agent became the active one.
    Moved(Box<Move>),

    /// The receiver's input guardrails passed the user's message. They may have rewritten it for
    /// that agent.
    Admitted {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rewrite: Option<UserMessage>,
    },

    /// The receiver's input guardrails changed earlier messages for that agent, by position.
    HistoryChecked { rewrites: Vec<(usize, Message)> },

    /// A `model` rejected a request, and is asked again with less. If it then answers, the `trim`
    /// holds for its later requests, unless it is meant to be used only `once`.
    TrimTried {
        model: Name,
        trim: Trim,
        #[serde(default, skip_serializing_if = "is_default")]
        once: bool,
    },

    /// The text of a reply that was cut off joined the conversation.
    CutReplyKept {},

    /// The messages `before` this position left the agent's view. Only 0.1.0 wrote this.
    Trimmed { before: usize },

    /// Later runs leave out what may have made a provider reject a request. Only 0.1.0 wrote this.
    Rejected { why: Rejection },

    /// A guardrail stopped a message, a reply or a call.
    Blocked(Block),

    /// A guardrail called a model of its own.
    Spent(Spend),

    /// The run stopped. It has an `output` only under a schema, since text is in the replies.
    /// The `phrase` is what the user is told in place of an answer.
    RunFinished {
        status: Status,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<Error>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        output: Option<Json>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        phrase: Option<Text>,
    },

    /// The person who holds the thread wrote to the user.
    HumanReplied { text: Text, by: Option<Name> },

    /// An operator took charge of a thread that is with a person.
    Held { by: Name },

    /// The records that follow are those of a command with this idempotency `key`. The `digest`
    /// tells that command from others.
    Keyed { key: Name, digest: Name },

    /// A person dealt with an incident.
    Settled {
        id: Name,
        by: Option<Name>,
        note: Option<Text>,
    },

    /// An alias mapped an agent's earlier id to its present one.
    Renamed { from: Name, to: Name },
}

impl Entry {
    /// Returns whether the entry must survive a power cut before the run goes on.
    ///
    /// Losing any other entry in mid-run only makes a model or an idempotent tool run again.
    pub fn needs_sync(&self) -> bool {
        match self {
            Self::ToolStarted { idempotent, .. } => !idempotent,
            // The store's other copy of the message is removed once the log has it.
            Self::Joined(_) => true,
            Self::Delegated { entry, .. } => entry.needs_sync(),
            _ => false,
        }
    }

    /// Returns whether the entry holds the result of a tool that ran, which cannot be had again.
    pub fn holds_a_result(&self) -> bool {
        match self {
            Self::ToolEnded { ending, .. } => {
                matches!(ending, CallEnding::Done | CallEnding::Failed)
            }
            Self::Delegated { entry, .. } => entry.holds_a_result(),
            _ => false,
        }
    }

    /// Returns whether the entry may change the context in the middle of a run.
    pub(crate) fn may_change_context(&self) -> bool {
        match self {
            Self::ContextChanged { .. } => true,
            Self::ToolEnded { sets, .. } => sets.is_some(),
            Self::Joined(joined) => joined.context.is_some() || joined.overrides.is_some(),
            _ => false,
        }
    }

    /// Returns whether the entry may have left the thread with a new incident.
    pub fn may_raise_an_incident(&self) -> bool {
        match self {
            Self::RunFinished { status, .. } => {
                matches!(status, Status::Failed | Status::TurnLimit)
            }
            other => other.has_an_unknown_outcome(),
        }
    }

    fn has_an_unknown_outcome(&self) -> bool {
        match self {
            Self::ToolEnded { ending, .. } => {
                matches!(ending, CallEnding::Unknown | CallEnding::CutOff)
            }
            Self::Delegated { entry, .. } => entry.has_an_unknown_outcome(),
            _ => false,
        }
    }
}
