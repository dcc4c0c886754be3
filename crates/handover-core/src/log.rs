//! The stored form of a thread. Whatever a release wrote, every later release must read: see `docs/threads.md`.
#![expect(
    missing_docs,
    reason = "an entry's fields are described with the entry"
)]

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::is_default;
use crate::{
    Code, Context, Error, Json, Message, Name, Reply, Spend, Status, Text, ToolCall, UserMessage,
};

/// The version of the records that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;

/// Milliseconds since the Unix epoch.
pub type Timestamp = u64;

/// One line of a log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    v: u32,
    /// When it was written.
    pub at: Timestamp,
    /// What happened.
    pub entry: Entry,
}

impl Record {
    /// A record in the current format.
    pub fn new(at: Timestamp, entry: Entry) -> Self {
        Self {
            v: FORMAT_VERSION,
            at,
            entry,
        }
    }

    /// One line of JSON.
    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("a record holds nothing that JSON cannot")
    }

    /// Reads what [`Record::encode`] wrote.
    pub fn decode(line: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Version {
            v: u32,
        }
        serde_json::from_str(line).map_err(|error| match serde_json::from_str(line) {
            Ok(Version { v }) if v > FORMAT_VERSION => newer_format(v),
            _ => Error::damaged(error),
        })
    }

    pub(crate) fn check_version(&self) -> Result<(), Error> {
        if self.v > FORMAT_VERSION {
            Err(newer_format(self.v))
        } else {
            Ok(())
        }
    }
}

fn newer_format(version: u32) -> Error {
    let message = format!(
        "the log is in format {version}, and this version reads up to format {FORMAT_VERSION}"
    );
    Error::new(
        Code::NewerFormat,
        message,
        "upgrade handover; nothing was changed",
    )
}

/// Something that happened to a thread. A `call` is an index into the calls of the latest reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// Earlier messages that the caller brought along.
    Imported { messages: Vec<Message> },
    /// A user's message was accepted.
    RunStarted(Box<RunStart>),
    /// A run went on after a pause, a failure or a crash.
    RunResumed {},
    /// The acting agent's model was asked. If it is `silent`, its text is not shown as it comes.
    ModelRequested {
        model: Name,
        #[serde(default, skip_serializing_if = "is_default")]
        silent: bool,
    },
    /// The model answered. The text is what the output guardrails let through.
    ModelReplied(Box<Reply>),
    /// The reply would not do, and the agent is told why.
    AskedAgain { lapse: Lapse, note: Text },
    /// A transfer call that no model made.
    Routed {
        call: ToolCall,
        by: Mover,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        confidence: Option<f64>,
    },
    /// A call passed its guardrails, which may have rewritten its arguments.
    CallChecked {
        call: usize,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        arguments: Option<Json>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ask: Option<Text>,
    },
    /// A call waits for a decision, under an `id` that never repeats.
    ApprovalRequired { call: usize, id: Name, reason: Text },
    /// A pending call was decided: one of this thread's, or of a child's.
    ApprovalDecided { id: Name, decision: Decision },
    /// A tool is about to run.
    ToolStarted {
        call: usize,
        key: Name,
        #[serde(default, skip_serializing_if = "is_default")]
        idempotent: bool,
    },
    /// Something happened on the child thread of a call to a delegate.
    Delegated { call: usize, entry: Box<Entry> },
    /// A call has its result, and its tool may have asked for a transfer.
    ToolEnded {
        call: usize,
        ending: Ending,
        output: Json,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        transfer: Option<(Name, Text)>,
    },
    /// A transfer broke a rule. If a tool's result asked for it, `call` is that tool's, and the agent gets a note.
    HandoffRefused {
        call: usize,
        to: Name,
        rule: Name,
        why: Text,
    },
    /// Another agent became the active one.
    Moved(Box<Move>),
    /// The receiver's input guardrails passed the pending message, perhaps rewritten for that agent.
    Admitted {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rewrite: Option<UserMessage>,
    },
    /// The context was too long, so all `before` this position left the acting agent's view.
    Trimmed { before: usize },
    /// The provider rejected the request for good. What may have caused that is left out of later runs.
    Rejected { why: Rejection },
    /// A guardrail stopped a message, a reply or a call.
    Blocked(Block),
    /// A guardrail's own model calls.
    Spent(Spend),
    /// The run stopped.
    RunFinished {
        status: Status,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<Error>,
        /// The output under a schema. Text output is in the replies.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        output: Option<Json>,
    },
    /// The person who holds the thread wrote to the user.
    HumanReplied { text: Text, by: Option<Name> },
    /// An alias mapped an agent's earlier id to its present one.
    Renamed { from: Name, to: Name },
}

