//! The pure core of `handover`. It does no IO and reads no clock; applications use the `handover` crate.
//!
//! A conversation is an append-only log of [`Record`]s. A [`ThreadState`] is that log folded. A [`Machine`] looks at a
//! thread and a [`Blueprint`] of the team, adds records, and names the next [`Effect`] for a driver to perform.

mod context;
mod error;
mod event;
mod filter;
mod log;
mod machine;
mod message;
mod note;
mod outcome;
mod pairing;
mod redact;
mod reply;
mod strict;
mod team;
mod text;
mod thread;

pub use context::Context;
pub use error::{Code, Error};
pub use event::{Child, Event, EventKind};
pub use filter::{Filter, History};
pub use log::{
    Block, Decision, Ending, Entry, FORMAT_VERSION, Lapse, Move, Mover, Record, Rejection,
    RunOptions, RunStart, Stage, Timestamp, ToolChoice,
};
pub use machine::{
    Check, CheckResult, Command, Contention, Delegation, Effect, Input, Invocation, Machine,
    ModelCall, NewRun, Route, Subject, ToolEnd, WhenBusy,
};
pub use message::{
    AssistantMessage, Attachment, Message, Reasoning, Source, ToolCall, ToolResult, UserMessage,
};
pub use note::defuse;
pub use outcome::{Outcome, Output, Pending, Spend, Status, Step};
pub use pairing::pair_results;
pub use reply::{Finish, ModelError, Reply, Usage};
pub use team::{
    AfterAnswer, AgentSpec, Blueprint, DelegateSpec, Edge, Instructions, MixedCalls, OnToolError,
    Problem, Schema, Settings, ToolGuard, ToolSpec, first_sentence, is_portable_tool_name,
};
pub use text::{Json, Name, Text};
pub use thread::{Exposure, ThreadState};

/// A function of the run's context that the team's author supplies.
pub type ContextFn<T> = std::sync::Arc<dyn Fn(&Context) -> Result<T, Error> + Send + Sync>;

/// The most bytes of text in one user message.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// The most bytes in the attachments of one message together.
pub const MAX_ATTACHMENT_BYTES: usize = 20 << 20;
