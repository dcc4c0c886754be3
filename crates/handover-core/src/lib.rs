//! The pure core of `handover`. Applications use the `handover` crate, which drives this one.
//!
//! A conversation is an append-only log of [`Record`]s, and a [`ThreadState`] is that log folded.
//! A [`Machine`] looks at a thread's state and at a [`TeamSpec`], adds records, and names the next
//! [`Effect`] for a driver to perform. The driver reports back with an [`Input`].
//!
//! Nothing here does IO, reads a clock or shares mutable state, so equal inputs at equal times
//! give equal records and effects.

mod attachment;
mod context;
mod effects;
mod error;
mod event;
mod filter;
mod incident;
mod json;
mod log;
mod machine;
mod message;
mod note;
mod outcome;
mod pairing;
mod redact;
mod repair;
mod reply;
mod report;
mod team;
mod text;
mod thread;
mod trim;

pub use attachment::{Attachment, Source};
pub use context::{Context, ContextFn};
pub use effects::Effects;
pub use error::{Code, Error};
pub use event::{Child, Event, EventKind};
pub use filter::{Filter, History};
pub use incident::{Incident, IncidentKind};
pub use json::{Json, LoneSurrogate, lone_surrogates, mend_surrogates};
pub use log::{
    ArrivalCall, Audit, Block, CallEnding, Decision, Entry, FORMAT_VERSION, JoinedMessage, Move,
    Mover, Offer, PlannedTransfer, Record, Rejection, ReplyFault, RequestedTransfer, RunOptions,
    RunStart, Stage, Timestamp, ToolChoice, Trim,
};
pub use machine::{
    Check, CheckFailure, CheckResult, Command, Contention, DelegateMessage, DelegateRequest,
    Delegation, Draft, Effect, FailedModel, FinishedRun, Input, Invocation, Machine, ModelCall,
    ModelEnd, NewRun, OnBlock, ParentAnswer, Precheck, RouterCall, RouterChoice, Subject, Target,
    Terms, ToolEnd, Version, WhenBusy, Withheld,
};
pub use message::{
    AssistantMessage, MAX_ATTACHMENT_BYTES, MAX_MESSAGE_BYTES, Message, Reasoning, ToolCall,
    ToolResult, UserMessage,
};
pub use note::defuse;
pub use outcome::{
    Decider, JoinedSummary, Outcome, Output, Pending, RunSummary, Spend, Status, Step,
};
pub use pairing::pair_results;
pub use repair::CallFilter;
pub use reply::{Finish, ModelError, Reply, Usage};
pub use report::{
    Conversation, ConversationList, Conversations, Counts, DayReport, Decisions, DelegationCount,
    Figures, HandoffCount, Report, ReportBuilder, Since, Tally, VersionReport, Waits,
};
pub use team::{
    AfterAnswer, AgentIndex, AgentSpec, DelegateSpec, HandoffSpec, Instructions, MixedCalls,
    OnToolError, Phrase, Phrases, Problem, Question, RouterSpec, Schema, SchemaCompiler, Sets,
    Settings, TeamSpec, ToolGuardrail, ToolSpec, is_portable_tool_name,
};
pub use text::{Name, Text, check_name};
pub use thread::{Exposure, Ledger, ThreadState, add_costs};
pub use trim::{cut_for_tokens, shorten_result};
