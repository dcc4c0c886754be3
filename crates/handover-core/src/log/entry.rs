//! The kinds of things that happen to a thread. `thread/fold.rs` says what each of them does.

use std::fmt;
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::attachment::Attachment;
use crate::context::Context;
use crate::effects::Effects;
use crate::error::Error;
use crate::json::{Json, is_default};
use crate::log::offer::Offer;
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

/// A `Trim` says what one model is not sent of an agent's view, by position.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Trim {
    /// The messages before this position are left out.
    pub before: usize,
    /// These messages are cut down to their start.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shortened: Vec<usize>,
    /// These messages lose their files.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub without_files: Vec<usize>,
    /// These results are cut down, each to this many bytes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cut_results: Vec<(usize, usize)>,
}

/// The contents of [`Entry::RunStarted`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunStart {
    /// The run's id.
    pub run: Name,
    /// The agent that held the thread.
    pub agent: Name,
    /// The message as the input guardrails let it through. It is empty if they blocked it.
    pub message: UserMessage,
    /// Whether the guardrails changed the message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub altered: bool,
    /// The caller's idempotency key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Name>,
    /// The context that replaces the one that an earlier caller gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<Context>,
    /// The keys that win over all others of the context, in place of any earlier such keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overrides: Option<Context>,
    /// The user whom the thread belongs to from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<Name>,
    /// The caller's choices.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: RunOptions,
    /// Whether the caller named the agent that is to get the message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub directed: bool,
    /// The team's setting of this name, which the fold needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub show_transfers: bool,
    /// What an earlier version of the message did on another thread.
    #[serde(default, skip_serializing_if = "Effects::is_empty")]
    pub effects: Effects,
    /// The digest of the team's prompts and models. A delegate's run has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team_version: Option<Name>,
    /// The milliseconds that the message had spent in a queue and with its guardrails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waited_ms: u64,
}

/// An `Audit` is a choice that a router was sure of, and that it held back to see what the model does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Audit {
    /// The agent that the router would have chosen.
    pub to: Name,
    /// How sure the router was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
}

/// The contents of [`Entry::Joined`]. Most fields are as in [`RunStart`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JoinedMessage {
    /// The id that the message's own run would have had.
    pub id: Name,
    /// The message as the input guardrails let it through.
    pub message: UserMessage,
    /// Whether the guardrails changed the message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub altered: bool,
    /// The caller's idempotency key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Name>,
    /// The context that came with the message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<Context>,
    /// The overrides that came with the message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overrides: Option<Context>,
    /// The user whom the thread belongs to from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<Name>,
    /// Whether the message only confirms the pending calls. No model is sent such a message, and its
    /// context does not apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub confirms: bool,
}

/// The contents of [`Entry::Arriving`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ArrivalCall {
    /// The agent whose tool is called.
    pub agent: Name,
    /// The call, which no model sees.
    pub call: ToolCall,
    /// The transfer that waits for the call. There is none if the agent has the thread already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transfer: Option<PlannedTransfer>,
}

impl ArrivalCall {
    /// The id that each such call has.
    pub(crate) const ID: &str = "arrival00";
}

/// A transfer that is made if the receiver's arrival tool succeeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlannedTransfer {
    /// Who chose the receiver.
    pub by: Mover,
    /// The reason that they gave.
    pub reason: Text,
    /// The name of the transfer tool of the handoff that is taken, if one is.
    pub handoff: Option<Name>,
}

/// The caller's choices for one run. They are logged, so that they hold when the run is resumed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunOptions {
    /// The most model calls, in place of the team's and the agents' limits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<usize>,
    /// The most transfers, in place of the team's and the agents' limits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_handoffs: Option<usize>,
    /// Whether the first turn must call a tool.
    #[serde(skip_serializing_if = "is_default")]
    pub tool_choice: ToolChoice,
    /// Whether the agent is offered no handoffs, and answers under its own output schema.
    #[serde(skip_serializing_if = "is_default")]
    pub alone: bool,
    /// The JSON Schema of the answer, in place of any agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Json>,
}

/// A `ToolChoice` says whether a model must call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// The model may call no tool.
    None,
    /// The model must call a tool.
    Required,
    /// The model must call this tool.
    Tool(Name),
}

impl ToolChoice {
    pub(crate) fn forces_a_call(&self) -> bool {
        matches!(self, Self::Required | Self::Tool(_))
    }
}

/// A `ReplyFault` says why a reply was sent back to its model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReplyFault {
    /// The reply had no text.
    Empty,
    /// The reply did not match the output schema.
    InvalidOutput,
    /// The agent must route, and made no transfer.
    NotRouted,
    /// The caller required a tool call, and the reply made none.
    NoCall,
    /// The reply ended with a call in its text, which it may only have quoted or asked about.
    DoubtfulCall,
}