impl Entry {
    /// Whether it must survive a power cut before the run goes on. Other entries may be lost with the machine, since
    /// at worst a model or an idempotent tool is then called again.
    pub fn needs_sync(&self) -> bool {
        match self {
            Self::ToolStarted { idempotent, .. } => !idempotent,
            Self::Delegated { entry, .. } => entry.needs_sync(),
            _ => false,
        }
    }
}

/// The start of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunStart {
    pub run: Name,
    pub agent: Name,
    /// What the input guardrails let through: nothing, if they blocked it.
    pub message: UserMessage,
    /// Whether they changed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub altered: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Name>,
    /// Replaces the context of earlier runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<Context>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: RunOptions,
    #[serde(default, skip_serializing_if = "is_default")]
    pub show_transfers: bool,
}

/// The caller's choices for one run. They are logged, so that they hold when it is resumed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_handoffs: Option<usize>,
    /// For the first turn only.
    #[serde(skip_serializing_if = "is_default")]
    pub tool_choice: ToolChoice,
    /// The agent is offered no handoffs, and answers under its own output schema.
    #[serde(skip_serializing_if = "is_default")]
    pub alone: bool,
}

/// Whether a model must call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It may call none.
    None,
    /// It must call one.
    Required,
    /// It must call this one.
    Tool(Name),
}

/// What was wrong with a reply that was sent back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lapse {
    Empty,
    InvalidOutput,
    NotRouted,
    NoCall,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The tool ran and gave a result.
    Done,
    /// The tool ran and failed.
    Failed,
    /// The tool timed out or lost its connection, and may have had its effect.
    Unknown,
    /// The run stopped while the tool ran.
    CutOff,
    /// The tool never started.
    NotRun,
    /// The delegate began, and gave no report.
    Unreported,
    /// The transfer is applied.
    Transferred,
    /// A rule, a guardrail or a person refused the transfer.
    Refused,
    /// The call concerns no one but its sender: a tool that it lacks, or a transfer that came to nothing.
    Void,
}

/// A person's, or a timeout's, answer to a pending call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// Whether the call may run.
    pub approve: bool,
    /// Who decided.
    pub by: Option<Name>,
    /// Why. On a denial the model reads it.
    pub reason: Option<Text>,
}

/// A change of the active agent, with the receiver's view as it was worked out then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub from: Name,
    pub to: Name,
    pub by: Mover,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub reason: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<Text>,
    /// The receiver sees the first so many ranges of positions that it saw before, and then those in `view`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept: usize,
    pub view: Vec<Range<usize>>,
    /// How many messages that makes.
    pub messages: usize,
    /// What the filter changed, by position.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewrites: Vec<(usize, Message)>,
    /// No handoff led from the root to the receiver even then, so that is no reason to refuse the thread later.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detached: bool,
    /// The receiver is a person.
    #[serde(default, skip_serializing_if = "is_default")]
    pub human: bool,
}

/// Who chose a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mover {
    /// The sender's model.
    Model,
    /// A tool, by its result.
    Tool,
    /// The code that sent the message.
    Caller,
    /// The sender's router.
    Router,
    /// The `fallback` of an agent that must route and did not.
    Fallback,
    /// The sender's `after_answer = "return"`.
    Return,
    /// A reassignment.
    Operator,
}

/// What a provider held against a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rejection {
    /// It does not fit the model's context.
    TooLong,
    /// Anything else about its contents.
    Invalid,
}

/// A guardrail's objection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Block {
    /// The guardrail's name.
    pub guardrail: Name,
    /// What it was checking.
    pub stage: Stage,
    /// Why it objected.
    pub reason: Text,
}

/// What a guardrail checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// The user's message.
    Input,
    /// A model's text for the user.
    Output,
    /// The arguments of a call.
    Tool,
}