/// A `CallEnding` says how a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallEnding {
    /// The tool ran and gave a result.
    Done,
    /// The tool ran and failed.
    Failed,
    /// The tool timed out or lost its connection, and may have had its effect.
    Unknown,
    /// The run stopped while the tool ran, which may have had its effect.
    CutOff,
    /// The tool never started.
    NotRun,
    /// The delegate began, and gave no report.
    Unreported,
    /// The transfer is applied.
    Transferred,
    /// A rule, a guardrail or a person refused the transfer.
    Refused,
    /// The call concerns only its sender: the tool does not exist, or the transfer came to nothing.
    Void,
}

impl CallEnding {
    /// Returns whether the model is told that the call failed.
    pub(crate) fn is_error(self) -> bool {
        !matches!(self, Self::Done | Self::Transferred)
    }

    /// Returns whether a tool or a delegate began its work.
    pub(crate) fn has_run(self) -> bool {
        match self {
            Self::Done | Self::Failed | Self::Unknown | Self::CutOff | Self::Unreported => true,
            Self::NotRun | Self::Transferred | Self::Refused | Self::Void => false,
        }
    }
}

/// A transfer that a tool asks for with its result. The log holds it as a pair.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(Name, Text)", into = "(Name, Text)")]
pub struct RequestedTransfer {
    /// The receiver.
    pub to: Name,
    /// What the receiver is told.
    pub reason: Text,
}

impl From<(Name, Text)> for RequestedTransfer {
    fn from((to, reason): (Name, Text)) -> Self {
        Self { to, reason }
    }
}

impl From<RequestedTransfer> for (Name, Text) {
    fn from(transfer: RequestedTransfer) -> Self {
        (transfer.to, transfer.reason)
    }
}

/// A `Decision` is the answer of a person, or of a timeout, to a pending call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// Whether the call may run.
    pub approve: bool,
    /// Who decided.
    pub by: Option<Name>,
    /// Why they decided so. The model reads the reason for a denial.
    pub reason: Option<Text>,
    /// The arguments that the call runs with, in place of those that the model wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Json>,
}

impl Decision {
    /// Creates the decision that a call may run.
    pub fn approval() -> Self {
        Self {
            approve: true,
            ..Self::default()
        }
    }

    /// Creates the decision that a call may not run.
    pub fn denial() -> Self {
        Self::default()
    }
}

/// A `Move` is a change of the active agent, with the receiver's view as it was worked out then.
///
/// The view is logged so that a filter runs only once, and so that the fold needs no team.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Move {
    /// The sender.
    pub from: Name,
    /// The receiver.
    pub to: Name,
    /// Who chose the receiver.
    pub by: Mover,
    /// The reason that they gave.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub reason: Text,
    /// The note that the receiver is shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<Text>,
    /// How many ranges of the receiver's earlier view it keeps, counted from the first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept: usize,
    /// The ranges of positions that the receiver sees after those.
    pub view: Vec<Range<usize>>,
    /// The number of messages in the receiver's whole view.
    pub messages: usize,
    /// The messages that the filter changed, by position.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewrites: Vec<(usize, Message)>,
    /// Whether no handoffs led from the root to the receiver at that time. If so, that is no
    /// reason to refuse the thread later.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detached: bool,
    /// Whether the receiver is a person.
    #[serde(default, skip_serializing_if = "is_default")]
    pub human: bool,
}

/// A `Mover` says who moved a conversation to another agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mover {
    /// The sender's model called a transfer tool.
    Model,
    /// A tool asked for the transfer with its result.
    Tool,
    /// The code that sent the message named the agent.
    Caller,
    /// The sender's router chose the agent.
    Router,
    /// The sender must route and did not, so its `fallback` was taken.
    Fallback,
    /// The sender has answered, and has `after_answer = "return"`.
    Return,
    /// An operator reassigned the thread.
    Operator,
}

impl Mover {
    /// Returns whether such a move happens while no run is open.
    pub(crate) fn is_between_runs(self) -> bool {
        matches!(self, Self::Return | Self::Operator)
    }
}

/// A `Rejection` says what a provider held against a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rejection {
    /// The request does not fit the model's context window.
    TooLong,
    /// Something else is wrong with the request's contents.
    Invalid,
}

/// A `Block` is a guardrail's objection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Block {
    /// The guardrail's name.
    pub guardrail: Name,
    /// What the guardrail was checking.
    pub stage: Stage,
    /// Why the guardrail objected.
    pub reason: Text,
}

/// A `Stage` says what a guardrail checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// The guardrail checks the user's message.
    Input,
    /// The guardrail checks a model's text for the user.
    Output,
    /// The guardrail checks the arguments of a call.
    Tool,
    /// The guardrail checks the result of a call.
    Result,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
